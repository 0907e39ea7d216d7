// Sums over stacks. Whatever is on a stack many times counts once.

import { CATEGORY_COUNT } from './categories.js';

/**
 * A key's self weight is that of the stacks in which it is nearest to the leaf.
 * @param {Lens} lens
 * @param {Stack[]} stacks
 * @param {Int32Array} keys Each function's key, or -1 if it has none.
 * @param {number} count
 * @returns {Totals}
 */
export function totalsBy({ shown, parent, func }, stacks, keys, count) {
  const self = new Float64Array(count);
  const total = new Float64Array(count);
  const byCategory = new Float64Array(count * CATEGORY_COUNT);
  const lastStack = new Int32Array(count).fill(-1);
  for (let number = 0; number < stacks.length; number++) {
    const { weight, category } = stacks[number];
    let node = shown[stacks[number].node];
    let isNearest = true;
    do {
      const key = keys[func[node]];
      node = parent[node];
      if (key < 0 || lastStack[key] === number) continue;
      lastStack[key] = number;
      total[key] += weight;
      byCategory[key * CATEGORY_COUNT + category] += weight;
      if (isNearest) self[key] += weight;
      isNearest = false;
    } while (node !== 0);
  }
  return { self, total, byCategory };
}

/**
 * A key's total in each category.
 * @param {Pick<Totals, 'byCategory'>} totals
 * @param {number} key
 */
export function categoriesOf({ byCategory }, key) {
  return [...byCategory.subarray(key * CATEGORY_COUNT, (key + 1) * CATEGORY_COUNT)];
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

/** @param {{ weight: number }[]} stacks */
export function weightOf(stacks) {
  return stacks.reduce((all, stack) => all + stack.weight, 0);
}

/**
 * A function's callers, callees and lines, and how much of it ran as JIT code.
 * @param {Data} data
 * @param {Lens} lens
 * @param {Stack[]} stacks
 * @param {number} id
 */
export function surroundings({ frames, funcs }, lens, stacks, id) {
  /** @returns {Map<number, number>} */
  const empty = () => new Map();
  const sums = { callers: empty(), callees: empty(), lines: empty() };
  let compiled = 0;
  for (const { node: leaf, weight } of stacks) {
    /** @type {Set<string> | undefined} */
    let seen;
    /** @type {(what: keyof typeof sums, key: number) => void} */
    const once = (what, key) => {
      if (seen?.has(what + key)) return;
      seen?.add(what + key);
      addTo(sums[what], key, weight);
    };
    for (let node = lens.shown[leaf], callee = 0; node !== 0; node = lens.parent[node]) {
      if (lens.func[node] === id) {
        const [frame, caller] = [frames[lens.frame[node]], lens.parent[node]];
        if (!seen && frame.compiled) compiled += weight;
        seen ??= new Set();
        if (caller !== 0) once('callers', lens.func[caller]);
        if (callee !== 0) once('callees', lens.func[callee]);
        if (frame.line !== undefined && frame.file === funcs[id].file) once('lines', frame.line);
      }
      callee = node;
    }
  }
  return { ...sums, compiled };
}
