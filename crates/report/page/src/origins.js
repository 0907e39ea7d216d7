// Totals by gem or assembly, and by native library.

import { h } from './dom.js';
import { figuresOf } from './figures.js';
import { lensOf } from './lens.js';
import { remembered } from './remembered.js';
import { totalsBy } from './totals.js';
import { card, figureTable, note } from './widgets.js';

/** A folded gem keeps its row, so that it can be unfolded. */
const unfoldedLens = remembered(lensOf);

/**
 * A box that says whether an origin is folded. It makes an exception to the Fold switch, and
 * leaves that as it is.
 * @param {App} app
 * @param {'package' | 'library'} field
 * @param {number} id
 */
function foldBox(app, field, id) {
  const { recording, state, update } = app;
  const folded = app.folded().filter((_, func) => recording.funcs[func][field] === id);
  const checked = folded.every(Boolean);
  /** @type {(ids: number[], isIn: boolean) => number[]} */
  const changed = (ids, isIn) => [...ids.filter((other) => other !== id), ...(isIn ? [id] : [])];
  const change = () =>
    update({
      folded: changed(state.folded, !checked),
      unfolded: changed(state.unfolded, checked && state.folding),
    });
  const label = `Fold ${recording.origins[id].name}`;
  const attributes = { type: 'checkbox', checked, 'aria-label': label };
  const box = h('input', { ...attributes, 'data-key': `${field} ${id}`, change });
  box.indeterminate = !checked && folded.includes(true);
  return box;
}

/**
 * @param {App} app
 * @param {'package' | 'library'} field
 * @param {string} what
 * @param {string} remark
 */
function originTable(app, field, what, remark) {
  const { funcs, origins } = app.recording;
  const ids = [...new Set(funcs.map((func) => func[field]))].filter((id) => id !== null);
  if (ids.length === 0) return null;
  // A library's own time ends where it calls back into the runtime's code.
  const other = origins.length;
  const keys = Int32Array.from(funcs, (func) => func[field] ?? (field === 'library' ? other : -1));
  const lens = unfoldedLens(app.recording, app.state.view, app.state.recovered, null);
  const totals = totalsBy(lens, app.stacks(), keys, other + 1);
  const before = app.stacksBefore();
  const figures = figuresOf(app, totals, before && totalsBy(lens, before, keys, other + 1));
  const search = app.search();
  const rows = ids
    .filter((id) => totals.total[id] > 0 && (!search || search.finds(origins[id].name)))
    .sort(
      (a, b) =>
        figures.size('self', b) - figures.size('self', a) || totals.total[b] - totals.total[a],
    )
    .map((id) =>
      h(
        'tr',
        {},
        figures.cells(id),
        h(
          'td',
          { class: origins[id].kind === 'app' ? 'rest name own' : 'rest name' },
          origins[id].name,
        ),
        h('td', { class: 'box' }, foldBox(app, field, id)),
      ),
    );
  /** @type {Figures['columns']} */
  const columns = [...figures.columns, ['rest', 'Name'], ['box', 'Fold']];
  const none = search
    ? 'No name here fits the search.'
    : 'This view and selection have no such frames.';
  return card(
    `By ${what}`,
    remark,
    rows.length > 0 ? figureTable(field, columns, rows) : note(none),
  );
}

/** @param {App} app */
export function originTables(app) {
  const what = app.recording.language === '.NET' ? 'assembly' : 'gem';
  const tables = [
    originTable(app, 'package', what, 'self includes the native code that it calls'),
    originTable(app, 'library', 'native library', ''),
  ].filter(Boolean);
  if (tables.length === 0)
    return card('These stacks do not say which files their frames are from.', null);
  return h('div', { class: 'columns tables' }, tables);
}
