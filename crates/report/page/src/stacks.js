// From the recording and the reader's choices to a list of weighted stacks.

import { CATEGORY, CATEGORY_COUNT } from './categories.js';
import { VIEWS } from './recording.js';

const CHUNK = 1 << 18;

/**
 * Adds up the moments. As in src/load/, a timer sample is in or out, and an interval is cut.
 * @param {Recording} recording
 * @param {Weight} weight
 * @param {Span | null} span
 * @param {Set<number> | null} threads
 * @param {boolean} withoutBlocked
 * @returns {Sums}
 */
export function sumMoments(
  { moments, groups, threads: all },
  weight,
  span,
  threads,
  withoutBlocked,
) {
  const { from, to } = span ?? { from: 0, to: Number.POSITIVE_INFINITY };
  const { start, samples, wall, group, thread, quality } = moments;
  const weights = moments[weight];
  const isChosen = Uint8Array.from(all, (_, id) => Number(!threads || threads.has(id)));
  const byGroup = new Float64Array(groups.node.length);
  const byQuality = [0, 0, 0];
  for (let i = 0; i < start.length && start[i] < to; i++) {
    if (!isChosen[thread[i]]) continue;
    if (samples[i] > 0 || wall[i] === 0) {
      if (start[i] < from) continue;
      byGroup[group[i]] += weights[i];
      byQuality[quality[i]] += samples[i];
    } else {
      const inside = Math.min(start[i] + wall[i], to) - Math.max(start[i], from);
      if (inside > 0) byGroup[group[i]] += Math.min(weights[i], inside);
    }
  }
  const byCategory = new Array(CATEGORY_COUNT).fill(0);
  groups.category.forEach((category, id) => {
    if (withoutBlocked && category === CATEGORY.blocked) byGroup[id] = 0;
    byCategory[category] += byGroup[id];
  });
  return { byGroup, byCategory, byQuality };
}

/**
 * Returns a function from a node to the frames that it shows, root first. It does what
 * src/view.rs and src/fold.rs do for the other formats.
 * @param {Recording} recording
 * @param {View} view
 * @param {boolean} recovered
 * @param {boolean[] | null} folded
 * @returns {(node: number) => Int32Array}
 */
export function lensOf({ frames, funcs, nodes, emptyFrame }, view, recovered, folded) {
  const bit = 1 << VIEWS.indexOf(view);
  const [HIDDEN, FOLDED, RUBY, MANAGED, MERGED, GAP] = [1, 2, 4, 8, 16, 32];
  const traits = Uint8Array.from(frames, (frame) => {
    const func = funcs[frame.func];
    const isHidden = !(frame.views & bit) || (frame.recovered && !recovered);
    return (
      (isHidden ? HIDDEN : 0) |
      (folded?.[frame.func] ? FOLDED : 0) |
      (func.kind === 'ruby' ? RUBY : 0) |
      (func.kind === 'gap' ? GAP : 0) |
      ((func.kind === 'ruby' && func.package !== null) || func.kind === 'dotnet' ? MANAGED : 0) |
      (view === 'ruby' && frame.merged !== undefined ? MERGED : 0)
    );
  });
  /** @type {Map<number, Int32Array>} */
  const known = new Map();
  /** @type {number[]} */
  const all = [];
  let free = new Int32Array(0);

  /** @param {number} leaf */
  function shownFrames(leaf) {
    let depth = 0;
    for (let node = leaf; node !== 0; node = nodes.parent[node]) all[depth++] = nodes.frame[node];
    if (free.length <= depth) free = new Int32Array(CHUNK + depth);
    let length = 0;
    let isInFolded = false;
    while (depth > 0) {
      const frame = all[--depth];
      const trait = traits[frame];
      if (trait & HIDDEN) continue;
      if (trait & MANAGED) isInFolded = (trait & FOLDED) !== 0;
      if ((isInFolded || trait & FOLDED) && !(trait & GAP)) continue;
      if (trait & MERGED && length > 0 && traits[free[length - 1]] & RUBY) length--;
      free[length++] = trait & MERGED ? (frames[frame].merged ?? frame) : frame;
    }
    if (length === 0) free[length++] = emptyFrame;
    const shown = free.subarray(0, length);
    free = free.subarray(length);
    known.set(leaf, shown);
    return shown;
  }
  return (node) => known.get(node) ?? shownFrames(node);
}

/**
 * @param {Recording} recording
 * @param {Sums} sums
 * @param {(node: number) => Int32Array} lens
 * @param {number | null} only A category.
 * @returns {Stack[]}
 */
export function weightedStacks({ groups }, { byGroup }, lens, only) {
  const stacks = [];
  for (let i = 0; i < byGroup.length; i++) {
    const category = groups.category[i];
    if (byGroup[i] === 0 || (only !== null && category !== only)) continue;
    const frames = lens(groups.node[i]);
    stacks.push({ frames, weight: byGroup[i], category, holdsGvl: groups.holdsGvl[i] === 1 });
  }
  return stacks;
}
