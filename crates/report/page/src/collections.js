// The collections with the longest pauses, as text that can be followed and copied.

import { h } from './dom.js';
import { ALL_TIME } from './stacks.js';
import { chosenSpan } from './state.js';
import { duration, instant } from './text.js';
import { link } from './widgets.js';

const LONGEST_PAUSES = 3;

/**
 * Those that began in the chosen time, in the processes of the chosen threads.
 * @param {App} app
 */
export function chosenCollections({ recording, state }) {
  const { from, to } = chosenSpan(recording, state) ?? ALL_TIME;
  const threads =
    state.request === null ? state.threads : [recording.requests[state.request].thread];
  const processes = new Set(threads.map((thread) => recording.threads[thread].process));
  return [...recording.collections.keys()].filter((id) => {
    const one = recording.collections[id];
    return (
      from <= one.from && one.from < to && (processes.size === 0 || processes.has(one.process))
    );
  });
}

/**
 * The choices that show a collection on the timeline.
 * @param {Data} data
 * @param {number} id
 * @returns {Partial<State>}
 */
export function collectionView({ collections, span: whole }, id) {
  const { from, to } = collections[id];
  const margin = 2 * (to - from);
  const window = { from: Math.max(from - margin, whole.from), to: Math.min(to + margin, whole.to) };
  return { tab: 'timeline', collection: id, span: { from, to }, window, request: null };
}

/**
 * @param {Data} data
 * @param {Collection} collection
 */
export function describeCollection(
  { processes },
  { majors, reason, pause, longest, cause, from, process },
) {
  const pauses =
    longest > 0 && pause > longest
      ? `${duration(pause)}, at most ${duration(longest)} at once`
      : duration(pause);
  return [
    h('b', {}, majors ? 'Major GC' : 'Minor GC'),
    reason && ` (${reason})`,
    pause ? `: paused ${pauses}` : ': found by polling',
    `, at ${instant(from)}`,
    processes.length > 1 && ` in pid ${processes[process].pid}`,
    cause && [', set off by ', h('span', { class: 'name' }, cause)],
  ];
}

/** @param {App} app */
export function pauseList(app) {
  const { recording, state } = app;
  const { collections } = recording;
  const longest = (state.collection === null ? chosenCollections(app) : [state.collection])
    .filter((id) => collections[id].longest > 0 || id === state.collection)
    .sort((a, b) => collections[b].longest - collections[a].longest)
    .slice(0, LONGEST_PAUSES);
  const items = longest.map((id) => {
    const attributes = { title: 'Show it on the timeline', 'data-key': `collection ${id}` };
    const length = duration(collections[id].longest);
    return h(
      'li',
      {},
      link(app, collectionView(recording, id), attributes, length),
      h('span', {}, ' ', describeCollection(recording, collections[id])),
    );
  });
  const title =
    state.collection === null
      ? `Longest ${items.length > 1 ? 'pauses' : 'pause'}`
      : 'The chosen collection';
  return items.length > 0 && [h('h3', {}, title), h('ol', { class: 'pauses' }, items)];
}
