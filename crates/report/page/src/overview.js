// The first view: how the time divides, and where each part of it goes.

import { CATEGORY, categoryColour, categoryName, isOnCpu } from './categories.js';
import { h } from './dom.js';
import { heaviestPlaces } from './places.js';
import { bytes, counted, duration, grouped, percent } from './text.js';
import { sum } from './totals.js';
import { card, functionLink, meter, note, swatch } from './widgets.js';

const METHODS = 8;
const WAITS = 3;

/** @param {App} app */
function headline(app) {
  const { byCategory } = app.sums();
  const whole = sum(byCategory);
  const working = sum(byCategory.filter((_, category) => isOnCpu(category)));
  /** @param {number} weight */
  const strong = (weight) => h('strong', {}, app.amount(weight));
  if (app.state.weight === 'allocations') return ['About ', strong(whole), ' were allocated.'];
  if (!app.recording.isTimed) return [strong(whole)];
  const threads = app.state.threads?.size ?? app.recording.threads.length;
  const shares = [CATEGORY.managed, CATEGORY.native, CATEGORY.gc]
    .filter((category) => byCategory[category] > 0)
    .map((category) => {
      const name =
        category === CATEGORY.native ? 'native code' : categoryName(app.recording, category);
      return `${percent(byCategory[category], working)} ${name}`;
    });
  return [
    threads === 1 ? 'The thread spent ' : `${grouped(threads)} threads spent `,
    strong(working),
    ' on the CPU',
    whole > working && shares.length > 1 && h('span', { class: 'dim' }, ` (${shares.join(', ')})`),
    whole > working && [' and ', strong(whole - working), ' waiting'],
    '.',
  ];
}

/** @param {App} app */
function division(app) {
  const { byCategory } = app.sums();
  const whole = sum(byCategory);
  const present = [...byCategory.keys()].filter((category) => byCategory[category] > 0);
  const parts = present.map((category) => {
    const style = `flex-grow:${byCategory[category] / whole};background:${categoryColour(category)}`;
    return h('i', { style, title: categoryName(app.recording, category) });
  });
  const legend = present.map((category) => {
    const isChosen = app.state.category === category;
    const attributes = {
      title: isChosen ? 'Show everything' : 'Show only this, in every view',
      'aria-pressed': String(isChosen),
      'data-key': `category ${category}`,
      click: () => app.update({ category: isChosen ? null : category }),
    };
    return h(
      'button',
      attributes,
      h('span', {}, swatch(categoryColour(category)), categoryName(app.recording, category)),
      h('b', {}, percent(byCategory[category], whole)),
      h('span', { class: 'dim' }, ` ${app.amount(byCategory[category])}`),
    );
  });
  return h(
    'section',
    { class: 'card division' },
    h('p', { class: 'headline' }, headline(app)),
    app.state.weight !== 'allocations' && [
      h('div', { class: 'parts' }, parts),
      h('div', { class: 'legend' }, legend),
    ],
  );
}

/**
 * @param {App} app
 * @param {Stack[]} stacks
 * @param {number} count
 * @param {number | null} wait The category, if it is one of waiting.
 */
function placeList(app, stacks, count, wait) {
  const whole = sum(stacks.map((stack) => stack.weight));
  const places = heaviestPlaces(
    app.recording,
    stacks,
    count,
    wait !== null && wait !== CATEGORY.gc,
  );
  const items = places
    .filter(({ weight }) => weight >= whole / 200 || wait === null)
    .map(({ method, caller, weight, share }) => {
      const colour =
        wait === null ? `var(--${app.recording.funcs[method].kind}-strong)` : categoryColour(wait);
      return h(
        'li',
        {},
        h('b', { class: 'number' }, percent(weight, whole)),
        meter(weight / whole, colour),
        h('span', { class: 'number dim' }, app.amount(weight)),
        h(
          'span',
          { class: 'place' },
          functionLink(app, method),
          caller !== null &&
            h(
              'span',
              { class: 'from' },
              share < 0.9 ? 'mostly under' : 'under',
              functionLink(app, caller),
            ),
        ),
      );
    });
  return h('ol', { class: 'places' }, items);
}

/** @param {App} app */
function methodsCard(app) {
  const isAll = app.state.weight === 'allocations';
  const stacks = app.stacks().filter((stack) => isAll || isOnCpu(stack.category));
  const { language, isTimed } = app.recording;
  const what = language && app.state.view !== 'native' ? 'methods' : 'functions';
  const title = `Top ${what}${isAll ? ' by allocations' : isTimed ? ' on the CPU' : ''}`;
  const aside = what === 'methods' && !isAll && 'each with the native code that it calls';
  return stacks.length > 0 && card(title, aside, placeList(app, stacks, METHODS, null));
}

