// The tree map of retained sizes. The address holds the indexes of the holders that are open.

import { fill, h, hideTooltip, showTooltip } from '../dom.js';
import { counted, percent } from '../text.js';
import { classColour, heapSize, kindText, shortName, whereLines } from './naming.js';
import { squarify } from './squarify.js';

/** The room for a tile's name, and around the tiles inside it, in pixels. */
const TILE_HEADER = 20;
const TILE_MARGIN = 3;
const TILE_LEVELS = 6;

/** @param {number[]} indexes */
export function holderAddress(indexes) {
  return `#${indexes.join('.')}`;
}

/**
 * @param {HeapHolder} holder
 * @param {number[]} indexes
 * @param {number} whole
 */
function holderFacts(holder, indexes, whole) {
  const size = `${heapSize(holder.retained_bytes)} (${percent(holder.retained_bytes, whole)})`;
  return [
    h(
      'div',
      {},
      h('b', {}, kindText(holder)),
      ` retains ${size} in ${counted(holder.objects, 'object')}`,
    ),
    whereLines(holder, indexes.length > 1).map((line) => h('div', { class: 'name' }, line)),
    holder.sample && h('div', { class: 'name dim' }, holder.sample),
  ];
}

/**
 * @param {HeapHolder} outer
 * @param {number[]} indexes
 * @param {{ width: number, height: number, levels: number, whole: number }} room
 * @returns {Child}
 */
function holderTiles(outer, indexes, { width, height, levels, whole }) {
  const holds = outer.holds ?? [];
  if (levels === 0 || width < 30 || height < 14) return null;
  const sizes = holds.map((holder) => holder.retained_bytes);
  return squarify(sizes, outer.retained_bytes, width, height).map((tile, index) => {
    if (tile.width < 3 || tile.height < 3) return null;
    const [holder, own] = [holds[index], [...indexes, index]];
    const name = shortName(holder, outer);
    const label = [
      h('span', { class: 'name' }, name),
      h('span', { class: 'dim' }, heapSize(sizes[index])),
    ];
    /** @param {PointerEvent} event */
    function pointermove(event) {
      showTooltip(event.clientX, event.clientY, holderFacts(holder, own, whole));
    }
    const link = {
      href: holderAddress(own),
      'aria-label': name,
      pointermove,
      pointerleave: hideTooltip,
    };
    const inner = {
      width: tile.width - 2 * TILE_MARGIN,
      height: tile.height - TILE_HEADER - TILE_MARGIN,
      levels: levels - 1,
      whole,
    };
    const place = `left:${tile.x}px;top:${tile.y}px;width:${tile.width}px;height:${tile.height}px`;
    return h(
      'div',
      { class: 'tile', style: `${place};--strong:${classColour(holder.class)}` },
      h('a', link, tile.width > 40 && tile.height > 16 && label),
      h(
        'div',
        { style: `left:${TILE_MARGIN}px;top:${TILE_HEADER}px` },
        holderTiles(holder, own, inner),
      ),
    );
  });
}

/**
 * Draws the holder that the address names.
 * @param {HTMLElement} element
 * @param {HeapData['heap']} heap
 */
export function drawHeapMap(element, heap) {
  /** @type {HeapHolder} */
  let open = {
    path: [],
    class: '',
    objects: heap.objects,
    retained_bytes: heap.bytes,
    holds: heap.holders,
  };
  /** @type {number[]} */
  const indexes = [];
  const trail = [h('a', { href: holderAddress([]) }, 'All objects')];
  for (const index of location.hash.match(/\d+/g)?.map(Number) ?? []) {
    const next = open.holds?.[index];
    if (!next) break;
    indexes.push(index);
    trail.push(h('a', { href: holderAddress(indexes), class: 'name' }, shortName(next, open)));
    open = next;
  }
  const size = { width: element.clientWidth, height: Math.max(280, Math.round(innerHeight * 0.5)) };
  const tiles = holderTiles(open, indexes, { ...size, levels: TILE_LEVELS, whole: heap.bytes });
  hideTooltip();
  fill(
    element,
    h('nav', { class: 'trail', 'aria-label': 'Holders that are open' }, trail),
    indexes.length > 0 && holderFacts(open, indexes, heap.bytes),
    open.holds
      ? h('div', { class: 'tiles', style: `height:${size.height}px` }, tiles)
      : h('p', { class: 'note' }, 'It holds nothing that is large enough to show.'),
  );
}
