// The flame graph, with its root at the top.

import { BoxTree, pathTo } from './boxes.js';
import { byId, h, hideTooltip, showTooltip } from './dom.js';
import { amountOfStacks } from './figures.js';
import { boxClasses, boxName, chainName, describeBox, findsStep, flameKey } from './labels.js';
import { remembered } from './remembered.js';
import { button, functionLink, note, nothingHere, toggle } from './widgets.js';

const ROW_HEIGHT = 19;
const NARROWEST_PIXELS = 2;
const LABEL_PIXELS = 24;
const CRUMBS = 3;

/** @type {(recording: Recording, lens: Lens, stacks: Stack[], inverted: boolean) => BoxTree} */
const rememberedTree = remembered((...values) => new BoxTree(...values));

/** @param {App} app */
function treeOf(app) {
  return rememberedTree(app.recording, app.lens(), app.stacks(), app.state.inverted);
}

/** @type {(data: Data, tree: BoxTree, search: Search) => Box[]} */
const foundBoxes = remembered((data, tree, search) =>
  tree.boxesWith((step) => findsStep(data, search, step)),
);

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
  app.update({ zoom: treeOf(app).zoomOf(box) });
}

/**
 * @param {App} app
 * @param {BoxTree} tree
 * @param {Box} top
 */
function graph(app, tree, top) {
  const pixels = Math.max(byId('view').clientWidth, 300);
  const all = tree.layout(top, NARROWEST_PIXELS / pixels, app.state);
  /** @type {Element[]} */
  const elements = all.map((placed, index) => {
    const { box, chain, row, left, width } = placed;
    const style = `left:${100 * left}%;width:${100 * width}%;top:${row * ROW_HEIGHT}px`;
    const label = chain ? chainName(app.recording, chain) : boxName(app.recording, box);
    const focus = { tabindex: index === 0 ? 0 : -1, 'data-key': 'flame graph' };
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
    if (chain) app.update({ opened: [...app.state.opened, box.step] });
    else zoomTo(app, index === 0 ? (box.parent ?? box) : box);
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
  const attributes = { class: app.search() ? 'flame searched' : 'flame', style, role: 'tree' };
  return h('div', { ...attributes, 'aria-label': 'Flame graph', ...listeners }, elements);
}

/**
 * Zooms to the heaviest match in sight, or from one match to the next.
 * @param {App} app
 * @param {1 | -1} direction
 */
export function zoomToMatch(app, direction) {
  const [tree, search] = [treeOf(app), app.search()];
  const boxes = search ? foundBoxes(app.recording, tree, search) : [];
  const { top } = tree.boxOf(app.state.zoom);
  const next = boxes.includes(top)
    ? boxes.at((boxes.indexOf(top) + direction) % boxes.length)
    : (boxes.find((box) => pathTo(box).includes(top)) ?? boxes.at(0));
  if (next) zoomTo(app, next);
}

/**
 * @param {App} app
 * @param {BoxTree} tree
 * @param {Box} top
 */
function foundShare(app, tree, top) {
  const search = app.search();
  if (!search) return null;
  const isFound = (/** @type {number} */ step) => findsStep(app.recording, search, step);
  /** @param {Box} box */
  function shareOf(box) {
    const paths = tree.pathsWith(box, isFound);
    return paths.length > 0 && amountOfStacks(app, paths, box.weight);
  }
  function text() {
    const overall = shareOf(tree.root);
    if (!overall) return 'Not found';
    if (!top.parent || !search) return `Found in ${overall}`;
    const boxes = isFound(top.step) ? foundBoxes(app.recording, tree, search) : [];
    if (boxes.includes(top)) return `Match ${boxes.indexOf(top) + 1} of ${boxes.length}`;
    const inside = shareOf(top);
    return inside ? `Found in ${inside} of this zoom` : 'Not in this zoom. Enter goes to it';
  }
  return h('span', { class: 'found-share', role: 'status' }, text());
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
    h('b', {}, amountOfStacks(app, top.paths, tree.root.weight)),
  );
}

/** @param {App} app */
export function flameGraph(app) {
  const { recording, state, update } = app;
  if (app.stacks().length === 0) return nothingHere();
  const tree = treeOf(app);
  const { top, isMissing } = tree.boxOf(state.zoom);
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
        (shortened) => update({ shortened, opened: [] }),
      ),
    foundShare(app, tree, top),
    flameKey(recording),
  );
  return h(
    'section',
    { class: 'card', id: 'flame' },
    bar,
    top.parent && crumbs(app, tree, top),
    isMissing &&
      note(
        'This selection has nothing of the frame that was zoomed to, so the zoom ends before it.',
      ),
    graph(app, tree, top),
  );
}
