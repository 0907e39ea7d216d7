// The state, and what follows from it. Each result is kept until a choice that it depends on changes.

import { CATEGORY } from './categories.js';
import { foldedFunctions, lensOf } from './lens.js';
import { remembered } from './remembered.js';
import { searchOf } from './search.js';
import { categoryWeights, sumMoments, weightedStacks } from './stacks.js';
import { Addresses } from './state.js';
import { amountIn } from './text.js';
import { totalsBy, weightOf } from './totals.js';

/** In a comparison, each recording is one thread. */
const FIRST_RECORDING = [0];

/**
 * @param {Recording} recording
 * @param {(app: App, before: State) => void} draw
 * @returns {App}
 */
export function createApp(recording, draw) {
  const addresses = new Addresses(recording);
  const eachFunction = Int32Array.from(recording.funcs.keys());
  const sums = remembered(sumMoments);
  const categories = remembered(categoryWeights);
  const folded = remembered(foldedFunctions);
  const lens = remembered(lensOf);
  const stacks = remembered(weightedStacks);
  const whole = remembered(weightOf);
  const totals = remembered(totalsBy);
  const sumsBefore = remembered(sumMoments);
  const stacksBefore = remembered(weightedStacks);
  const totalsBefore = remembered(totalsBy);
  const search = remembered(searchOf);
  /** @type {string | undefined} */
  let lastGesture;

  /** @param {string} address */
  function show(address) {
    const before = app.state;
    app.state = addresses.stateAt(address, before);
    draw(app, before);
  }

  /** @type {App} */
  const app = {
    recording,
    state: addresses.stateAt(location.hash),
    addressAfter: (changes) => addresses.of({ ...app.state, ...changes }),
    update(changes, gesture) {
      const before = addresses.of(app.state);
      show(app.addressAfter(changes));
      const after = addresses.of(app.state);
      if (after === before) return;
      if (gesture && gesture === lastGesture) history.replaceState(null, '', after);
      else history.pushState(null, '', after);
      lastGesture = gesture;
    },
    sums() {
      const { weight, span, threads, request } = app.state;
      return sums(recording, weight, span, threads, request);
    },
    byCategory: () => categories(recording, app.sums().byGroup, app.state.endpoint),
    folded: () => folded(recording, app.state.folding, app.state.folded, app.state.unfolded),
    lens: () => lens(recording, app.state.view, app.state.recovered, app.folded()),
    stacks() {
      const { endpoint, category, idle } = app.state;
      const hasIdle = idle || category === CATEGORY.idle;
      return stacks(recording, app.sums().byGroup, endpoint, category, hasIdle);
    },
    whole: () => whole(app.stacks()),
    functionTotals: () => totals(app.lens(), app.stacks(), eachFunction, eachFunction.length),
    sumsBefore: () => sumsBefore(recording, app.state.weight, null, FIRST_RECORDING, null),
    stacksBefore() {
      const { endpoint, category } = app.state;
      if (!recording.comparison) return null;
      return stacksBefore(recording, app.sumsBefore().byGroup, endpoint, category, true);
    },
    functionTotalsBefore() {
      const before = app.stacksBefore();
      return before && totalsBefore(app.lens(), before, eachFunction, eachFunction.length);
    },
    search: () => search(recording, app.state.search),
    unit: () => recording.weights.filter(({ name }) => name === app.state.weight)[0].unit,
    amount(weight) {
      const scale = app.unit() === 'sample' ? recording.sampleScale : 1;
      return amountIn(app.unit(), weight * scale, !!recording.comparison);
    },
  };
  addEventListener('popstate', () => {
    lastGesture = undefined;
    show(location.hash);
  });
  return app;
}
