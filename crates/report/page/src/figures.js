// How amounts are shown: as shares of the whole, or in a comparison as before and after.

import { h } from './dom.js';
import { percent } from './text.js';
import { categoriesOf, sum, weightOf } from './totals.js';
import { categoryMeter } from './widgets.js';

/**
 * As the comparison's text has it.
 * @param {number} before
 * @param {number} after
 */
export function growth(before, after) {
  if (before === after) return '+0%';
  if (before === 0 || after === 0) return before === 0 ? 'new' : 'gone';
  if (after >= 10 * before) return `×${Math.round(after / before)}`;
  const percents = Math.max(Math.round(100 * (after / before - 1)), -99);
  return `${after > before ? '+' : '-'}${Math.abs(percents)}%`;
}

/**
 * @param {App} app
 * @param {number} before
 * @param {number} both
 */
export function beforeAndAfter(app, before, both) {
  const after = both - before;
  return `${app.amount(before)} → ${app.amount(after)} (${growth(before, after)})`;
}

/**
 * How much of these stacks is of the first of two recordings.
 * @param {App} app
 * @param {{ group: number }[]} stacks
 */
export function weightBefore(app, stacks) {
  const { byGroup } = app.sumsBefore();
  return sum(stacks.map(({ group }) => byGroup[group]));
}

/**
 * @param {App} app
 * @param {{ group: number, weight: number }[]} stacks
 * @param {number} whole
 */
export function amountOfStacks(app, stacks, whole) {
  const weight = weightOf(stacks);
  if (app.recording.comparison) return beforeAndAfter(app, weightBefore(app, stacks), weight);
  return `${percent(weight, whole)} (${app.amount(weight)})`;
}

/**
 * The first columns of a table of functions or gems.
 * @param {App} app
 * @param {Totals} totals
 * @param {Totals | null} before In a comparison, the part of them that is of the first recording.
 * @returns {Figures}
 */
export function figuresOf(app, totals, before) {
  return before ? comparedFigures(app, totals, before) : shareFigures(app, totals);
}

/**
 * @param {App} app
 * @param {Totals} totals
 * @returns {Figures}
 */
function shareFigures(app, totals) {
  const whole = app.whole();
  return {
    columns: [
      ['share number', 'Self', 'self'],
      ['amount', ''],
      ['share number', 'Total', 'total'],
      ['length', ''],
    ],
    size: (sort, key) => totals[sort][key],
    cells: (key) => [
      h('td', { class: 'share number' }, h('b', {}, percent(totals.self[key], whole))),
      h('td', { class: 'amount number dim' }, app.amount(totals.self[key])),
      h('td', { class: 'share number' }, h('b', {}, percent(totals.total[key], whole))),
      h(
        'td',
        { class: 'length', title: app.amount(totals.total[key]) },
        categoryMeter(app, categoriesOf(totals, key), whole),
      ),
    ],
  };
}

/**
 * @param {App} app
 * @param {Totals} both
 * @param {Totals} before
 * @returns {Figures}
 */
function comparedFigures(app, both, before) {
  /** @type {(sort: 'self' | 'total', key: number) => number} */
  const added = (sort, key) => both[sort][key] - 2 * before[sort][key];
  /** @param {number} weight */
  const signed = (weight) =>
    weight === 0 ? '' : `${weight > 0 ? '+' : '-'}${app.amount(Math.abs(weight))}`;
  return {
    columns: [
      ['amount number', 'Before'],
      ['amount number', 'After'],
      ['change number', 'Total', 'total'],
      ['change number', 'Self', 'self'],
    ],
    size: (sort, key) => Math.abs(added(sort, key)),
    cells(key) {
      const [first, second] = [before.total[key], both.total[key] - before.total[key]];
      return [
        h('td', { class: 'amount number dim' }, app.amount(first)),
        h('td', { class: 'amount number dim' }, app.amount(second)),
        h(
          'td',
          { class: 'change number', title: growth(first, second) },
          h('b', {}, signed(added('total', key))),
        ),
        h('td', { class: 'change number' }, signed(added('self', key))),
      ];
    },
  };
}
