// One function: its source with the hot lines, its callers and its callees.

import { h } from './dom.js';
import { KIND_NAMES, percent } from './text.js';
import { heaviestFirst, surroundings } from './totals.js';
import { button, functionLink, functionName, meter, note } from './widgets.js';

const NEIGHBOURS = 8;
/** As many as src/source.rs keeps around a sampled line. */
const CONTEXT = 4;

/**
 * @param {App} app
 * @param {string} title
 * @param {Map<number, number>} weights
 * @param {number} total
 */
function neighbours(app, title, weights, total) {
  const items = heaviestFirst(weights).map(([id, weight]) =>
    h(
      'li',
      {},
      h('b', { class: 'number' }, percent(weight, total)),
      meter(weight / total, `var(--${app.recording.funcs[id].kind}-strong)`),
      h('span', { class: 'number dim' }, app.amount(weight)),
      h('span', { class: 'place' }, functionLink(app, id)),
    ),
  );
  const rest = items.splice(NEIGHBOURS);
  return (
    items.length > 0 &&
    h(
      'div',
      { class: title.toLowerCase() },
      h('h3', {}, title),
      h('ol', { class: 'places' }, items),
      rest.length > 0 &&
        h(
          'details',
          {},
          h('summary', {}, `${rest.length} more`),
          h('ol', { class: 'places' }, rest),
        ),
    )
  );
}

/**
 * @param {App} app
 * @param {SourceFile} file
 * @param {Map<number, number>} weights By line.
 * @param {number} total
 */
function hotLines(app, file, weights, total) {
  const around = [...weights.keys()].flatMap((line) =>
    Array.from({ length: 2 * CONTEXT + 1 }, (_, i) => line - CONTEXT + i),
  );
  const numbers = [...new Set(around)].filter(
    (line) => weights.has(line) || file.lines?.[line] !== undefined,
  );
  const rows = numbers
    .sort((a, b) => a - b)
    .map((line, index) => {
      const weight = weights.get(line);
      const isApart = index > 0 && numbers[index - 1] !== line - 1;
      return h(
        'tr',
        { class: isApart && 'apart', style: weight && `--heat:${8 + (32 * weight) / total}%` },
        h('td', { class: 'number' }, weight ? h('b', {}, percent(weight, total)) : ''),
        h('td', { class: 'number dim' }, weight ? app.amount(weight) : ''),
        h('td', { class: 'number dim' }, String(line)),
        h('td', { class: 'code' }, file.lines?.[line]),
      );
    });
  const command = app.recording.sourceCommand;
  return [
    h('h3', {}, 'Lines'),
    h('div', { class: 'source', tabindex: 0 }, h('table', {}, h('tbody', {}, rows))),
    file.note && note(file.note),
    command && note('This page holds no source text. To add it: ', h('code', {}, command)),
  ];
}

/**
 * @param {App} app
 * @param {number} id
 */
export function functionDetails(app, id) {
  const { recording } = app;
  const func = recording.funcs[id];
  const totals = app.functionTotals();
  const total = totals.total[id];
  const { callers, callees, lines, compiled } = surroundings(recording, app.stacks(), id);
  const file = func.file === null ? null : recording.files[func.file];
  const facts = [
    KIND_NAMES[func.kind],
    func.library !== null && recording.origins[func.library].name,
    file?.path,
  ];
  /** @type {(name: string, weight: number) => Child} */
  const figure = (name, weight) =>
    h('span', {}, `${name} `, h('b', {}, percent(weight, app.whole())), ` ${app.amount(weight)}`);
  return h(
    'section',
    { class: 'card', id: 'details' },
    h('h2', {}, functionName(func)),
    note(facts.filter(Boolean).join(' · ')),
    h(
      'div',
      { class: 'bar' },
      figure('Self', totals.self[id]),
      figure('Total', total),
      compiled > 0 && h('span', {}, h('b', {}, percent(compiled, total)), ' as JIT code'),
      button('Find in the flame graph', () =>
        app.update({ tab: 'flame', search: func.name, zoom: [] }),
      ),
    ),
    total === 0 && note('It does not appear in this view and selection.'),
    file && lines.size > 0 && hotLines(app, file, lines, total),
    neighbours(app, 'Callers', callers, total),
    neighbours(app, 'Callees', callees, total),
  );
}
