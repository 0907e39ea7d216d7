// The overview of two recordings: their totals, and the functions that changed.

import { h } from './dom.js';
import { growth } from './figures.js';
import { amountIn } from './text.js';
import { card, figureTable, functionLink, link, note } from './widgets.js';

/** @type {[string, Child][]} */
const COMPARED_COLUMNS = [
  ['change number', 'Change'],
  ['compared number', 'Before'],
  ['compared number', 'After'],
];

/** @param {Compared} compared */
function comparedCells({ unit, amounts: [before, after] }) {
  return [
    h('td', { class: 'change number' }, h('b', {}, growth(before, after))),
    [before, after].map((amount) =>
      h('td', { class: 'compared number' }, amountIn(unit, amount, true)),
    ),
  ];
}

/**
 * @param {App} app
 * @param {number | null} endpoint
 */
function endpointLink(app, endpoint) {
  if (endpoint === null) return null;
  const name = h('span', { class: 'name' }, app.recording.endpoints[endpoint]);
  return link(app, { tab: 'flame', endpoint }, { title: 'Show its flame graph' }, name);
}

/**
 * @param {App} app
 * @param {Comparison} comparison
 */
function changesCard(app, { changes, verdict, meaning }) {
  const rows = changes.map((change) => {
    const { func, endpoint, words, chance, amounts } = change;
    const search = app.recording.funcs[func].name;
    return h(
      'tr',
      { class: amounts[1] > amounts[0] ? 'grown' : 'shrunk' },
      comparedCells(change),
      h(
        'td',
        { class: 'rest' },
        functionLink(app, func),
        h(
          'div',
          { class: 'dim' },
          words,
          endpoint !== null && [' in ', endpointLink(app, endpoint)],
          words && ' · ',
          chance < 0.001 ? 'p < 0.001' : `p = ${chance.toFixed(3)}`,
          ' · ',
          link(app, { tab: 'flame', endpoint, search }, { class: 'link more' }, 'flame graph'),
        ),
      ),
    );
  });
  const table = figureTable('changes', [...COMPARED_COLUMNS, ['rest', 'Function']], rows);
  return card(verdict, null, rows.length > 0 && table, meaning && note(meaning));
}

/**
 * @param {App} app
 * @param {Comparison} comparison
 */
export function comparisonOverview(app, comparison) {
  const { names, totals } = comparison;
  const rows = totals.map((total) =>
    h(
      'tr',
      {},
      comparedCells(total),
      h('td', { class: 'rest' }, endpointLink(app, total.endpoint), ` ${total.words}`),
    ),
  );
  const table = figureTable('totals', [...COMPARED_COLUMNS, ['rest', '']], rows);
  const warnings = app.recording.notes.map((text) => note(text));
  return h(
    'div',
    { class: 'columns tables' },
    card('Totals', names.join(' → '), table, warnings),
    changesCard(app, comparison),
  );
}
