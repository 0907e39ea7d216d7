// Small parts that several views use.

import { categoryColour, categoryName } from './categories.js';
import { h } from './dom.js';
import { KIND_NAMES, percent } from './text.js';

/** @param {string} colour */
export function swatch(colour) {
  return h('i', { class: 'swatch', style: `background:${colour}` });
}

/**
 * @param {string} label
 * @param {string} title
 * @param {boolean} checked
 * @param {(checked: boolean) => void} change
 */
export function toggle(label, title, checked, change) {
  const attributes = { type: 'checkbox', checked, 'data-key': label };
  const input = h('input', { ...attributes, change: () => change(!checked) });
  return h('label', { class: 'toggle', title }, input, label);
}

/**
 * @param {string} label
 * @param {() => void} click
 */
export function button(label, click) {
  return h('button', { class: 'button', 'data-key': label, click }, label);
}

/** @param {Func} func */
export function functionName(func) {
  const dot = h('i', { class: `dot ${func.kind}`, title: KIND_NAMES[func.kind] });
  const name = h('span', { class: func.isOwn ? 'name own' : 'name' }, func.name);
  const title = 'A significant change';
  return [dot, name, func.change && h('span', { class: `arrow ${func.change}`, title })];
}

/**
 * A link to the view after some changes. Like any link, it can be copied or opened in a new tab.
 * @param {App} app
 * @param {Partial<State>} changes
 * @param {Record<string, string | boolean>} attributes
 * @param {Child[]} children
 */
export function link(app, changes, attributes, ...children) {
  /** @param {MouseEvent} event */
  function click(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    app.update(changes);
  }
  const href = app.addressAfter(changes);
  return h('a', { class: 'link', href, draggable: 'false', click, ...attributes }, children);
}

/**
 * A name that opens the function's callers, callees and source.
 * @param {App} app
 * @param {number} id
 */
export function functionLink(app, id) {
  const func = app.recording.funcs[id];
  return link(app, { tab: 'functions', func: id }, { title: func.name }, functionName(func));
}

/**
 * A bar as long as a share.
 * @param {number} share
 * @param {string} colour
 */
export function meter(share, colour) {
  return h(
    'span',
    { class: 'meter' },
    h('i', { style: `width:${100 * share}%;background:${colour}` }),
  );
}

/**
 * A bar that is divided by what the time went to.
 * @param {App} app
 * @param {number[]} weights By category.
 * @param {number} whole What would fill it.
 */
export function categoryMeter(app, weights, whole) {
  const parts = weights.map((weight, category) => {
    if (weight === 0) return null;
    const style = `width:${(100 * weight) / whole}%;background:${categoryColour(category)}`;
    return h('i', { style, title: categoryName(app.recording, category) });
  });
  return h('span', { class: 'meter' }, parts);
}

/**
 * A list whose items each have a share, a bar, an amount and a name.
 * @param {App} app
 * @param {{ weight: number, bar: Child, name: Child }[]} items
 * @param {number} whole
 */
export function shareList(app, items, whole) {
  const rows = items.map(({ weight, bar, name }) =>
    h(
      'li',
      {},
      h('b', { class: 'number' }, percent(weight, whole)),
      bar,
      h('span', { class: 'number dim' }, app.amount(weight)),
      h('span', { class: 'place' }, name),
    ),
  );
  return h('ol', { class: 'places' }, rows);
}

/**
 * A table of figures. Each column has a class, by which a narrow card drops it.
 * @param {string} id
 * @param {[string, Child, ...unknown[]][]} columns Each one's class and heading.
 * @param {Child} rows
 */
export function figureTable(id, columns, rows) {
  const headings = columns.map(([kind, heading]) =>
    heading instanceof HTMLTableCellElement ? heading : h('th', { class: kind }, heading),
  );
  const head = h('thead', {}, h('tr', {}, headings));
  return h('table', { class: 'figures', id }, head, h('tbody', {}, rows));
}

/**
 * @param {Child} title
 * @param {Child} aside
 * @param {Child[]} children
 */
export function card(title, aside, ...children) {
  const heading = h('header', {}, h('h2', {}, title), h('span', { class: 'aside' }, aside));
  return h('section', { class: 'card' }, heading, children);
}

/** @param {Child[]} children */
export function note(...children) {
  return h('p', { class: 'note' }, children);
}

export function nothingHere() {
  return card('Nothing was recorded in this selection.', null);
}
