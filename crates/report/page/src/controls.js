// The heading, the tabs, the switches, and the list of filters in force.

import { CATEGORY, categoryName } from './categories.js';
import { byId, fill, h } from './dom.js';
import { VIEWS } from './recording.js';
import { requestLength, requestName } from './requests.js';
import { tabsOf } from './state.js';
import { counted, duration } from './text.js';
import { toggle } from './widgets.js';

/**
 * @param {Data} data
 * @param {Tab} tab
 */
function tabName({ language }, tab) {
  return {
    overview: 'Overview',
    flame: 'Flame graph',
    timeline: 'Timeline',
    functions: 'Functions',
    origins: language === '.NET' ? 'Assemblies' : language ? 'Gems' : 'Libraries',
    endpoints: 'Endpoints',
  }[tab];
}

/** @param {App} app */
function switchTheme(app) {
  const isDark = getComputedStyle(document.documentElement).colorScheme === 'dark';
  app.update({ theme: isDark ? 'light' : 'dark' });
}

/** @param {App} app */
export function drawHeading(app) {
  const { processes, threads, span, isTimed, startedMs, comparison } = app.recording;
  const title = app.recording.title ?? processes[0]?.title ?? 'An empty recording';
  const runtimes = new Set(processes.map((process) => process.runtime));
  const started = new Date(startedMs).toLocaleString([], {
    dateStyle: 'medium',
    timeStyle: 'short',
  });
  const facts = [
    ...runtimes,
    duration(span.to - span.from),
    processes.length > 1 && counted(processes.length, 'process', 'processes'),
    counted(threads.length, 'thread'),
    started,
  ];
  document.documentElement.dataset.language = app.recording.language ?? '';
  document.title = `${title} · stackbraid`;
  const theme = { class: 'theme', title: 'Light or dark', 'aria-label': 'Light or dark' };
  fill(
    byId('heading'),
    h('span', { class: 'brand' }, 'stack', h('b', {}, 'braid')),
    h('h1', { title }, title),
    h(
      'span',
      { class: 'facts' },
      isTimed ? facts.filter(Boolean).join(' · ') : (comparison?.verdict ?? 'collapsed stacks'),
    ),
    h('button', { ...theme, click: () => switchTheme(app) }),
  );
}

/**
 * @template {string} T
 * @param {string} name
 * @param {T[]} values
 * @param {T} current
 * @param {Record<T, string[]>} texts Each value's label and explanation.
 * @param {(value: T) => void} choose
 */
function choice(name, values, current, texts, choose) {
  const options = values.map((value) => {
    const attributes = {
      type: 'radio',
      name,
      checked: value === current,
      'data-key': name + value,
    };
    const input = h('input', { ...attributes, change: () => choose(value) });
    return h('label', { title: texts[value][1] }, input, texts[value][0]);
  });
  return (
    values.length > 1 &&
    h('div', { class: 'choice', role: 'radiogroup', 'aria-label': name }, options)
  );
}

/** @param {App} app */
function switches({ recording, state, update }) {
  const { language, initial, funcs, frames } = recording;
  const weights = Object.fromEntries(
    recording.weights.map(({ name, label, meaning }) => [name, [label, meaning]]),
  );
  /** @type {Record<View, [string, string]>} */
  const views = {
    mixed: ['Mixed', "All frames but the runtime's plumbing"],
    ruby: [language ?? 'Ruby', "The frames of the runtime's own backtraces"],
    native: ['Native', 'The machine stack'],
    all: ['All', 'Every frame'],
  };
  const offered = VIEWS.filter(
    (view) => view === initial.view || (!recording.comparison && (language || view === 'mixed')),
  );
  const folds = initial.fold.join(', ') || 'frameworks and the standard library';
  return [
    choice('Weight', Object.keys(weights), state.weight, weights, (weight) =>
      update({ weight, category: null }),
    ),
    choice('Frames', offered, state.view, views, (view) => update({ view })),
    (state.folding || funcs.some((func) => func.isFolded)) &&
      toggle('Fold', `Hide ${folds}, and give their time to the caller`, state.folding, (folding) =>
        update({ folding, unfolded: [] }),
      ),
    frames.some((frame) => frame.recovered) &&
      toggle(
        'Recovered',
        'Show the frames that inlining and tail calls hid',
        state.recovered,
        (recovered) => update({ recovered }),
      ),
  ];
}

/** @param {App} app */
function idleLine(app) {
  const { idle } = app.state;
  const weight = app.byCategory()[CATEGORY.idle];
  if (weight === 0 || app.state.weight !== 'wall') return null;
  const attributes = {
    class: 'link',
    'data-key': 'idle',
    click: () => app.update({ idle: !idle, category: null }),
  };
  return h(
    'span',
    { class: 'hint' },
    `${duration(weight)} of idle time, in threads that wait for work, is ${idle ? 'included' : 'left out'}. `,
    h('button', attributes, idle ? 'Leave it out' : 'Show it'),
  );
}

/** @param {App} app */
function filters({ recording, state, update }) {
  /** @type {(text: string, cleared: Partial<State>) => Child} */
  const chip = (text, cleared) =>
    h(
      'button',
      { class: 'chip', title: 'Remove this filter', click: () => update(cleared) },
      h('span', {}, text),
    );
  const { span, threads, category, endpoint, folded } = state;
  const names = threads.map((thread) => recording.threads[thread].name);
  const request = state.request === null ? null : recording.requests[state.request];
  const chips = [
    span && chip(`${duration(span.to - span.from)} from ${duration(span.from)}`, { span: null }),
    names.length > 0 &&
      chip(names.length === 1 ? names[0] : counted(names.length, 'thread'), { threads: [] }),
    endpoint !== null && chip(recording.endpoints[endpoint], { endpoint: null }),
    request &&
      chip(`Request ${request.id}: ${requestName(recording, request)}, ${requestLength(request)}`, {
        request: null,
      }),
    category !== null && chip(categoryName(recording, category), { category: null }),
  ];
  const origins = folded.map((id) => recording.origins[id].name).join(', ');
  return [
    chips.some(Boolean) && ['Showing only', chips],
    origins && ['Folded', chip(origins, { folded: [] })],
  ];
}

/** @param {App} app */
export function drawControls(app) {
  const tabs = tabsOf(app.recording).map((tab, index) => {
    const current = tab === app.state.tab && 'page';
    const attributes = { 'aria-current': current, 'data-key': tab, title: `Key ${index + 1}` };
    return h(
      'button',
      { ...attributes, click: () => app.update({ tab }) },
      tabName(app.recording, tab),
    );
  });
  fill(byId('tabs'), tabs);
  fill(byId('switches'), switches(app));
  fill(
    byId('filters'),
    filters(app),
    idleLine(app),
    app.recording.comparison &&
      app.state.tab !== 'overview' &&
      h('span', { class: 'hint' }, app.recording.comparison.scale),
  );
  const field = /** @type {HTMLInputElement} */ (byId('search'));
  if (field.value !== app.state.search) field.value = app.state.search;
}
