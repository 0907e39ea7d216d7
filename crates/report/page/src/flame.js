// The flame graph, with its root at the top.

import { remembered } from './app.js';
import { BoxTree, pathTo } from './boxes.js';
import { CATEGORY_KEYS, categoryName } from './categories.js';
import { byId, h, hideTooltip, showTooltip } from './dom.js';
import { KIND_NAMES, percent, placeOf } from './text.js';
import { sum } from './totals.js';
import { button, functionLink, note, toggle } from './widgets.js';

const ROW_HEIGHT = 19;
const NARROWEST_PIXELS = 2;
const LABEL_PIXELS = 24;
const CRUMBS = 3;

/** @type {(data: Data, stacks: Stack[], inverted: boolean) => BoxTree} */
const treeOf = remembered((data, stacks, inverted) => new BoxTree(data, stacks, inverted));

/**
 * @param {Data} data
 * @param {Box} box
 */
function boxName(data, box) {
  if (!box.parent) return 'all';
  return box.step < 0 ? categoryName(data, ~box.step) : data.funcs[box.step].name;
}

/**
 * @param {Data} data
 * @param {Box[]} chain
 */
function chainName({ funcs, origins }, chain) {
  /** @param {'package' | 'library'} field */
  const namesOf = (field) =>
    [...new Set(chain.map((box) => funcs[box.step][field]))]
      .flatMap((id) => (id === null ? [] : origins[id].name))
      .join(', ');
  const names = namesOf('package') || namesOf('library');
  return `⋯ ${chain.length} frames${names && ` of ${names}`}`;
}

/**
 * @param {App} app
 * @param {Placed} placed
 */
function boxClasses(app, { box, chain }) {
  const matches = app.matches();
  const isFound = matches && box.parent && (chain ?? [box]).some(({ step }) => matches[step]);
  const found = isFound ? ' found' : '';
  if (chain) return `chain${found}`;
  if (!box.parent) return 'root';
  if (box.step < 0) return `state state-${CATEGORY_KEYS[~box.step]}`;
  const { kind, isOwn } = app.recording.funcs[box.step];
  const marks = [
    isOwn && 'own',
    box.recovered && 'recovered',
    box.compiled > box.weight / 2 && 'compiled',
  ];
  return [kind, `shade-${box.step % 3}`, ...marks].filter(Boolean).join(' ') + found;
}

/**
 * @param {App} app
 * @param {BoxTree} tree
 * @param {Placed} placed
 */
function describeBox(app, tree, { box, chain }) {
  const { recording } = app;
  const share = `${app.amount(box.weight)} · ${percent(box.weight, tree.root.weight)}`;
  if (chain) {
    const hint = 'Each hands nearly all of its weight to the next. Click to show them.';
    return [
      h('b', {}, chainName(recording, chain)),
      h('div', {}, share),
      h('div', { class: 'dim' }, hint),
    ];
  }
  const func = box.parent && box.step >= 0 ? recording.funcs[box.step] : null;
  const own =
    box.weight - sum(tree.children(box).map((child) => (child.step < 0 ? 0 : child.weight)));
  const facts = func && [
    KIND_NAMES[func.kind],
    func.kind !== 'cfunc' && placeOf(recording, func),
    box.recovered && `recovered: ${box.recovered}`,
    box.compiled > 0 && `${percent(box.compiled, box.weight)} as JIT code`,
  ];
  return [
    h('b', { class: 'name' }, boxName(recording, box)),
    h('div', {}, share, func && !app.state.inverted && ` · self ${app.amount(Math.max(own, 0))}`),
    facts && h('div', { class: 'dim' }, facts.filter(Boolean).join(' · ')),
  ];
}

/**
 * The box that an arrow key leads to.
 * @param {Placed[]} all
 * @param {number} index
 * @param {string} key
 */
function neighbour(all, index, key) {
  const { row, left } = all[index];
  /** @param {number} wanted */
  const over = (wanted) =>
    all.findIndex(
      (other) =>
        other.row === wanted && other.left <= left + 1e-9 && left + 1e-9 < other.left + other.width,
    );
  /** @param {number} other */
  const beside = (other) => (all[other]?.row === row ? other : -1);
  if (key === 'ArrowUp') return over(row - 1);
  if (key === 'ArrowDown') return over(row + 1);
  return beside(key === 'ArrowLeft' ? index - 1 : index + 1);
}

/**
 * @param {App} app
 * @param {Box} box
 */
function zoomTo(app, box) {
  app.update({ zoom: pathTo(box).map(({ step }) => step) });
}

/**
 * @param {App} app
 * @param {BoxTree} tree
 * @param {Box} top
 */
