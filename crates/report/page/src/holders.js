// Who had the GVL while threads waited for it. Each Ractor of each process has one of its own.

import { CATEGORY } from './categories.js';
import { h } from './dom.js';
import { heaviestMethods } from './places.js';
import { ALL_TIME, everyStack, threadMask } from './stacks.js';
import { percent } from './text.js';
import { addTo, heaviestFirst, sum } from './totals.js';

/** The time that threads have waited for one GVL, up to a moment that only moves forward. */
class Queue {
  #starts;
  #ends;
  #started = 0;
  #ended = 0;
  #waited = 0;
  now = 0;

  /** @param {Span[]} waits In the order of their starts. */
  constructor(waits) {
    this.#starts = Float64Array.from(waits, ({ from }) => from);
    this.#ends = Float64Array.from(waits, ({ to }) => to).sort();
  }

  /** @param {number} time */
  waitedUntil(time) {
    while (this.now < time) {
      const start = this.#starts[this.#started] ?? time;
      const end = this.#ends[this.#ended] ?? time;
      const next = Math.min(start, end, time);
      this.#waited += (this.#started - this.#ended) * (next - this.now);
      this.now = next;
      if (next === time) break;
      if (next === start) this.#started++;
      else this.#ended++;
    }
    return this.#waited;
  }
}

/**
 * The waits for each GVL among the moments that fit, cut to a span.
 * @param {Recording} recording
 * @param {Span} span
 * @param {(moment: number) => boolean} fits
 */
function gvlQueues({ moments, groups, threads }, span, fits) {
  const { start, wall, group, thread } = moments;
  /** @type {Span[][]} */
  const waits = [];
  for (let i = 0; i < start.length && start[i] < span.to; i++) {
    if (groups.category[group[i]] !== CATEGORY.gvl || !fits(i)) continue;
    const [from, to] = [Math.max(start[i], span.from), Math.min(start[i] + wall[i], span.to)];
    const { gvl } = threads[thread[i]];
    waits[gvl] ??= [];
    if (from < to) waits[gvl].push({ from, to });
  }
  return waits.map((own) => new Queue(own));
}

/**
 * Gives each instant of these waits to the thread and the stack that had the GVL then. What is left
 * over is time in which no sample saw a holder.
 * @param {Recording} recording
 * @param {Span} span
 * @param {(moment: number) => boolean} fits
 * @returns {Holders}
 */
export function gvlHolders(recording, span, fits) {
  const { groups, threads, moments } = recording;
  const { start, wall, group, thread } = moments;
  const queues = gvlQueues(recording, span, fits);
  const byGroup = new Float64Array(groups.node.length);
  /** @type {Map<number, number>} */
  const byThread = new Map();
  for (let i = 0; i < start.length && start[i] < span.to; i++) {
    const queue = groups.holdsGvl[group[i]] && queues[threads[thread[i]].gvl];
    if (!queue) continue;
    // Where two holders' samples overlap, the queue has already moved past the overlap.
    const before = queue.waitedUntil(start[i]);
    const waited = queue.waitedUntil(start[i] + wall[i]) - before;
    if (waited === 0) continue;
    byGroup[group[i]] += waited;
    addTo(byThread, thread[i], waited);
  }
  const waited = sum(queues.flatMap((queue) => queue.waitedUntil(Number.MAX_SAFE_INTEGER)));
  return { stacks: everyStack(recording, byGroup), byThread, waited };
}

/**
 * The holders while the chosen threads, span and request waited in these stacks.
 * @param {App} app
 * @param {{ group: number }[]} stacks
 */
export function holdersDuring({ recording, state }, stacks) {
  const { group, thread, request } = recording.moments;
  const isChosen = threadMask(recording, state.threads);
  const isWanted = new Uint8Array(recording.groups.node.length);
  for (const stack of stacks) isWanted[stack.group] = 1;
  return gvlHolders(
    recording,
    state.span ?? ALL_TIME,
    (i) =>
      isWanted[group[i]] === 1 &&
      isChosen[thread[i]] === 1 &&
      (state.request === null || request[i] === state.request + 1),
  );
}

/**
 * For a tooltip.
 * @param {App} app
 * @param {Holders} holders
 */
export function describeHolders(app, { stacks, byThread, waited }) {
  const { funcs, frames, threads } = app.recording;
  if (stacks.length === 0) return h('div', {}, 'No sample saw who held it.');
  const [thread, part] = heaviestFirst(byThread)[0];
  const who =
    byThread.size === 1
      ? threads[thread].name
      : `${byThread.size} threads, longest (${percent(part, waited)}) by ${threads[thread].name}`;
  const methods = heaviestMethods(app, stacks, 3).map(({ method, caller, weight }) =>
    h(
      'div',
      {},
      `${percent(weight, waited)} `,
      h('span', { class: 'name' }, funcs[method].name),
      caller !== null && [' under ', h('span', { class: 'name' }, funcs[frames[caller].func].name)],
    ),
  );
  return h('div', { class: 'holders' }, h('b', {}, `Held by ${who}`), methods);
}
