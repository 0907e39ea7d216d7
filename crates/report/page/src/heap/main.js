// The page of `stackbraid heap`: where the memory is, who holds it, and the classes.

import { byId, fill, h } from '../dom.js';
import { grouped, percent } from '../text.js';
import { card, meter, note, swatch } from '../widgets.js';
import { drawHeapMap, holderAddress } from './map.js';
import { classColour, heapSize, kindText, pathText, whereLines } from './naming.js';

const HEAP_ROWS = 30;
/** In the order of the parts. */
const PART_COLOURS = [
  'ruby-strong',
  'cfunc-strong',
  'lock',
  'native-strong',
  'runnable',
  'gvl',
  'gap-strong',
];

/** @param {HeapData} data */
function partsCard({ heap, parts, remarks }) {
  const colours = PART_COLOURS.map((name) => `var(--${name})`);
  const slices = parts.map((part, index) =>
    h('i', { title: part.name, style: `flex:${part.bytes ?? 0};background:${colours[index]}` }),
  );
  const items = parts.map((part, index) =>
    h(
      'li',
      {},
      h('div', {}, swatch(colours[index]), part.name),
      h('b', {}, part.bytes === null ? 'unknown' : heapSize(part.bytes)),
      part.bytes !== null &&
        h('span', { class: 'dim' }, ` ${percent(part.bytes, heap.resident_bytes)}`),
      note(part.detail),
    ),
  );
  return card(
    'Where the memory is',
    null,
    h('div', { class: 'meter whole' }, slices),
    h('ul', { class: 'parts' }, items),
    remarks.map((remark) => h('p', { class: 'remark' }, remark)),
  );
}

/**
 * The indexes that lead to a retainer in the tree.
 * @param {HeapHolder[]} holders
 * @param {HeapHolder} wanted
 * @returns {number[] | null}
 */
function indexesOf(holders, wanted) {
  for (const [index, holder] of holders.entries()) {
    if (holder.retained_bytes < wanted.retained_bytes) break;
    const isIt = holder.retained_bytes === wanted.retained_bytes && holder.class === wanted.class;
    if (isIt && pathText(holder.path) === pathText(wanted.path)) return [index];
    const below = indexesOf(holder.holds ?? [], wanted);
    if (below) return [index, ...below];
  }
  return null;
}

/**
 * @param {string[]} headings Of the size and of the name.
 * @param {{ size: number, objects: number, kind: string, name: Child }[]} rows
 * @param {number} whole
 */
function sizeTable(headings, rows, whole) {
  const cells = rows
    .slice(0, HEAP_ROWS)
    .map(({ size, objects, kind, name }) =>
      h(
        'tr',
        {},
        h('td', { class: 'number' }, h('b', {}, heapSize(size))),
        h('td', { title: percent(size, whole) }, meter(size / whole, classColour(kind))),
        h('td', { class: 'number dim' }, grouped(objects)),
        h('td', { class: 'holder' }, name),
      ),
    );
  const head = h(
    'tr',
    {},
    h('th', { class: 'size number' }, headings[0]),
    h('th', { class: 'length' }),
    h('th', { class: 'size number' }, 'Objects'),
    h('th', {}, headings[1]),
  );
  const table = { class: 'figures', id: headings[1].toLowerCase() };
  return h('table', table, h('thead', {}, head), h('tbody', {}, cells));
}

/** @param {HeapData} data */
function showHeap(data) {
  const { heap } = data;
  const map = h('div', { id: 'map' });
  const retainers = heap.retainers.slice(0, HEAP_ROWS).map((holder) => {
    const href = holderAddress(indexesOf(heap.holders, holder) ?? []);
    const click = () => map.scrollIntoView({ block: 'nearest' });
    const text = holder.members ? kindText(holder) : pathText(holder.path);
    const name = [
      h('a', { class: 'link name', href, click }, text),
      h(
        'span',
        { class: 'dim' },
        ` ${holder.members ? whereLines(holder, false).join(', ') : holder.class}`,
      ),
    ];
    return { size: holder.retained_bytes, objects: holder.objects, kind: holder.class, name };
  });
  const classes = heap.classes.map(({ name, objects, bytes }) => {
    return { size: bytes, objects, kind: name, name: h('span', { class: 'name' }, name) };
  });
  document.title = `Heap of process ${heap.pid} · stackbraid`;
  fill(
    byId('heading'),
    h('span', { class: 'brand' }, 'stack', h('b', {}, 'braid')),
    h('h1', {}, data.heading),
  );
  fill(
    byId('view'),
    partsCard(data),
    card(
      'Who holds the objects',
      'A tile is what would be freed with its holder. Click one to open it.',
      map,
    ),
    h(
      'div',
      { class: 'columns wide-left' },
      card(
        'Largest holders',
        data.references,
        sizeTable(['Retained', 'Holder'], retainers, heap.bytes),
      ),
      card('Objects by class', null, sizeTable(['Own size', 'Class'], classes, heap.bytes)),
    ),
  );
  for (const event of ['hashchange', 'resize'])
    addEventListener(event, () => drawHeapMap(map, heap));
  drawHeapMap(map, heap);
}

showHeap(JSON.parse(byId('data').textContent ?? ''));
