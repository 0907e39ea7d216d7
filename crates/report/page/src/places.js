// Where weight goes, in the terms of the program's author: a method, and who asked for it.

import { remembered } from './app.js';
import { addTo, heaviestFirst } from './totals.js';

/** A caller is named if it accounts for this much of a method. */
const DOMINANT = 0.5;

/** For each frame, whether it can play each part. */
const partsOf = remembered((/** @type {Data} */ { frames, funcs }) => {
  /** @param {(func: Func) => boolean} test */
  const where = (test) => Uint8Array.from(frames, (frame) => Number(test(funcs[frame.func])));
  return {
    method: where(({ kind }) => kind === 'ruby' || kind === 'cfunc' || kind === 'dotnet'),
    // `<main>` is on every stack, and explains nothing.
    own: where(({ isOwn, name }) => isOwn && name[0] !== '<'),
    withSource: where(({ kind }) => kind === 'ruby' || kind === 'dotnet'),
    any: where(() => true),
  };
});

/**
 * The last method of a stack, which stands for the native code beneath it too, and the nearest
 * caller that is the program's own. Failing that, its nearest caller that has source.
 * @param {Data} data
 * @param {Int32Array} stack
 * @returns {[number, number]}
 */
function methodAndCaller(data, stack) {
  const { frames, funcs } = data;
  const parts = partsOf(data);
  const managed = stack.findLastIndex((frame) => parts.method[frame]);
  const depth = managed < 0 ? stack.length - 1 : managed;
  const method = frames[stack[depth]].func;
  /** @param {Uint8Array} fits */
  function nearestCaller(fits) {
    for (let above = depth - 1; above >= 0; above--) {
      if (!fits[stack[above]]) continue;
      const { func } = frames[stack[above]];
      // A block's name already says which method it is in.
      if (func !== method && !funcs[method].name.endsWith(` in ${funcs[func].name}`)) return func;
    }
    return null;
  }
  return [
    method,
    nearestCaller(parts.own) ?? nearestCaller(managed < 0 ? parts.any : parts.withSource) ?? -1,
  ];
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
