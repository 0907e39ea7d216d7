// The first view: where each part of the time goes, the program's own code first.

import { CATEGORY, categoryColour, categoryName, isOnCpu } from './categories.js';
import { chosenCollections, pauseList } from './collections.js';
import { division } from './division.js';
import { h } from './dom.js';
import { endpointCards } from './endpoints.js';
import { holdersDuring } from './holders.js';
import { ownCard } from './own.js';
import { heaviestMethods, heaviestWaits, placeName } from './places.js';
import { qualityCard } from './quality.js';
import { ALL_TIME } from './stacks.js';
import { chosenSpan } from './state.js';
import { bytes, counted, grouped } from './text.js';
import { sum, weightOf } from './totals.js';
import { card, meter, note, nothingHere, shareList, swatch } from './widgets.js';

const METHODS = 6;
const WAITS = 3;
/** A card or a row with less than this share is left out. */
const NEGLIGIBLE = 1 / 200;

/**
 * @param {App} app
 * @param {(Place & { weight: number })[]} places
 * @param {number} whole
 * @param {number | null} category What colours the bars, if not the kind of each method.
 */
function placeItems(app, places, whole, category) {
  return places
    .filter(({ weight }, index) => index === 0 || weight >= whole * NEGLIGIBLE)
    .map((place) => {
      const { kind } = app.recording.funcs[place.method];
      const colour = category === null ? `var(--${kind}-strong)` : categoryColour(category);
      const { weight } = place;
      return { weight, bar: meter(weight / whole, colour), name: placeName(app, place) };
    });
}

/** @param {App} app */
function methodsCard(app) {
  const isTime = app.unit() === 'time';
  const stacks = app.stacks().filter((stack) => !isTime || isOnCpu(stack.category));
  if (stacks.length === 0) return null;
  const what = app.recording.language && app.state.view !== 'native' ? 'methods' : 'functions';
  const by = app.unit() === 'sample' ? '' : ` by ${app.state.weight}`;
  const whole = weightOf(stacks);
  return card(
    `Top ${what}${isTime ? ' on the CPU' : by}`,
    what === 'methods' && isTime && 'each with the native code that it calls',
    shareList(app, placeItems(app, heaviestMethods(app, stacks, METHODS), whole, null), whole),
  );
}

/**
 * @param {App} app
 * @param {number} category
 * @param {string} name
 * @param {number} weight
 */
function categoryTitle(app, category, name, weight) {
  return [swatch(categoryColour(category)), name, h('b', {}, ` ${app.amount(weight)}`)];
}

/**
 * Where a thread waits for the GVL says little. What matters is who has it.
 * @param {App} app
 * @param {Stack[]} stacks
 */
function holderItems(app, stacks) {
  const holders = holdersDuring(app, stacks);
  const places = heaviestMethods(app, holders.stacks, WAITS);
  /** @type {Parameters<typeof shareList>[1]} */
  const items = placeItems(app, places, holders.waited, CATEGORY.gvl);
  const seen = weightOf(holders.stacks);
  const rest = [
    { weight: seen - sum(items.map(({ weight }) => weight)), text: 'other methods' },
    { weight: holders.waited - seen, text: 'no sample saw the holder' },
  ];
  for (const { weight, text } of rest) {
    if (weight < holders.waited * NEGLIGIBLE) continue;
    const bar = meter(weight / holders.waited, 'var(--blocked)');
    items.push({ weight, bar, name: h('span', { class: 'dim' }, text) });
  }
  return items;
}

/** @type {Record<number, string>} */
const WAIT_REMARKS = {
  [CATEGORY.hog]: 'all other Ruby threads stand still',
  [CATEGORY.lock]: '',
  [CATEGORY.blocked]: 'I/O and sleeps',
  [CATEGORY.gvl]: 'it was held by',
  [CATEGORY.runnable]: 'ready to run, but preempted or throttled',
  [CATEGORY.idle]: 'waiting for work',
};

/**
 * @param {App} app
 * @param {number} category
 */
function waitCard(app, category) {
  const { recording, state } = app;
  const stacks = app.stacks().filter((stack) => stack.category === category);
  const weight = weightOf(stacks);
  const span = chosenSpan(recording, state) ?? recording.span;
  const least = Math.min(span.to - span.from, app.whole()) * NEGLIGIBLE;
  if (app.unit() !== 'time' || weight === 0 || weight < least) return null;
  const heaviest = category === CATEGORY.runnable ? heaviestMethods : heaviestWaits;
  const count = category === CATEGORY.blocked ? 2 * WAITS : WAITS;
  const items =
    category === CATEGORY.gvl
      ? holderItems(app, stacks)
      : placeItems(app, heaviest(app, stacks, count), weight, category);
  const title = categoryTitle(app, category, categoryName(recording, category), weight);
  return card(title, WAIT_REMARKS[category], shareList(app, items, weight));
}

/** @param {App} app */
function collectorCard(app) {
  const { recording, state } = app;
  const all = chosenCollections(app).map((id) => recording.collections[id]);
  const stacks = app.stacks().filter((stack) => stack.category === CATEGORY.gc);
  if (app.unit() !== 'time' || all.length + stacks.length === 0) return null;
  const { from, to } = chosenSpan(recording, state) ?? ALL_TIME;
  const processes = new Set(all.map(({ process }) => process));
  const process = recording.processes[processes.size === 1 ? all[0].process : 0];
  const isAlone = processes.size === 1 || recording.processes.length === 1;
  const readings = isAlone ? process.heap.filter(({ time }) => from <= time && time < to) : [];
  const [first, last] = [readings[0]?.resident, readings.at(-1)?.resident];
  const [count, majors] = [
    sum(all.map((one) => one.collections)),
    sum(all.map((one) => one.majors)),
  ];
  const weight = weightOf(stacks);
  return card(
    categoryTitle(app, CATEGORY.gc, 'Garbage collection', weight),
    count > 0 && `${counted(count, 'collection')}, ${grouped(majors)} major`,
    shareList(
      app,
      placeItems(app, heaviestMethods(app, stacks, WAITS), weight, CATEGORY.gc),
      weight,
    ),
    pauseList(app),
    first && last ? note(`Resident memory went from ${bytes(first)} to ${bytes(last)}.`) : null,
  );
}

/** @param {App} app */
export function overview(app) {
  if (app.stacks().length === 0) return [nothingHere(), qualityCard(app)];
  const { hog, lock, blocked, gvl, runnable, idle } = CATEGORY;
  const weights = app.byCategory();
  // What the code itself waits for comes before its waits for a turn.
  const causes = [hog, lock, blocked].sort((a, b) => weights[b] - weights[a]);
  const waits = [...causes, gvl, runnable, idle].map((category) => waitCard(app, category));
  const others = [collectorCard(app), qualityCard(app)];
  const [left, right] = waits.filter(Boolean).length > 2 ? [others, waits] : [[], [waits, others]];
  return [
    division(app),
    endpointCards(app),
    h(
      'div',
      { class: 'columns' },
      h('div', {}, ownCard(app), methodsCard(app), left),
      h('div', {}, right),
    ),
  ];
}
