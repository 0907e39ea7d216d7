// Totals by gem or assembly, and by native library.

import { h } from './dom.js';
import { percent } from './text.js';
import { totalsBy } from './totals.js';
import { card, categoryMeter, note } from './widgets.js';

/**
 * A box that says whether folding hides an origin.
 * @param {App} app
 * @param {'package' | 'library'} field
 * @param {number} id
 */
function foldBox({ recording, state, update }, field, id) {
  const isIts = recording.funcs.map((func) => func[field] === id);
  const checked = state.folding && isIts.every((its, func) => !its || state.folded[func]);
  const change = () => {
    const folded = isIts.map((its, func) => (its ? !checked : state.folding && state.folded[func]));
    const folding = folded.includes(true);
    update({
      folding,
      folded: folding ? folded : recording.funcs.map((func) => func.isFolded),
      zoom: [],
    });
  };
  const label = `Fold ${recording.origins[id].name}`;
  return h('input', {
    type: 'checkbox',
    checked,
    'aria-label': label,
    'data-key': `${field} ${id}`,
    change,
  });
}

/**
 * @param {App} app
 * @param {'package' | 'library'} field
 * @param {string} what
 * @param {string} remark
 */
function originTable(app, field, what, remark) {
  const { frames, funcs, origins } = app.recording;
  const ids = [...new Set(funcs.map((func) => func[field]))].filter((id) => id !== null);
  if (ids.length === 0) return null;
  // A library's own time ends where it calls back into the runtime's code.
  const other = origins.length;
  const keys = Int32Array.from(
    frames,
    ({ func }) => funcs[func][field] ?? (field === 'library' ? other : -1),
  );
  const [totals, whole] = [totalsBy(app.unfoldedStacks(), keys, other + 1), app.whole()];
  const rows = ids
    .filter((id) => totals.total[id] > 0)
    .sort((a, b) => totals.self[b] - totals.self[a] || totals.total[b] - totals.total[a])
    .map((id) =>
      h(
        'tr',
        {},
        h('td', { class: 'number' }, h('b', {}, percent(totals.self[id], whole))),
        h('td', { class: 'number dim' }, app.amount(totals.self[id])),
        h('td', { class: 'number' }, h('b', {}, percent(totals.total[id], whole))),
        h('td', { title: app.amount(totals.total[id]) }, categoryMeter(totals, id, whole)),
        h('td', { class: origins[id].kind === 'app' ? 'name own' : 'name' }, origins[id].name),
        h('td', {}, foldBox(app, field, id)),
      ),
    );
  const columns = ['share', 'amount', 'share', 'length', 'rest', 'share'].map((name) =>
    h('col', { class: name }),
  );
  const headers = [
    h('th', { colspan: 2 }, 'Self'),
    h('th', { colspan: 2 }, 'Total'),
    h('th', {}, 'Name'),
    h('th', {}, 'Fold'),
  ];
  const table = h(
    'table',
    { class: 'figures', id: field },
    h('colgroup', {}, columns),
    h('thead', {}, h('tr', {}, headers)),
    h('tbody', {}, rows),
  );
  return card(
    `By ${what}`,
    remark,
    rows.length > 0 ? table : note('This view and selection have no such frames.'),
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
    return note('These stacks do not say which files their frames are from.');
  return h('div', { class: 'columns' }, tables);
}