/**
 * @param {App} app
 * @param {number} category
 * @param {string} remark
 */
function waitCard(app, category, remark) {
  const { recording, state } = app;
  const weight = app.sums().byCategory[category];
  const span = state.span ?? recording.span;
  const stacks = app.stacks().filter((stack) => stack.category === category);
  if (stacks.length === 0 || weight < (span.to - span.from) / 200) return null;
  // Where a thread waits for the GVL says little. What matters is who has it.
  const holders = category === CATEGORY.gvl ? app.stacks().filter((stack) => stack.holdsGvl) : [];
  const isContended = holders.length > 0 && recording.threads.length > 1 && !state.threads;
  const title = [
    swatch(categoryColour(category)),
    categoryName(recording, category),
    h('b', {}, duration(weight)),
  ];
  const list = placeList(
    app,
    isContended ? holders : stacks,
    category === CATEGORY.blocked ? 2 * WAITS : WAITS,
    category,
  );
  return card(title, isContended ? 'it was held by' : remark, list);
}

/** @param {App} app */
function collectorCard(app) {
  const { recording, state } = app;
  const { from, to } = state.span ?? { from: 0, to: Number.POSITIVE_INFINITY };
  const chosen = new Set(
    [...(state.threads ?? [])].map((thread) => recording.threads[thread].process),
  );
  const processes = recording.processes.filter((_, index) => !state.threads || chosen.has(index));
  const all = processes
    .flatMap((process) => process.collections)
    .filter(({ start }) => from <= start && start < to);
  const stacks = app.stacks().filter((stack) => stack.category === CATEGORY.gc);
  if (state.weight === 'allocations' || all.length + stacks.length === 0) return null;
  const longest = all.reduce((most, { longest }) => Math.max(most, longest), 0);
  const readings =
    processes.length === 1 ? processes[0].heap.filter(({ time }) => from <= time && time < to) : [];
  const [first, last] = [readings[0]?.resident, readings.at(-1)?.resident];
  const facts = [
    all.length > 0 && counted(sum(all.map((one) => one.collections)), 'collection'),
    all.length > 0 && `${grouped(sum(all.map((one) => one.majors)))} major`,
    longest > 0 && `longest pause ${duration(longest)}`,
  ];
  const weight = app.amount(app.sums().byCategory[CATEGORY.gc]);
  return card(
    [swatch(categoryColour(CATEGORY.gc)), 'Garbage collection', h('b', {}, weight)],
    facts.filter(Boolean).join(', '),
    placeList(app, stacks, WAITS, CATEGORY.gc),
    first && last ? note(`Resident memory went from ${bytes(first)} to ${bytes(last)}.`) : null,
  );
}

/** @param {App} app */
function qualityCard(app) {
  const { backend, rateHz, lost, notes, isTimed } = app.recording;
  const counts = app.sums().byQuality;
  const taken = sum(counts);
  const meanings = [
    ['exact', 'The stack reaches its root, with no gap'],
    ['transitional', 'Caught inside a call or return: only the leaf may be off'],
    ['partial', 'The stack has a gap'],
  ];
  const shares = meanings.map(([name, title], quality) =>
    h('span', { title }, h('b', {}, percent(counts[quality], taken)), ` ${name}`),
  );
  const losses = h(
    'span',
    { title: 'Due and not taken, in the whole recording' },
    h('b', {}, grouped(lost)),
    ' lost',
  );
  return card(
    'Quality of the samples',
    isTimed &&
      `${counted(taken, 'sample')} by ${backend === 'ebpf' ? 'eBPF' : backend} at ${rateHz} Hz`,
    isTimed
      ? h('p', { class: 'quality' }, taken > 0 && shares, losses)
      : note(
          'Collapsed stacks have counts alone: no times, threads or quality. A frame’s kind is told from its name.',
        ),
    isTimed && taken < 100 && note('With so few samples on the CPU, its shares are rough.'),
    notes.map((text) => note(text)),
  );
}

/** @param {App} app */
export function overview(app) {
  if (sum(app.sums().byCategory) === 0)
    return [note('Nothing was recorded in this selection.'), qualityCard(app)];
  const waits = [
    waitCard(app, CATEGORY.hog, 'all other Ruby threads stand still'),
    waitCard(app, CATEGORY.lock, ''),
    waitCard(app, CATEGORY.gvl, ''),
    waitCard(app, CATEGORY.blocked, 'I/O, sleeps and idle threads'),
  ].filter(Boolean);
  const others = [qualityCard(app), collectorCard(app)];
  const [left, right] = waits.length > 1 ? [others, waits] : [[], [waits, others]];
  return [
    division(app),
    h('div', { class: 'columns' }, h('div', {}, methodsCard(app), left), h('div', {}, right)),
  ];
}
