// A track for each process and thread.

import { brush } from './brush.js';
import { CATEGORY, CATEGORY_KEYS, categoryColour, categoryName } from './categories.js';
import { axis, binned, chart, palette, placeInWindow, stackedBins } from './charts.js';
import { collectionView, pauseList } from './collections.js';
import { byId, h, hideTooltip, showTooltip } from './dom.js';
import { collectionAt, describeMemory, memoryChart } from './memory.js';
import { describeMoment } from './moment.js';
import { remembered } from './remembered.js';
import { chosenRequests, requestLength, requestLink, requestName } from './requests.js';
import { chosenSpan } from './state.js';
import { counted, instant } from './text.js';
import { button, swatch } from './widgets.js';

const WIDEST_LABEL = 280;
const CARD_PADDING = 30;
const THREAD_HEIGHT = 16;
const PROCESS_HEIGHT = 30;
const MARKED_REQUESTS = 10;
/** How many pixels a collection's bar may be from the pointer. */
const BAR_SLACK = 3;

/** @typedef {{ process: number, thread: number | null }} Track */

/** For each thread, the time in which it was not idle. */
const activeTimes = remembered((/** @type {Recording} */ { threads, moments, groups }) => {
  const times = threads.map(() => 0);
  moments.group.forEach((group, i) => {
    if (groups.category[group] !== CATEGORY.idle) times[moments.thread[i]] += moments.wall[i];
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

/** @type {(recording: Recording, tracks: Track[], window: Span, pixels: number, endpoint: number | null) => Float32Array[]} */
const trackBins = remembered((recording, tracks, window, pixels, endpoint) => {
  const trackOf = recording.threads.map(() => -1);
  tracks.forEach(({ thread }, index) => {
    if (thread !== null) trackOf[thread] = index;
  });
  return binned(recording, window, pixels, trackOf, tracks.length, endpoint);
});

/**
 * A track's name, which chooses its threads. With Ctrl, Shift or ⌘, it adds or removes them.
 * @param {App} app
 * @param {Track} track
 */
function trackLabel({ recording, state, update, search }, { process, thread }) {
  const own =
    thread === null
      ? [...recording.threads.keys()].filter((one) => recording.threads[one].process === process)
      : [thread];
  const isChosen = own.every((one) => state.threads.includes(one));
  /** @param {MouseEvent} event */
  function click(event) {
    const adds = event.ctrlKey || event.metaKey || event.shiftKey;
    const threads = new Set(adds ? state.threads : []);
    const removes = isChosen && (adds || state.threads.length === own.length);
    for (const one of own) removes ? threads.delete(one) : threads.add(one);
    update({ threads: [...threads] });
  }
  const { title, pid } = recording.processes[process];
  const { name, tid } = thread === null ? { name: title, tid: pid } : recording.threads[thread];
  const attributes = {
    title: `${name}\nClick to show only this; Ctrl-click to add it`,
    'aria-pressed': String(isChosen),
    class: !!search()?.finds(name) && 'found',
  };
  return h(
    'button',
    { ...attributes, 'data-key': `track ${process} ${thread}`, click },
    h('span', {}, name),
    h('span', { class: 'dim tid' }, String(tid ?? '')),
  );
}

/** @param {App} app */
function timelineBar({ recording, state, update }) {
  const present = new Set(recording.groups.category);
  const entries = [...CATEGORY_KEYS.keys()]
    .filter((category) => present.has(category))
    .map((category) => [swatch(categoryColour(category)), categoryName(recording, category)]);
  if (recording.processes.some((process) => process.heap.length > 0)) {
    entries.push([swatch('var(--heap)'), 'Heap'], [swatch('var(--resident)'), 'Resident']);
  }
  if (recording.requests.length > 0) entries.push([h('i', { class: 'mark' }), 'Slowest requests']);
  const [span, { window }] = [chosenSpan(recording, state), state];
  const isZoomed = span?.from === window?.from && span?.to === window?.to;
  return h(
    'div',
    { class: 'bar' },
    span && !isZoomed && button('Zoom to the span', () => update({ window: span })),
    window && button('Whole recording', () => update({ window: null })),
    !span && h('span', { class: 'dim' }, 'Drag to choose a span'),
    h(
      'span',
      { class: 'key' },
      entries.map((entry) => h('span', {}, entry)),
    ),
  );
}

/**
 * Outlines around a thread's requests.
 * @param {App} app
 * @param {number[]} requests
 * @param {Span} window
 */
function requestMarks(app, requests, window) {
  const marks = requests.map((id) => {
    const request = app.recording.requests[id];
    const title = `${requestName(app.recording, request)}, ${requestLength(request)}`;
    const style = placeInWindow(request, window);
    return requestLink(app, id, {
      class: 'mark',
      style,
      title,
      'aria-label': title,
      'data-key': `mark ${id}`,
    });
  });
  return marks.length > 0 && h('div', { class: 'marks' }, marks);
}

/**
 * The layer over the tracks, which tells what is under the pointer.
 * @param {App} app
 * @param {Track[]} tracks
 * @param {Element[]} rows
 * @param {Span} window
 */
function trackBrush(app, tracks, rows, window) {
  const { recording } = app;
  /** @param {MouseEvent} event */
  function pointedAt({ clientX, clientY }) {
    const { left, width } = layer.getBoundingClientRect();
    const perPixel = (window.to - window.from) / width;
    const track = tracks[rows.findIndex((row) => clientY < row.getBoundingClientRect().bottom)];
    return track && { ...track, perPixel, time: window.from + (clientX - left) * perPixel };
  }
  const layer = brush(app, window, 'tracks', (event) => {
    const at = pointedAt(event);
    if (at?.thread !== null) return null;
    const id = collectionAt(recording, at.process, at.time, BAR_SLACK * at.perPixel);
    return id === undefined ? null : collectionView(recording, id);
  });
  layer.addEventListener('mouseleave', hideTooltip);
  layer.addEventListener('mousemove', (event) => {
    const at = pointedAt(event);
    if (!at || event.buttons) return;
    const { process, thread, time, perPixel } = at;
    const [name, details] =
      thread === null
        ? [
            recording.processes[process].title,
            describeMemory(recording, process, time, BAR_SLACK * perPixel),
          ]
        : [recording.threads[thread].name, describeMoment(app, thread, time, perPixel)];
    showTooltip(event.clientX, event.clientY, h('b', {}, name), ` at ${instant(time)}`, details);
  });
  return layer;
}

/** @param {App} app */
export function timeline(app) {
  const { recording, state } = app;
  const window = state.window ?? recording.span;
  const width = byId('view').clientWidth - CARD_PADDING;
  const labels = Math.min(WIDEST_LABEL, Math.round(width / 3));
  const pixels = Math.max(width - labels, 100);
  const tracks = tracksOf(recording, state.tracks);
  const bins = trackBins(recording, tracks, window, pixels, state.endpoint);
  const colours = palette();
  const marked = chosenRequests(app).filter((id, index) => {
    const { from, to } = recording.requests[id];
    return (
      (index < MARKED_REQUESTS || id === state.request) && from < window.to && window.from < to
    );
  });
  const threads =
    state.request === null ? state.threads : [recording.requests[state.request].thread];
  const rows = tracks.map((track, index) => {
    const { process, thread } = track;
    const canvas =
      thread === null
        ? chart(pixels, PROCESS_HEIGHT, memoryChart(recording, process, window, colours))
        : chart(pixels, THREAD_HEIGHT, stackedBins(bins[index], colours.categories, 1));
    const isLeftOut = thread !== null && threads.length > 0 && !threads.includes(thread);
    const kind = thread === null ? 'track process' : isLeftOut ? 'track left-out' : 'track';
    const own = marked.filter((id) => recording.requests[id].thread === thread);
    return h(
      'div',
      { class: kind },
      trackLabel(app, track),
      canvas,
      requestMarks(app, own, window),
    );
  });
  const more = recording.threads.length - state.tracks;
  return h(
    'section',
    { class: 'card', id: 'timeline', style: `--labels:${labels}px` },
    timelineBar(app),
    axis(window, pixels),
    h('div', { class: 'plot' }, rows, trackBrush(app, tracks, rows, window)),
    more > 0 &&
      button(`Show more of the ${counted(more, 'quieter thread')}`, () =>
        app.update({ tracks: state.tracks + 200 }),
      ),
    pauseList(app),
  );
}
