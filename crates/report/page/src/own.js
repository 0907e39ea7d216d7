// The program's own methods, by all the time that is spent in them and in what they call.

import { CATEGORY, isQueued } from './categories.js';
import { h } from './dom.js';
import { nearestFitting } from './lens.js';
import { lineOf } from './text.js';
import { addTo, categoriesOf, heaviestFirst, totalsBy, weightOf } from './totals.js';
import { card, categoryMeter, functionLink, shareList } from './widgets.js';

const OWN_METHODS = 6;
/** A wrapper hands this much of its time to one callee. */
const WRAPPER_PASSES = 0.95;

/**
 * For each function, the method that it is a block of, or else itself. A block at a file's top
 * level, such as an example or a route, has no method and stands by itself.
 * @param {Data} data
 */
function methodsOfBlocks({ funcs }) {
  const ids = new Map(
    funcs.flatMap(({ isOwn, name, file }, id) => (isOwn ? [[`${file} ${name}`, id]] : [])),
  );
  return funcs.map(({ isOwn, name, file }, id) => {
    const method =
      isOwn && name.match(/^(?:block|block \(\d+ levels\)|rescue|ensure) in ([^<].*)/)?.[1];
    return method ? (ids.get(`${file} ${method}`) ?? id) : id;
  });
}

/**
 * The stacks with only the program's own methods.
 * @param {App} app
 * @returns {Lens}
 */
function ownLens(app) {
  const lens = app.lens();
  const shown = nearestFitting(
    lens,
    app.recording.funcs.map((func) => !!func.isOwn),
  );
  for (let node = 0; node < shown.length; node++) shown[node] = shown[lens.shown[node]];
  const methods = methodsOfBlocks(app.recording);
  const func = lens.func.map((id) => methods[id]);
  return { ...lens, shown, func, parent: lens.parent.map((node) => shown[node]) };
}

/**
 * For each function: its weight at each of its frames, in each callee, and with no caller.
 * @param {Lens} lens
 * @param {Stack[]} stacks
 */
function callWeights({ shown, parent, frame, func }, stacks) {
  const below = new Float64Array(shown.length);
  for (const { node, weight } of stacks) below[shown[node]] += weight;
  /** @type {{ frames: Map<number, number>, callees: Map<number, number>, outermost: number }[]} */
  const calls = [];
  /** @param {number} node */
  function callsOf(node) {
    calls[func[node]] ??= { frames: new Map(), callees: new Map(), outermost: 0 };
    return calls[func[node]];
  }
  for (let node = shown.length - 1; node > 0; node--) {
    if (below[node] === 0) continue;
    const [weight, caller] = [below[node], parent[node]];
    below[caller] += weight;
    // A block's line says more than that of the `each` that calls it.
    addTo(callsOf(node).frames, frame[node], weight);
    if (caller !== 0 && func[caller] === func[node])
      addTo(callsOf(caller).frames, frame[caller], -weight);
    if (caller === 0) callsOf(node).outermost += weight;
    else if (func[caller] !== func[node]) addTo(callsOf(caller).callees, func[node], weight);
  }
  return calls;
}

/** @param {App} app */
export function ownCard(app) {
  const { recording } = app;
  const { funcs, frames } = recording;
  if (!funcs.some((func) => func.isOwn)) return null;
  const stacks = app
    .stacks()
    .filter(
      ({ category }) =>
        category === app.state.category || !(isQueued(category) || category === CATEGORY.idle),
    );
  const lens = ownLens(app);
  const totals = totalsBy(
    lens,
    stacks,
    Int32Array.from(funcs, (func, id) => (func.isOwn ? id : -1)),
    funcs.length,
  );
  const calls = callWeights(lens, stacks);
  const whole = weightOf(stacks);

  /**
   * What a framework calls, such as an action, stays even so: it is the name that people look for.
   * @param {number} id
   */
  function isWrapper(id) {
    const { name } = funcs[id];
    if (recording.endpoints.includes(name)) return false;
    // The program's own Rack middleware hands its time to many actions, and explains none of it.
    if (name.endsWith('#call') && totals.self[id] < totals.total[id] * (1 - WRAPPER_PASSES))
      return true;
    const [callee, passed] = heaviestFirst(calls[id].callees).at(0) ?? [id, 0];
    if (Math.min(passed, totals.total[callee]) < totals.total[id] * WRAPPER_PASSES) return false;
    const isEntry = calls[id].outermost > totals.total[id] / 2 && !name.startsWith('<');
    return !isEntry;
  }
  const heavy = [...funcs.keys()].filter((id) => totals.total[id] > whole / 200 && !isWrapper(id));
  /** @type {(a: number, b: number) => number} */
  const byTotal = (a, b) => totals.total[b] - totals.total[a] || totals.self[a] - totals.self[b];
  // However many callers there are, the methods where the time ends up have their rows.
  const spenders = heavy
    .toSorted((a, b) => totals.self[b] - totals.self[a])
    .slice(0, OWN_METHODS / 2);
  const items = [...new Set([...spenders, ...heavy.sort(byTotal)])]
    .slice(0, OWN_METHODS)
    .sort(byTotal)
    .map((id) => {
      const [frame] = heaviestFirst(calls[id].frames)[0];
      const line = h(
        'span',
        { class: 'line dim', title: 'Its heaviest line' },
        lineOf(recording, frames[frame]),
      );
      const bar = categoryMeter(app, categoriesOf(totals, id), whole);
      return { weight: totals.total[id], bar, name: [functionLink(app, id), ' ', line] };
    });
  const remark =
    app.state.weight === 'wall'
      ? 'running or blocked, with all that it calls'
      : 'with all that it calls';
  return items.length > 0 && card('Your code', remark, shareList(app, items, whole));
}
