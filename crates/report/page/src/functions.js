// The table of functions, beside the chosen one's details.

import { functionDetails } from './details.js';
import { h } from './dom.js';
import { figuresOf } from './figures.js';
import { counted, placeOf } from './text.js';
import { button, figureTable, functionName, note } from './widgets.js';

/** In a narrower window, the style sheet has one column, and the details open under their row. */
const WIDE = matchMedia('(width > 960px)');

/** @param {State['sort']} sort */
const isByWeight = (sort) => sort === 'self' || sort === 'total';

/**
 * The functions that have weight and fit the search, in the chosen order.
 * @param {App} app
 * @param {Figures} figures
 */
function sortedFunctions(app, figures) {
  const { recording, state } = app;
  const { total } = app.functionTotals();
  const matches = app.search()?.funcs;
  const ids = [...total.keys()].filter((id) => total[id] > 0 && (!matches || matches[id]));
  const [by, descending] = [state.sort, isByWeight(state.sort) !== state.reversed];
  const { compare } = new Intl.Collator();
  const keys = recording.funcs.map((func, id) => {
    if (by === 'self' || by === 'total') return figures.size(by, id);
    return by === 'name' ? func.name : placeOf(recording, func);
  });
  return ids.sort((a, b) => {
    const [first, second] = descending ? [keys[b], keys[a]] : [keys[a], keys[b]];
    const order =
      typeof first === 'string' ? compare(first, String(second)) : first - Number(second);
    return order || total[b] - total[a];
  });
}

/**
 * @param {App} app
 * @param {Figures['columns'][number]} column
 * @returns {[string, Child]}
 */
function sortingColumn({ state, update }, [kind, label, sort]) {
  if (!sort) return [kind, label];
  const isCurrent = state.sort === sort;
  const order = isByWeight(sort) === state.reversed ? 'ascending' : 'descending';
  const click = () => update({ sort, reversed: isCurrent && !state.reversed });
  const heading = h('button', { 'data-key': `sort ${sort}`, click }, label);
  return [kind, h('th', { class: kind, 'aria-sort': isCurrent && order }, heading)];
}

/**
 * @param {App} app
 * @param {Figures} figures
 * @param {number[]} shown
 * @param {number | undefined} chosen
 */
function functionRows(app, figures, shown, chosen) {
  const { recording, update } = app;
  const stop = chosen !== undefined && shown.includes(chosen) ? chosen : shown[0];
  return shown.map((id, index) => {
    const func = recording.funcs[id];
    const click = () => update({ func: id === chosen && !WIDE.matches ? null : id });
    /** @param {KeyboardEvent} event */
    function keydown(event) {
      const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (event.key === 'Enter') click();
      else if (step) update({ func: shown[index + step] ?? id }, 'row');
      else return;
      event.preventDefault();
    }
    const focus = { tabindex: id === stop ? 0 : -1, 'data-key': 'function' };
    return h(
      'tr',
      { ...focus, 'aria-selected': String(id === chosen), click, keydown },
      figures.cells(id),
      h('td', { class: 'rest', title: func.name }, functionName(func)),
      h('td', { class: 'where dim', title: placeOf(recording, func) }, placeOf(recording, func)),
    );
  });
}

/** @param {App} app */
export function functionTable(app) {
  const { state, update } = app;
  const figures = figuresOf(app, app.functionTotals(), app.functionTotalsBefore());
  const ids = sortedFunctions(app, figures);
  const cause = app.recording.comparison?.changes.at(0)?.func;
  const chosen =
    state.func ?? (WIDE.matches ? (ids.find((id) => id === cause) ?? ids.at(0)) : undefined);
  const shown = ids.filter((id, index) => index < state.rows || id === chosen);
  const rows = functionRows(app, figures, shown, chosen);
  /** @type {Figures['columns']} */
  const named = [...figures.columns, ['rest', 'Function', 'name'], ['where', 'Where', 'place']];
  const columns = named.map((column) => sortingColumn(app, column));
  const details = chosen !== undefined && functionDetails(app, chosen);
  if (details && !WIDE.matches) {
    rows.splice(
      shown.indexOf(chosen) + 1,
      0,
      h('tr', { class: 'opened' }, h('td', { colspan: columns.length }, details)),
    );
  }
  const more = ids.length - shown.length;
  const table = h(
    'section',
    { class: 'card' },
    figureTable('functions', columns, rows),
    ids.length === 0 &&
      note(
        app.search()
          ? 'No function fits the search. Enter looks in the flame graph.'
          : 'Nothing was recorded in this selection.',
      ),
    more > 0 &&
      button(`Show more of the ${counted(more, 'other function')}`, () =>
        update({ rows: state.rows + 400 }),
      ),
  );
  return h('div', { class: 'columns wide-left' }, table, WIDE.matches && details);
}
