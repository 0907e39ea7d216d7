// The heading, the tabs, the switches, and the list of filters in force.

import { CATEGORY, categoryName } from './categories.js';
import { byId, fill, h } from './dom.js';
import { VIEWS } from './recording.js';
import { counted, duration, percent } from './text.js';
import { button, toggle } from './widgets.js';

/**
 * @param {Data} data
 * @returns {[Tab, string][]}
 */
export function tabsOf({ isTimed, language }) {
  const origins = { Ruby: 'Gems', Managed: 'Gems', '.NET': 'Assemblies', native: 'Libraries' }[
    language ?? 'native'
  ];
  /** @type {[Tab, string][]} */
  const tabs = [
    ['overview', 'Overview'],
    ['flame', 'Flame graph'],
    ['timeline', 'Timeline'],
    ['functions', 'Functions'],
    ['origins', origins],
  ];
  return tabs.filter(([tab]) => isTimed || tab !== 'timeline');
}

/** @param {App} app */
function switchTheme(app) {
  const root = document.documentElement;
  const isDark = getComputedStyle(root).colorScheme === 'dark';
  root.style.colorScheme = isDark ? 'light' : 'dark';
  app.update({});
}

/** @param {App} app */
export function drawHeading(app) {
  const { processes, threads, span, isTimed, startedMs } = app.recording;
  const title = processes[0]?.title ?? 'An empty recording';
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
    h('span', { class: 'facts' }, isTimed ? facts.filter(Boolean).join(' · ') : 'collapsed stacks'),
    h('button', { ...theme, click: () => switchTheme(app) }),
  );
}

/**
 * @template {string} T
 * @param {string} name
 * @param {T[]} values
 * @param {T} current
 * @param {Record<T, [string, string]>} texts Each value's label and explanation.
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
  /** @type {Record<Weight, [string, string]>} */
  const weights = {
    wall: ['Wall', 'Wall time: on and off the CPU'],
    cpu: ['CPU', 'Time on the CPU'],
    allocations: ['Allocations', 'Objects allocated, as an estimate'],
  };
  /** @type {Record<View, [string, string]>} */
  const views = {
    mixed: ['Mixed', "All frames but the runtime's plumbing"],
    ruby: [language ?? 'Ruby', "The frames of the runtime's own backtraces"],
    native: ['Native', 'The machine stack'],
    all: ['All', 'Every frame'],
  };
  const offered = VIEWS.filter((view) => view === initial.view || language || view === 'mixed');
  const folds = initial.fold.join(', ') || 'frameworks and the standard library';
  return [
    choice('Weight', recording.weights, state.weight, weights, (weight) =>
      update({ weight, category: null }),
    ),
    choice('Frames', offered, state.view, views, (view) => update({ view, zoom: [] })),
    (state.folding || state.folded.includes(true) || funcs.some((func) => func.isFolded)) &&
      toggle('Fold', `Hide ${folds}, and give their time to the caller`, state.folding, (folding) =>
        update({ folding, zoom: [] }),
      ),
    frames.some((frame) => frame.recovered) &&
      toggle(
        'Recovered',
        'Show the frames that inlining and tail calls hid',
        state.recovered,
        (recovered) => update({ recovered, zoom: [] }),
      ),
  ];
}

/**
 * In a server, idle threads would fill every view of wall time.
 * @param {App} app
 */
function idleHint(app) {
  const { tab, category, threads } = app.state;
  const [blocked, whole] = [app.sums().byCategory[CATEGORY.blocked], app.whole()];
  const isAlone = (threads?.size ?? app.recording.threads.length) === 1;
  if (tab === 'overview' || category !== null || isAlone || blocked <= whole / 2) return null;
  const leaveOut = button('Leave it out', () => app.update({ withoutBlocked: true, zoom: [] }));
  return h(
    'span',
    { class: 'hint' },
    `${percent(blocked, whole)} of this is blocked time, as of idle threads. `,
    leaveOut,
  );
}

/** @param {App} app */
function filters({ recording, state, update }) {
  /** @type {(key: string, text: string, cleared: Partial<State>) => Child} */
  const chip = (key, text, cleared) =>
    h(
      'button',
      { class: 'chip', title: 'Remove this filter', 'data-key': key, click: () => update(cleared) },
      text,
    );
  const { span, threads, category } = state;
  const names = [...(threads ?? [])].map((thread) => recording.threads[thread].name);
  const chips = [
    span &&
      chip('span', `${duration(span.to - span.from)} from ${duration(span.from)}`, { span: null }),
    threads &&
      chip('threads', names.length === 1 ? names[0] : counted(names.length, 'thread'), {
        threads: null,
      }),
    category !== null && chip('category', categoryName(recording, category), { category: null }),
    state.withoutBlocked && chip('blocked', 'Not blocked', { withoutBlocked: false }),
  ];
  return chips.some(Boolean) && ['Showing only', chips];
}

/** @param {App} app */
export function drawControls(app) {
  const tabs = tabsOf(app.recording).map(([tab, label], index) => {
    const current = tab === app.state.tab && 'page';
    const attributes = { 'aria-current': current, 'data-key': tab, title: `Key ${index + 1}` };
    return h('button', { ...attributes, click: () => app.update({ tab }) }, label);
  });
  fill(byId('tabs'), tabs);
  fill(byId('switches'), switches(app));
  fill(byId('filters'), filters(app), idleHint(app));
}