function graph(app, tree, top) {
  const pixels = Math.max(byId('view').clientWidth, 300);
  const all = tree.layout(top, NARROWEST_PIXELS / pixels, app.state.shortened);
  /** @type {Element[]} */
  const elements = all.map((placed, index) => {
    const { box, chain, row, left, width } = placed;
    const style = `left:${100 * left}%;width:${100 * width}%;top:${row * ROW_HEIGHT}px`;
    const label = chain ? chainName(app.recording, chain) : boxName(app.recording, box);
    const focus = index === 0 ? { tabindex: 0, 'data-key': 'flame graph' } : { tabindex: -1 };
    const attributes = {
      class: boxClasses(app, placed),
      style,
      role: 'treeitem',
      'aria-level': row + 1,
    };
    return h('div', { ...attributes, ...focus }, width * pixels >= LABEL_PIXELS && label);
  });
  /** @param {Event} event */
  const indexOf = (event) => elements.indexOf(/** @type {Element} */ (event.target));

  /** @param {number} index */
  function activate(index) {
    const { box, chain } = all[index];
    // The focus then stays in the graph when that is drawn again.
    /** @type {HTMLElement} */ (elements[0]).focus({ preventScroll: true });
    if (chain) tree.opened.add(box);
    zoomTo(app, chain ? top : index === 0 ? (box.parent ?? box) : box);
  }

  const listeners = {
    /** @param {MouseEvent} event */
    click: (event) => indexOf(event) >= 0 && activate(indexOf(event)),
    /** @param {MouseEvent} event */
    mousemove(event) {
      const placed = all[indexOf(event)];
      if (placed) showTooltip(event.clientX, event.clientY, describeBox(app, tree, placed));
      else hideTooltip();
    },
    mouseleave: hideTooltip,
    focusout: hideTooltip,
    /** @param {KeyboardEvent} event */
    keydown(event) {
      const index = indexOf(event);
      if (event.key === 'Enter' || event.key === ' ') activate(index);
      else if (event.key === 'Backspace') activate(0);
      else if (event.key.startsWith('Arrow')) {
        const next = neighbour(all, index, event.key);
        const element = elements[next];
        if (element instanceof HTMLElement) {
          element.focus();
          const { left, top } = element.getBoundingClientRect();
          showTooltip(left, top, describeBox(app, tree, all[next]));
        }
      } else return;
      event.preventDefault();
    },
  };
  const style = `height:${((all.at(-1)?.row ?? 0) + 1) * ROW_HEIGHT}px`;
  const attributes = { class: app.matches() ? 'flame searched' : 'flame', style, role: 'tree' };
  return h('div', { ...attributes, 'aria-label': 'Flame graph', ...listeners }, elements);
}

/** @param {App} app */
function foundShare(app) {
  const matches = app.matches();
  if (!matches) return null;
  const isFound = app.recording.frames.map((frame) => matches[frame.func]);
  const found = app.stacks().filter(({ frames }) => frames.some((frame) => isFound[frame]));
  const weight = sum(found.map((stack) => stack.weight));
  const text =
    weight > 0 ? `Found in ${percent(weight, app.whole())} (${app.amount(weight)})` : 'Not found';
  return h('span', { class: 'found-share', role: 'status' }, text);
}

/** @param {Data} data */
function key({ funcs, frames, emptyFrame }) {
  const kinds = new Set(frames.slice(0, emptyFrame).map((frame) => funcs[frame.func].kind));
  const own = funcs.find((func) => func.isOwn && func.kind !== 'native');
  const entries = [
    own && funcs.some((func) => func.isFramework) && [`${own.kind} own`, 'Your code'],
    ...Object.entries(KIND_NAMES).filter(([kind]) => kinds.has(/** @type {Kind} */ (kind))),
    frames.some((frame) => frame.recovered) && [
      `${kinds.has('dotnet') ? 'dotnet' : 'native'} recovered`,
      'Recovered',
    ],
    frames.some((frame) => frame.compiled) && ['ruby compiled', 'Ran as JIT code'],
  ];
  const items = entries.map(
    (entry) => entry && h('span', {}, h('i', { class: entry[0] }), entry[1]),
  );
  return h('span', { class: 'key' }, items);
}

/**
 * @param {App} app
 * @param {BoxTree} tree
 * @param {Box} top
 */
function crumbs(app, tree, top) {
  const path = pathTo(top);
  const callers = path.slice(-CRUMBS - 1, -1).map((box) => {
    const name = boxName(app.recording, box);
    return ['›', h('button', { class: 'link name', click: () => zoomTo(app, box) }, name)];
  });
  return h(
    'div',
    { class: 'crumbs' },
    button('Zoom out', () => zoomTo(app, tree.root)),
    path.length > CRUMBS + 1 && '› ⋯',
    callers,
    '›',
    top.step >= 0 ? functionLink(app, top.step) : boxName(app.recording, top),
    h('b', {}, `${app.amount(top.weight)} · ${percent(top.weight, tree.root.weight)}`),
  );
}

/** @param {App} app */
export function flameGraph(app) {
  const { recording, state, update } = app;
  const tree = treeOf(recording, app.stacks(), state.inverted);
  const top = tree.follow(state.zoom);
  const bar = h(
    'div',
    { class: 'bar' },
    toggle(
      'Inverted',
      'Begin with the leaves, and put their callers below',
      state.inverted,
      (inverted) => update({ inverted, zoom: [] }),
    ),
    recording.funcs.some((func) => func.isFramework) &&
      toggle(
        'Shorten chains',
        'Draw a long chain of calls through a framework as one box',
        state.shortened,
        (shortened) => update({ shortened }),
      ),
    foundShare(app),
    key(recording),
  );
  if (tree.root.weight === 0) return note('Nothing was recorded in this selection.');
  return h(
    'section',
    { class: 'card', id: 'flame' },
    bar,
    top.parent && crumbs(app, tree, top),
    graph(app, tree, top),
  );
}
