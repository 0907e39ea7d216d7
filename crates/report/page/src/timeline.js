// A track for each process and thread.

import { remembered } from './app.js';
import { brush } from './brush.js';
import { CATEGORY, CATEGORY_KEYS, categoryColour, categoryName } from './categories.js';
import { axis, binned, chart, palette, stackedBins } from './charts.js';
import { byId, h, hideTooltip, showTooltip } from './dom.js';
import { describeMemory, memoryChart } from './memory.js';
import { lensOf } from './stacks.js';
import { counted, duration } from './text.js';
import { addTo, heaviestFirst } from './totals.js';
import { button, swatch } from './widgets.js';

const LABEL_WIDTH = 280;
const CARD_PADDING = 30;
const THREAD_HEIGHT = 16;
const PROCESS_HEIGHT = 30;
const TOOLTIP_FRAMES = 6;
/** A thread is idle if it was blocked for all but this share of the busiest one's active time. */
const IDLE = 0.01;

/** @typedef {{ process: number, thread: number | null }} Track */

/** For each thread, the time in which it was not simply blocked. */
const activeTimes = remembered((/** @type {Recording} */ { threads, moments, groups }) => {
  const times = threads.map(() => 0);
  moments.group.forEach((group, i) => {
    if (groups.category[group] !== CATEGORY.blocked) times[moments.thread[i]] += moments.wall[i];
  });
  return times;
});

/** The most active threads: each process, its main thread, and then its others by name. */
const tracksOf = remembered((/** @type {Recording} */ recording, /** @type {number} */ limit) => {
  const active = activeTimes(recording);
  const shown = [...active.keys()].sort((a, b) => active[b] - active[a]).slice(0, limit);
  /** @param {number} thread */
  const processOf = (thread) => recording.threads[thread].process;
  /** @param {number} thread */
  const nameOf = (thread) => {
    const { tid, name, process } = recording.threads[thread];
    return tid === recording.processes[process].pid ? '' : name;
  };
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  shown.sort((a, b) => processOf(a) - processOf(b) || compare(nameOf(a), nameOf(b)) || a - b);
  return shown.flatMap((thread, index) => {
    const process = processOf(thread);
    /** @type {Track[]} */
    const heading =
      index > 0 && processOf(shown[index - 1]) === process ? [] : [{ process, thread: null }];
    return [...heading, { process, thread }];
  });
});

/** @type {(recording: Recording, tracks: Track[], window: Span, pixels: number) => Float32Array[]} */
const trackBins = remembered((recording, tracks, window, pixels) => {
  const trackOf = recording.threads.map(() => -1);
  tracks.forEach(({ thread }, index) => {
    if (thread !== null) trackOf[thread] = index;
  });
  return binned(recording, window, pixels, trackOf, tracks.length);
});

const tooltipLens = remembered(lensOf);

/**
 * What a thread mostly did around a time.
 * @param {App} app
 * @param {number} thread
 * @param {number} time
 * @param {number} slack
 */
function describeMoment({ recording, state }, thread, time, slack) {
  const { moments, groups, frames, funcs } = recording;
  /** @type {Map<number, number>} */
  const near = new Map();
  for (let i = 0; i < moments.start.length && moments.start[i] < time + slack; i++) {
    const end = Math.min(moments.start[i] + moments.wall[i], time + slack);
    const overlap = end - Math.max(moments.start[i], time - slack);
    if (overlap > 0 && moments.thread[i] === thread) addTo(near, moments.group[i], overlap);
  }
  const group = heaviestFirst(near).at(0)?.[0];
  if (group === undefined) return null;
  const view = recording.language && state.view === 'mixed' ? 'ruby' : state.view;
  const stack = tooltipLens(
    recording,
    view,
    state.recovered,
    state.folding ? state.folded : null,
  )(groups.node[group]);
  const names = [...stack.slice(-TOOLTIP_FRAMES)]
    .reverse()
    .map((frame) => funcs[frames[frame].func].name);
  const category = groups.category[group];
  return [
    h('div', {}, swatch(categoryColour(category)), categoryName(recording, category)),
    names.map((name) => h('div', { class: 'name dim' }, name)),
  ];
}

/**
 * A track's name, which chooses its threads. With Ctrl, Shift or ⌘, it adds or removes them.
 * @param {App} app
 * @param {Track} track
 */
