// Where weight goes, in the terms of the program's author: a method, and who asked for it.

import { addTo, heaviestFirst } from './totals.js';

/** A caller is named if it accounts for this much of a method. */
const DOMINANT = 0.5;

/**
 * The last method of a stack, which stands for the native code beneath it too, and the nearest
 * caller that is the program's own. Failing that, its nearest caller that has source.
 * @param {Data} data
 * @param {Int32Array} stack
 * @returns {[number, number]}
 */
function methodAndCaller({ frames, funcs }, stack) {
  /** @type {(from: number, test: (func: Func) => boolean) => number} */
  const nearest = (from, test) => {
    let depth = from;
    while (depth >= 0 && !test(funcs[frames[stack[depth]].func])) depth--;
    return depth;
  };
  const leaf = stack.length - 1;
  const managed = nearest(
    leaf,
    ({ kind }) => kind === 'ruby' || kind === 'cfunc' || kind === 'dotnet',
  );
  const depth = managed < 0 ? leaf : managed;
  const method = frames[stack[depth]].func;
  /** @param {Func} func */
  const isOther = (func) => func !== funcs[method];
  // `<main>` is on every stack, and explains nothing.
  const own = nearest(depth, (func) => func.isOwn && isOther(func) && func.name[0] !== '<');
  const caller =
    own >= 0
      ? own
      : nearest(
          depth,
          (func) =>
            isOther(func) && func.kind !== 'cfunc' && (managed < 0 || func.kind !== 'native'),
        );
  return [method, caller < 0 ? -1 : frames[stack[caller]].func];
}

/**
 * The heaviest methods, each with the caller that most of it comes from.
 * @param {Data} data
 * @param {Stack[]} stacks
 * @param {number} count
 * @param {boolean} byCaller Whether a method is listed once for each caller, as befits a wait.
 * @returns {{ method: number, caller: number | null, weight: number, share: number }[]}
 */
export function heaviestPlaces(data, stacks, count, byCaller) {
  const width = data.funcs.length + 1;
  /** @type {Map<number, number>} */
  const pairs = new Map();
  /** @type {Map<number, number>} */
  const methods = new Map();
  for (const { frames, weight } of stacks) {
    const [method, caller] = methodAndCaller(data, frames);
    addTo(pairs, method * width + caller + 1, weight);
    addTo(methods, method, weight);
  }
  const places = heaviestFirst(pairs).map(([pair, weight]) => {
    const caller = (pair % width) - 1;
    return {
      method: Math.floor(pair / width),
      caller: caller < 0 ? null : caller,
      weight,
      share: 1,
    };
  });
  if (byCaller) return places.slice(0, count);
  return heaviestFirst(methods)
    .slice(0, count)
    .map(([method, weight]) => {
      const main = places.find((place) => place.method === method);
      const share = (main?.weight ?? 0) / weight;
      return { method, caller: main && share >= DOMINANT ? main.caller : null, weight, share };
    });
}
