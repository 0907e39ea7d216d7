// The reader's choices, and what follows from them.

import { lensOf, sumMoments, weightedStacks } from './stacks.js';
import { counted, duration } from './text.js';
import { sum, totalsBy } from './totals.js';

/**
 * Keeps a function's last result until its arguments change.
 * @template {unknown[]} A
 * @template R
 * @param {(...values: A) => R} compute
 * @returns {(...values: A) => R}
 */
export function remembered(compute) {
  /** @type {{ values: A, result: R } | undefined} */
  let last;
  return (...values) => {
    if (!last || values.some((value, i) => value !== last?.values[i])) {
      last = { values, result: compute(...values) };
    }
    return last.result;
  };
}

/**
 * A search is one or more texts, divided by `|`, any of which a name or a place may hold.
 * @param {Data} data
 * @param {string} search
 */
function findFunctions({ funcs, files, origins }, search) {
  const texts = search.split('|').map((text) => text.trim().toLowerCase());
  const wanted = texts.filter(Boolean);
  if (wanted.length === 0) return null;
  return funcs.map(({ name, file, library }) => {
    const places = [
      file === null ? '' : files[file].path,
      library === null ? '' : origins[library].name,
    ];
    // Every file of a project has the project's directory in its path.
    const known =
      `${name}\n${places.map((path) => path.split('/').at(-1)).join('\n')}`.toLowerCase();
    const path = places[0].toLowerCase();
    return wanted.some(
      (text) => known.includes(text) || (text.includes('/') && path.includes(text)),
    );
  });
}

/**
 * @param {Recording} recording
 * @param {(app: App, before: State) => void} draw
 * @returns {App}
 */
export function createApp(recording, draw) {
  const { initial, funcs, frames } = recording;
  const functionOfFrame = Int32Array.from(frames, (frame) => frame.func);
  const sums = remembered(sumMoments);
  const lens = remembered(lensOf);
  const stacks = remembered(weightedStacks);
  const totals = remembered(totalsBy);
  const matches = remembered(findFunctions);

  /** @param {boolean[] | null} folded */
  function stacksWithout(folded) {
    const { view, recovered, category } = app.state;
    return stacks(recording, app.sums(), lens(recording, view, recovered, folded), category);
  }

  /** @type {App} */
  const app = {
    recording,
    state: {
      tab: 'overview',
      weight: initial.weight,
      view: initial.view,
      recovered: initial.recovered,
      folding: initial.fold.length > 0,
      folded: funcs.map((func) => func.isFolded),
      span: null,
      threads: null,
      category: null,
      withoutBlocked: false,
      search: '',
      inverted: false,
      shortened: true,
      zoom: [],
      window: recording.span,
      trackLimit: 40,
      func: null,
      sort: { by: 'self', descending: true },
      rowLimit: 100,
    },
    update(changes) {
      const before = app.state;
      app.state = { ...before, ...changes };
      draw(app, before);
    },
    sums: () => {
      const { weight, span, threads, withoutBlocked } = app.state;
      return sums(recording, weight, span, threads, withoutBlocked);
    },
    stacks: () => stacksWithout(app.state.folding ? app.state.folded : null),
    unfoldedStacks: () => stacksWithout(null),
    whole() {
      const { byCategory } = app.sums();
      return app.state.category === null ? sum(byCategory) : byCategory[app.state.category];
    },
    functionTotals: () => totals(app.stacks(), functionOfFrame, funcs.length),
    matches: () => matches(recording, app.state.search),
    amount(weight) {
      if (app.state.weight === 'allocations') return counted(weight, 'object');
      return recording.isTimed ? duration(weight) : counted(weight, 'sample');
    },
  };
  return app;
}
