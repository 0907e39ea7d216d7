// What the flame graph says about a box: its name, its colour and its tooltip.

import { pathTo, stepCategory, stepName } from './boxes.js';
import { CATEGORY, CATEGORY_KEYS } from './categories.js';
import { h } from './dom.js';
import { amountOfStacks, weightBefore } from './figures.js';
import { describeHolders, holdersDuring } from './holders.js';
import { remembered } from './remembered.js';
import { KIND_NAMES, percent, placeOf } from './text.js';
import { sum } from './totals.js';

/** @typedef {import('./boxes.js').BoxTree} Tree */

const holdersOfBox = remembered((/** @type {App} */ app, /** @type {Box} */ box) =>
  holdersDuring(app, box.paths),
);

/**
 * @param {Data} data
 * @param {Search} search
 * @param {number} step
 */
export function findsStep(data, search, step) {
  return step >= 0 ? search.funcs[step] : search.finds(stepName(data, step));
}

/**
 * @param {Data} data
 * @param {Box} box
 */
export function boxName(data, box) {
  return box.parent ? stepName(data, box.step) : 'all';
}

/**
 * @param {Data} data
 * @param {Box[]} chain
 */
export function chainName({ funcs, origins }, chain) {
  /** @param {'package' | 'library'} field */
  const namesOf = (field) =>
    [...new Set(chain.map((box) => funcs[box.step][field]))]
      .flatMap((id) => (id === null ? [] : origins[id].name))
      .join(', ');
  const names = namesOf('package') || namesOf('library');
  return `⋯ ${chain.length} frames${names && ` of ${names}`}`;
}

/**
 * In a comparison, only a significant change has a colour, and paler what it calls.
 * @param {App} app
 * @param {Box} box
 */
function changeClasses(app, box) {
  const { funcs } = app.recording;
  if (funcs[box.step].change) return `${funcs[box.step].change} own`;
  const callers = app.state.inverted ? [] : pathTo(box);
  const cause = callers.map(({ step }) => funcs[step].change).findLast(Boolean);
  if (!cause) return 'unchanged';
  const hasGrown = weightBefore(app, box.paths) < box.weight / 2;
  return hasGrown === (cause === 'grown') ? cause : 'unchanged';
}

/**
 * @param {App} app
 * @param {Placed} placed
 */
export function boxClasses(app, { box, chain }) {
  const search = app.search();
  const isFound =
    search &&
    box.parent &&
    (chain ?? [box]).some(({ step }) => findsStep(app.recording, search, step));
  const found = isFound ? ' found' : '';
  if (chain) return `chain${found}`;
  if (!box.parent) return 'root';
  if (box.step < 0) return `state state-${CATEGORY_KEYS[stepCategory(box.step)]}${found}`;
  if (app.recording.comparison) return changeClasses(app, box) + found;
  const { kind, isOwn } = app.recording.funcs[box.step];
  const marks = [
    isOwn && 'own',
    box.recovered && 'recovered',
    box.compiled > box.weight / 2 && 'compiled',
  ];
  return [kind, `shade-${box.step % 3}`, ...marks].filter(Boolean).join(' ') + found;
}

/**
 * @param {App} app
 * @param {Tree} tree
 * @param {Placed} placed
 */
export function describeBox(app, tree, { box, chain }) {
  const { recording } = app;
  const share = amountOfStacks(app, box.paths, tree.root.weight);
  if (chain) {
    const hint = 'Each hands nearly all of its weight to the next. Click to show them.';
    return [
      h('b', {}, chainName(recording, chain)),
      h('div', {}, share),
      h('div', { class: 'dim' }, hint),
    ];
  }
  const func = box.parent && box.step >= 0 ? recording.funcs[box.step] : null;
  const own =
    box.weight - sum(tree.children(box).map((child) => (child.step < 0 ? 0 : child.weight)));
  const facts = func && [
    KIND_NAMES[func.kind],
    func.kind !== 'cfunc' && placeOf(recording, func),
    box.recovered && `recovered: ${box.recovered}`,
    box.compiled > 0 && `${percent(box.compiled, box.weight)} as JIT code`,
  ];
  return [
    h('b', { class: 'name' }, boxName(recording, box)),
    h(
      'div',
      {},
      share,
      func &&
        !app.state.inverted &&
        !recording.comparison &&
        ` · self ${app.amount(Math.max(own, 0))}`,
    ),
    facts && h('div', { class: 'dim' }, facts.filter(Boolean).join(' · ')),
    box.step < 0 &&
      stepCategory(box.step) === CATEGORY.gvl &&
      describeHolders(app, holdersOfBox(app, box)),
  ];
}

/** @param {Data} data */
function keyEntries({ funcs, frames, emptyFrame, comparison }) {
  if (comparison) {
    return [
      ['grown own', 'Grew'],
      ['shrunk own', 'Shrank'],
      ['unchanged', 'No significant change of its own'],
    ];
  }
  const kinds = new Set(frames.slice(0, emptyFrame).map((frame) => funcs[frame.func].kind));
  const own = funcs.find((func) => func.isOwn && func.kind !== 'native');
  return [
    own && funcs.some((func) => func.isFramework) && [`${own.kind} own`, 'Your code'],
    ...Object.entries(KIND_NAMES).filter(([kind]) => kinds.has(/** @type {Kind} */ (kind))),
    frames.some((frame) => frame.recovered) && [
      `${kinds.has('dotnet') ? 'dotnet' : 'native'} recovered`,
      'Recovered',
    ],
    frames.some((frame) => frame.compiled) && ['ruby compiled', 'Ran as JIT code'],
  ];
}

/** @param {Data} data */
export function flameKey(data) {
  const items = keyEntries(data).map(
    (entry) => entry && h('span', {}, h('i', { class: entry[0] }), entry[1]),
  );
  return h('span', { class: 'key' }, items);
}