function trackLabel({ recording, state, update }, { process, thread }) {
  const own =
    thread === null
      ? [...recording.threads.keys()].filter((one) => recording.threads[one].process === process)
      : [thread];
  const isChosen = own.every((one) => state.threads?.has(one));
  /** @param {MouseEvent} event */
  function click(event) {
    const adds = event.ctrlKey || event.metaKey || event.shiftKey;
    const threads = new Set(adds ? state.threads : []);
    const removes = isChosen && (adds || state.threads?.size === own.length);
    for (const one of own) removes ? threads.delete(one) : threads.add(one);
    update({ threads: threads.size > 0 ? threads : null });
  }
  const { title, pid } = recording.processes[process];
  const { name, tid } = thread === null ? { name: title, tid: pid } : recording.threads[thread];
  const attributes = {
    title: `${name}\nClick to show only this; Ctrl-click to add it`,
    'aria-pressed': String(isChosen),
  };
  return h(
    'button',
    { ...attributes, 'data-key': `track ${process} ${thread}`, click },
    h('span', {}, name),
    h('span', { class: 'dim' }, String(tid ?? '')),
  );
}

/** @param {App} app */
function timelineBar({ recording, state, update }) {
  const active = activeTimes(recording);
  const most = active.reduce((all, time) => Math.max(all, time), 0);
  const busy = [...active.keys()].filter((thread) => active[thread] >= most * IDLE);
  const present = new Set(recording.groups.category);
  const entries = [...CATEGORY_KEYS.keys()]
    .filter((category) => present.has(category))
    .map((category) => [categoryColour(category), categoryName(recording, category)]);
  if (recording.processes.some((process) => process.heap.length > 0)) {
    entries.push(['var(--heap)', 'Heap'], ['var(--resident)', 'Resident']);
  }
  const { span, window } = state;
  return h(
    'div',
    { class: 'bar' },
    span && span !== window && button('Zoom to the span', () => update({ window: span })),
    window !== recording.span &&
      button('Whole recording', () => update({ window: recording.span, span: null })),
    !state.threads &&
      busy.length < active.length &&
      button('Leave out idle threads', () => update({ threads: new Set(busy) })),
    !span && h('span', { class: 'dim' }, 'Drag to choose a span'),
    h(
      'span',
      { class: 'key' },
      entries.map(([colour, name]) => h('span', {}, swatch(colour), name)),
    ),
  );
}

/** @param {App} app */
export function timeline(app) {
  const { recording, state } = app;
  const { window } = state;
  const pixels = Math.max(byId('view').clientWidth - LABEL_WIDTH - CARD_PADDING, 100);
  const tracks = tracksOf(recording, state.trackLimit);
  const bins = trackBins(recording, tracks, window, pixels);
  const colours = palette();
  const rows = tracks.map((track, index) => {
    const { process, thread } = track;
    const canvas =
      thread === null
        ? chart(pixels, PROCESS_HEIGHT, memoryChart(recording.processes[process], window, colours))
        : chart(pixels, THREAD_HEIGHT, stackedBins(bins[index], colours.categories, 1));
    const isLeftOut = thread !== null && state.threads && !state.threads.has(thread);
    const kind = thread === null ? 'track process' : isLeftOut ? 'track left-out' : 'track';
    return h('div', { class: kind }, trackLabel(app, track), canvas);
  });

  const layer = brush(app, window, 'tracks');
  layer.addEventListener('mouseleave', hideTooltip);
  layer.addEventListener('mousemove', ({ clientX, clientY, buttons }) => {
    const track = tracks[rows.findIndex((row) => clientY < row.getBoundingClientRect().bottom)];
    if (!track || buttons) return;
    const { left, width } = layer.getBoundingClientRect();
    const perPixel = (window.to - window.from) / width;
    const time = window.from + (clientX - left) * perPixel;
    const process = recording.processes[track.process];
    const [name, details] =
      track.thread === null
        ? [process.title, describeMemory(process, time, 3 * perPixel)]
        : [recording.threads[track.thread].name, describeMoment(app, track.thread, time, perPixel)];
    showTooltip(clientX, clientY, h('b', {}, name), ` at ${duration(time)}`, details);
  });

  const more = recording.threads.length - state.trackLimit;
  return h(
    'section',
    { class: 'card', id: 'timeline', style: `--labels:${LABEL_WIDTH}px` },
    timelineBar(app),
    axis(window, pixels),
    h('div', { class: 'plot' }, rows, layer),
    more > 0 &&
      button(`Show more of the ${counted(more, 'quieter thread')}`, () =>
        app.update({ trackLimit: state.trackLimit + 200 }),
      ),
  );
}
