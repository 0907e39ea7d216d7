// The tree of stacks as the switches show it. This does what the `profile` crate's view.rs and
// fold.rs do for the other formats.

import { VIEWS } from './recording.js';

/**
 * For each function, whether it is folded: by the switch, or by its gem's or library's own box.
 * @param {Data} data
 * @param {boolean} folding
 * @param {number[]} folded
 * @param {number[]} unfolded
 */
export function foldedFunctions({ funcs }, folding, folded, unfolded) {
  /** @type {(func: Func, origins: number[]) => boolean} */
  const isFrom = (func, origins) =>
    origins.some((id) => id === func.package || id === func.library);
  return funcs.map(
    (func) => isFrom(func, folded) || (folding && !!func.isFolded && !isFrom(func, unfolded)),
  );
}

/**
 * @param {Recording} recording
 * @param {View} view
 * @param {boolean} recovered
 * @param {boolean[] | null} folded
 * @returns {Lens}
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
  const count = nodes.parent.length;
  const [shown, parent, frame, func] = [0, 1, 2, 3].map(() => new Int32Array(count));
  const isInFolded = new Uint8Array(count);
  frame[0] = emptyFrame;
  // A node comes after its parent.
  for (let node = 1; node < count; node++) {
    const above = nodes.parent[node];
    const caller = shown[above];
    const id = nodes.frame[node];
    const trait = traits[id];
    shown[node] = caller;
    isInFolded[node] = isInFolded[above];
    if (trait & HIDDEN) continue;
    if (trait & MANAGED) isInFolded[node] = trait & FOLDED;
    if ((isInFolded[node] || trait & FOLDED) && !(trait & GAP)) continue;
    shown[node] = node;
    parent[node] = trait & MERGED && traits[frame[caller]] & RUBY ? parent[caller] : caller;
    frame[node] = trait & MERGED ? (frames[id].merged ?? id) : id;
  }
  const funcOfFrame = Int32Array.from(frames, (one) => one.func);
  for (let node = 0; node < count; node++) func[node] = funcOfFrame[frame[node]];
  return { shown, parent, frame, func };
}

/**
 * The nodes of a stack, from its leaf. The empty stack has node 0.
 * @param {Lens} lens
 * @param {number} leaf A node that is shown.
 */
export function leafFirst({ parent }, leaf) {
  const nodes = [leaf];
  for (let node = parent[leaf]; node !== 0; node = parent[node]) nodes.push(node);
  return nodes;
}

/**
 * For each node that is shown, the nearest one at or above it whose function fits, or 0.
 * @param {Lens} lens
 * @param {boolean[]} fits For each function.
 */
export function nearestFitting({ shown, parent, func }, fits) {
  const nearest = new Int32Array(shown.length);
  for (let node = 1; node < shown.length; node++) {
    if (shown[node] === node) nearest[node] = fits[func[node]] ? node : nearest[parent[node]];
  }
  return nearest;
}
