// The table of functions, beside the chosen one's details.

import { functionDetails } from './details.js';
import { h } from './dom.js';
import { counted, percent, placeOf } from './text.js';
import { button, categoryMeter, functionName, note } from './widgets.js';

/**
 * The functions that have weight and fit the search, in the chosen order.
 * @param {App} app
 */
function sortedFunctions(app) {
  const { recording, state } = app;
  const { self, total } = app.functionTotals();
  const matches = app.matches();
  const ids = [...total.keys()].filter((id) => total[id] > 0 && (!matches || matches[id]));
  const { by, descending } = state.sort;
  const { compare } = new Intl.Collator();
  const keys = recording.funcs.map((func, id) => {
    if (by === 'self' || by === 'total') return by === 'self' ? self[id] : total[id];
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
 * @param {State['sort']['by']} by
 * @param {string} label
 * @param {number} columns
 */
function sortingHeader({ state, update }, by, label, columns) {
  const isCurrent = state.sort.by === by;
  const descending = isCurrent ? !state.sort.descending : by === 'self' || by === 'total';
  const order = isCurrent && (state.sort.descending ? 'descending' : 'ascending');
  const click = () => update({ sort: { by, descending } });
  return h(
    'th',
    { 'aria-sort': order, colspan: columns },
    h('button', { 'data-key': `sort ${by}`, click }, label),
  );
}

/** @param {App} app */
export function functionTable(app) {
  const { recording, state, update } = app;
  const [totals, whole, ids] = [app.functionTotals(), app.whole(), sortedFunctions(app)];
  const chosen = state.func ?? ids.at(0);
  const shown = ids.slice(0, state.rowLimit);
  const stop = chosen !== undefined && shown.includes(chosen) ? chosen : shown[0];
  const rows = shown.map((id, index) => {
    const func = recording.funcs[id];
    /** @param {KeyboardEvent} event */
    function keydown(event) {
      const step = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key];
      if (step === undefined) return;
      event.preventDefault();
      update({ func: shown[index + step] ?? id });
      document.activeElement?.scrollIntoView({ block: 'nearest' });
    }
    const focus = { tabindex: id === stop ? 0 : -1, 'data-key': 'function' };
    return h(
      'tr',
      {
        ...focus,
        'aria-selected': String(id === chosen),
        click: () => update({ func: id }),
        keydown,
      },
      h('td', { class: 'number' }, h('b', {}, percent(totals.self[id], whole))),
      h('td', { class: 'number dim' }, app.amount(totals.self[id])),
      h('td', { class: 'number' }, h('b', {}, percent(totals.total[id], whole))),
      h('td', { title: app.amount(totals.total[id]) }, categoryMeter(totals, id, whole)),
      h('td', { title: func.name }, functionName(func)),
      h('td', { class: 'dim', title: placeOf(recording, func) }, placeOf(recording, func)),
    );
  });
  const headers = [
    sortingHeader(app, 'self', 'Self', 2),
    sortingHeader(app, 'total', 'Total', 2),
    sortingHeader(app, 'name', 'Function', 1),
    sortingHeader(app, 'place', 'Where', 1),
  ];
  const columns = ['share', 'amount', 'share', 'length', 'rest', 'where'].map((name) =>
    h('col', { class: name }),
  );
  const more = ids.length - shown.length;
  const table = h(
    'section',
    { class: 'card' },
    h(
      'table',
      { class: 'figures', id: 'functions' },
      h('colgroup', {}, columns),
      h('thead', {}, h('tr', {}, headers)),
      h('tbody', {}, rows),
    ),
    ids.length === 0 &&
      note(
        app.matches() ? 'No function fits the search.' : 'Nothing was recorded in this selection.',
      ),
    more > 0 &&
      button(`Show more of the ${counted(more, 'other function')}`, () =>
        update({ rowLimit: state.rowLimit + 400 }),
      ),
  );
  return h(
    'div',
    { class: 'columns wide-left' },
    table,
    chosen !== undefined && functionDetails(app, chosen),
  );
}
