// Sums over stacks. Whatever is on a stack many times counts once.

import { CATEGORY_COUNT } from './categories.js';

/**
 * A key's self weight is that of the stacks in which it is nearest to the leaf.
 * @param {Stack[]} stacks
 * @param {Int32Array} keys Each frame's key, or -1 if it has none.
 * @param {number} count
 * @returns {Totals}
 */
export function totalsBy(stacks, keys, count) {
  const self = new Float64Array(count);
  const total = new Float64Array(count);
  const byCategory = new Float64Array(count * CATEGORY_COUNT);
  const lastStack = new Int32Array(count).fill(-1);
  for (let number = 0; number < stacks.length; number++) {
    const { frames, weight, category } = stacks[number];
    let nearest = -1;
    for (let depth = 0; depth < frames.length; depth++) {
      const key = keys[frames[depth]];
      if (key < 0) continue;
      nearest = key;
      if (lastStack[key] === number) continue;
      lastStack[key] = number;
      total[key] += weight;
      byCategory[key * CATEGORY_COUNT + category] += weight;
    }
    if (nearest >= 0) self[nearest] += weight;
  }
  return { self, total, byCategory };
}

/**
 * @template K
 * @param {Map<K, number>} sums
 * @param {K} key
 * @param {number} weight
 */
export function addTo(sums, key, weight) {
  sums.set(key, (sums.get(key) ?? 0) + weight);
}

/**
 * @template K
 * @param {Map<K, number>} sums
 */
export function heaviestFirst(sums) {
  return [...sums].sort((a, b) => b[1] - a[1]);
}

/** @param {Iterable<number>} weights */
export function sum(weights) {
  let all = 0;
  for (const weight of weights) all += weight;
  return all;
}

/**
 * A function's callers, callees and lines, and how much of it ran as JIT code.
 * @param {Data} data
 * @param {Stack[]} stacks
 * @param {number} id
 */
export function surroundings({ frames: known, funcs }, stacks, id) {
  const isIt = Uint8Array.from(known, (frame) => Number(frame.func === id));
  /** @returns {Map<number, number>} */
  const empty = () => new Map();
  const sums = { callers: empty(), callees: empty(), lines: empty() };
  let compiled = 0;
  for (const { frames, weight } of stacks) {
    /** @type {Set<string> | undefined} */
    let seen;
    /** @type {(what: keyof typeof sums, key: number | undefined) => void} */
    const once = (what, key) => {
      if (key === undefined || seen?.has(what + key)) return;
      seen?.add(what + key);
      addTo(sums[what], key, weight);
    };
    for (let depth = frames.length - 1; depth >= 0; depth--) {
      if (!isIt[frames[depth]]) continue;
      const frame = known[frames[depth]];
      if (!seen && frame.compiled) compiled += weight;
      seen ??= new Set();
      once('callers', known[frames[depth - 1]]?.func);
      once('callees', known[frames[depth + 1]]?.func);
      if (frame.file === funcs[id].file) once('lines', frame.line);
    }
  }
  return { ...sums, compiled };
}
