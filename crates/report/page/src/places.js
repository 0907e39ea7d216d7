// Where weight goes, in the terms of the program's author: a method, and who asked for it.

import { h } from './dom.js';
import { nearestFitting } from './lens.js';
import { remembered } from './remembered.js';
import { lineOf } from './text.js';
import { addTo, heaviestFirst } from './totals.js';
import { functionLink } from './widgets.js';

/** A caller is named if it accounts for this much of a method. */
const DOMINANT = 0.5;

/** For each node, the nearest one that can play each part. */
const partsOf = remembered((/** @type {Data} */ { funcs }, /** @type {Lens} */ lens) => {
  /** @param {(func: Func) => boolean} test */
  const nearest = (test) => nearestFitting(lens, funcs.map(test));
  return {
    method: nearest(({ kind }) => kind === 'ruby' || kind === 'cfunc' || kind === 'dotnet'),
    own: nearest(({ isOwn }) => !!isOwn),
    withSource: nearest(({ kind }) => kind === 'ruby' || kind === 'dotnet'),
  };
});

/**
 * The last method of a stack, which stands for the native code beneath it too, and the frame of
 * the nearest caller that is the program's own. Failing that, its nearest caller that has source.
 * @param {App} app
 * @returns {(group: number) => Place}
 */
export function placeFinder(app) {
  const { funcs, groups } = app.recording;
  const lens = app.lens();
  const parts = partsOf(app.recording, lens);

  /**
   * @param {number} callee
   * @param {Int32Array} nearest
   */
  function callerOf(callee, nearest) {
    const { name } = funcs[lens.func[callee]];
    let node = nearest[lens.parent[callee]];
    for (; node !== 0; node = nearest[lens.parent[node]]) {
      // A block's name already says which method it is in.
      const other = funcs[lens.func[node]].name;
      if (other !== name && !(name.endsWith(other) && name.endsWith(` in ${other}`))) break;
    }
    return node;
  }
  return (group) => {
    const leaf = lens.shown[groups.node[group]];
    const method = parts.method[leaf];
    const caller =
      method === 0
        ? lens.parent[leaf]
        : callerOf(method, parts.own) || callerOf(method, parts.withSource);
    return {
      method: lens.func[method || leaf],
      caller: caller === 0 ? null : lens.frame[caller],
      descriptor: groups.descriptor[group] === 0 ? null : groups.descriptor[group] - 1,
    };
  };
}

/**
 * The heaviest waits. A method is listed once for each line that calls it, and for each peer.
 * @param {App} app
 * @param {Stack[]} stacks
 * @param {number} count
 * @returns {(Place & { weight: number })[]}
 */
export function heaviestWaits(app, stacks, count) {
  const placeOfGroup = placeFinder(app);
  /** @type {Map<string, Place & { weight: number }>} */
  const places = new Map();
  for (const { group, weight } of stacks) {
    const place = placeOfGroup(group);
    const caller = place.caller === null ? null : app.recording.frames[place.caller];
    const key = [place.method, caller?.func, caller?.line, place.descriptor].join();
    places.set(key, { ...place, weight: weight + (places.get(key)?.weight ?? 0) });
  }
  return [...places.values()].sort((a, b) => b.weight - a.weight).slice(0, count);
}

/**
 * The heaviest methods, each with the caller that most of it comes from.
 * @param {App} app
 * @param {Stack[]} stacks
 * @param {number} count
 * @returns {(Place & { weight: number })[]}
 */
export function heaviestMethods(app, stacks, count) {
  const { frames } = app.recording;
  const placeOfGroup = placeFinder(app);
  const places = stacks.map(({ group }) => placeOfGroup(group));
  /** @type {Map<number, number>} */
  const methods = new Map();
  stacks.forEach(({ weight }, i) => {
    addTo(methods, places[i].method, weight);
  });
  return heaviestFirst(methods)
    .slice(0, count)
    .map(([method, weight]) => {
      /** @type {Map<number, number>[]} */
      const [byFunction, byFrame] = [new Map(), new Map()];
      places.forEach(({ method: its, caller }, i) => {
        if (its !== method || caller === null) return;
        addTo(byFunction, frames[caller].func, stacks[i].weight);
        addTo(byFrame, caller, stacks[i].weight);
      });
      const [main, part] = heaviestFirst(byFunction).at(0) ?? [-1, 0];
      const [frame, atFrame] = heaviestFirst(byFrame).find(([id]) => frames[id].func === main) ?? [
        null,
        0,
      ];
      const caller = part >= DOMINANT * weight ? frame : null;
      return { method, caller, descriptor: null, weight, isMostly: atFrame < 0.9 * weight };
    });
}

/**
 * Such as "IO#read on 10.0.0.5:5432 under Order.load order.rb:12".
 * @param {App} app
 * @param {Place} place
 */
export function placeName(app, { method, caller, descriptor, isMostly }) {
  const { frames, funcs, descriptors } = app.recording;
  const frame = caller === null ? null : frames[caller];
  const line = frame &&
    funcs[frame.func].isOwn && [
      ' ',
      h('span', { class: 'line dim' }, lineOf(app.recording, frame)),
    ];
  const under = isMostly ? 'mostly under ' : 'under ';
  return [
    functionLink(app, method),
    descriptor !== null && [' ', h('span', {}, 'on ', h('b', {}, descriptors[descriptor]))],
    frame && frame.func !== method
      ? [' ', h('span', { class: 'from' }, under, functionLink(app, frame.func), line)]
      : line,
  ];
}
