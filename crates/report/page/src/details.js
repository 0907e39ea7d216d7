// One function: its source with the hot lines, its callers and its callees.

import { h } from './dom.js';
import { beforeAndAfter } from './figures.js';
import { KIND_NAMES, percent } from './text.js';
import { heaviestFirst, surroundings } from './totals.js';
import { button, functionLink, functionName, meter, note, shareList } from './widgets.js';

const NEIGHBOURS = 8;
/** As many as src/source.rs keeps around a sampled line. */
const CONTEXT = 4;

/**
 * @param {App} app
 * @param {string} title
 * @param {Map<number, number>} weights
 * @param {number} total
 * @param {Map<number, number> | undefined} before In a comparison, the first recording's part.
 */
function neighbours(app, title, weights, total, before) {
  const items = heaviestFirst(weights).map(([id, weight]) => {
    const bar = meter(weight / total, `var(--${app.recording.funcs[id].kind}-strong)`);
    return { weight, bar, name: functionLink(app, id), id };
  });
  /** @param {typeof items} some */
  function list(some) {
    if (!before) return shareList(app, some, total);
    const rows = some.map(({ id, weight, name }) =>
      h(
        'li',
        {},
        h('span', { class: 'number' }, beforeAndAfter(app, before.get(id) ?? 0, weight)),
        h('span', { class: 'place' }, name),
      ),
    );
    return h('ol', { class: 'places pairs' }, rows);
  }
  const rest = items.splice(NEIGHBOURS);
  return (
    items.length > 0 &&
    h(
      'div',
      { class: title.toLowerCase() },
      h('h3', {}, title),
      list(items),
      rest.length > 0 && h('details', {}, h('summary', {}, `${rest.length} more`), list(rest)),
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
  const [hottest] = heaviestFirst(weights)[0];
  const rows = numbers
    .sort((a, b) => a - b)
    .map((line, index) => {
      const weight = weights.get(line);
      const isApart = index > 0 && numbers[index - 1] !== line - 1;
      return h(
        'tr',
        {
          class: isApart && 'apart',
          id: line === hottest && 'hottest',
          style: weight && `--heat:${8 + (32 * weight) / total}%`,
        },
        h('td', { class: 'number' }, weight ? h('b', {}, percent(weight, total)) : ''),
        h('td', { class: 'number dim' }, weight ? app.amount(weight) : ''),
        h('td', { class: 'number dim' }, String(line)),
        h('td', { class: 'code' }, file.lines?.[line]),
      );
    });
  const command = app.recording.sourceCommand;
  return [
    h('h3', {}, 'Lines'),
    h(
      'div',
      { class: 'source', tabindex: 0, 'data-key': 'source' },
      h('table', {}, h('tbody', {}, rows)),
    ),
    file.note && note(file.note),
    command && note('This page holds no source text. To add it: ', h('code', {}, command)),
  ];
}

/** Scrolls the source, and not the page, until the hottest line is in its middle. */
export function showHottestLine() {
  const line = document.getElementById('hottest');
  const source = line?.closest('.source');
  if (line && source)
    source.scrollTop = line.offsetTop - (source.clientHeight - line.offsetHeight) / 2;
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
  const { callers, callees, lines, compiled } = surroundings(
    recording,
    app.lens(),
    app.stacks(),
    id,
  );
  const file = func.file === null ? null : recording.files[func.file];
  const facts = [
    KIND_NAMES[func.kind],
    func.library !== null && recording.origins[func.library].name,
    file?.path,
  ];
  const [before, stacksBefore] = [app.functionTotalsBefore(), app.stacksBefore()];
  const earlier = stacksBefore && surroundings(recording, app.lens(), stacksBefore, id);
  /** @type {(name: string, which: 'self' | 'total') => Child} */
  function figure(name, which) {
    const weight = totals[which][id];
    if (before)
      return h('span', {}, `${name} `, h('b', {}, beforeAndAfter(app, before[which][id], weight)));
    return h(
      'span',
      {},
      `${name} `,
      h('b', {}, percent(weight, app.whole())),
      ` ${app.amount(weight)}`,
    );
  }
  return h(
    'section',
    { class: 'card', id: 'details' },
    h('h2', {}, functionName(func)),
    note(facts.filter(Boolean).join(' · ')),
    h(
      'div',
      { class: 'bar' },
      figure('Self', 'self'),
      figure('Total', 'total'),
      compiled > 0 && h('span', {}, h('b', {}, percent(compiled, total)), ' as JIT code'),
      button('Find in the flame graph', () =>
        app.update({ tab: 'flame', search: func.name, zoom: [] }),
      ),
    ),
    total === 0 && note('It does not appear in this view and selection.'),
    file && lines.size > 0 && hotLines(app, file, lines, total),
    neighbours(app, 'Callers', callers, total, earlier?.callers),
    neighbours(app, 'Callees', callees, total, earlier?.callees),
  );
}
