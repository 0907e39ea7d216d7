// From the recording and the reader's choices to a list of weighted stacks.

import { CATEGORY, CATEGORY_COUNT } from './categories.js';

export const ALL_TIME = { from: 0, to: Number.POSITIVE_INFINITY };

/**
 * For each thread, whether it is chosen. If none is, all are.
 * @param {Data} data
 * @param {number[]} threads
 */
export function threadMask(data, threads) {
  const mask = new Uint8Array(data.threads.length).fill(Number(threads.length === 0));
  for (const thread of threads) mask[thread] = 1;
  return mask;
}

/**
 * Adds up the moments. As in the other formats, a timer sample is in or out, and an interval is cut.
 * @param {Recording} recording
 * @param {string} weight
 * @param {Span | null} span
 * @param {number[]} threads
 * @param {number | null} only A request.
 * @returns {Sums}
 */
export function sumMoments(recording, weight, span, threads, only) {
  const { from, to } = span ?? ALL_TIME;
  const { start, samples, wall, group, thread, quality, request } = recording.moments;
  const weights = recording.moments.weights[weight]();
  const isChosen = threadMask(recording, threads);
  const byGroup = new Float64Array(recording.groups.node.length);
  const byQuality = new Float64Array(3);
  for (let i = 0; i < start.length && start[i] < to; i++) {
    if (!isChosen[thread[i]] || (only !== null && request[i] !== only + 1)) continue;
    if (samples[i] > 0 || wall[i] === 0) {
      if (start[i] < from) continue;
      byGroup[group[i]] += weights[i];
      byQuality[quality[i]] += samples[i];
    } else {
      const inside = Math.min(start[i] + wall[i], to) - Math.max(start[i], from);
      if (inside > 0) byGroup[group[i]] += Math.min(weights[i], inside);
    }
  }
  return { byGroup, byQuality };
}

/**
 * The weight of each category, idle time included.
 * @param {Recording} recording
 * @param {Float64Array} byGroup
 * @param {number | null} endpoint
 */
export function categoryWeights({ groups }, byGroup, endpoint) {
  /** @type {number[]} */
  const weights = new Array(CATEGORY_COUNT).fill(0);
  byGroup.forEach((weight, group) => {
    if (endpoint === null || groups.endpoint[group] === endpoint + 1) {
      weights[groups.category[group]] += weight;
    }
  });
  return weights;
}

/**
 * @param {Recording} recording
 * @param {Float64Array} byGroup
 * @param {number | null} endpoint
 * @param {number | null} only A category.
 * @param {boolean} idle
 * @returns {Stack[]}
 */
export function weightedStacks({ groups }, byGroup, endpoint, only, idle) {
  const stacks = [];
  for (let group = 0; group < byGroup.length; group++) {
    const category = groups.category[group];
    if (byGroup[group] === 0 || (only !== null && category !== only)) continue;
    if (category === CATEGORY.idle && !idle) continue;
    if (endpoint !== null && groups.endpoint[group] !== endpoint + 1) continue;
    stacks.push({ group, node: groups.node[group], weight: byGroup[group], category });
  }
  return stacks;
}

/**
 * The stacks of all of a sum.
 * @param {Recording} recording
 * @param {Float64Array} byGroup
 */
export function everyStack(recording, byGroup) {
  return weightedStacks(recording, byGroup, null, null, true);
}
