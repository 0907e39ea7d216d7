// Small parts that several views use.

import { CATEGORY_COUNT, categoryColour } from './categories.js';
import { h } from './dom.js';
import { KIND_NAMES } from './text.js';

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
  return [dot, h('span', { class: func.isOwn ? 'name own' : 'name' }, func.name)];
}

/**
 * A name that opens the function's callers, callees and source.
 * @param {App} app
 * @param {number} id
 */
export function functionLink(app, id) {
  const func = app.recording.funcs[id];
  const click = () => app.update({ tab: 'functions', func: id });
  return h('button', { class: 'link', title: func.name, click }, functionName(func));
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
 * A bar as long as a key's total, divided by what the time went to.
 * @param {Totals} totals
 * @param {number} key
 * @param {number} whole
 */
export function categoryMeter(totals, key, whole) {
  const weights = totals.byCategory.subarray(key * CATEGORY_COUNT, (key + 1) * CATEGORY_COUNT);
  const parts = [...weights].map((weight, category) => {
    const style = `width:${(100 * weight) / whole}%;background:${categoryColour(category)}`;
    return weight > 0 && h('i', { style });
  });
  return h('span', { class: 'meter' }, parts);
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
