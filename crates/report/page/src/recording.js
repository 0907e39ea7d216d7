// Reads what the report wrote into the page.

import { remembered } from './remembered.js';

/** @type {View[]} */
export const VIEWS = ['mixed', 'ruby', 'native', 'all'];

/**
 * @param {string} id
 * @returns {string}
 */
function embedded(id) {
  const element = document.getElementById(id);
  return (element instanceof HTMLTemplateElement ? element.content : element)?.textContent ?? '';
}

/** @param {string} base64 */
function decoded(base64) {
  // Browsers have had this since 2025, and it is ten times as fast.
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** @param {string} base64 */
function unpack(base64) {
  const stream = new Blob([decoded(base64)]).stream().pipeThrough(new DecompressionStream('gzip'));
  return new Response(stream).arrayBuffer();
}

/**
 * Returns a function that takes the next column of src/html/columns.rs, which it does not copy.
 * @param {ArrayBuffer} buffer
 * @returns {() => Column}
 */
function columnReader(buffer) {
  let position = 0;
  return () => {
    const [length, width] = new Uint32Array(buffer, position, 2);
    const start = position + 8;
    position = start + Math.ceil((length * width) / 8) * 8;
    if (width === 0) return new Uint8Array(length);
    const Numbers = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[width] ?? Float64Array;
    return new Numbers(buffer, start, length);
  };
}

/** @param {Column} microseconds */
function nanoseconds(microseconds) {
  const column = new Float64Array(microseconds.length);
  for (let i = 0; i < column.length; i++) column[i] = microseconds[i] * 1000;
  return column;
}

/** @param {Column} gaps In microseconds. */
function startsAfter(gaps) {
  const column = new Float64Array(gaps.length);
  for (let i = 0, start = 0; i < column.length; i++) {
    start += gaps[i];
    column[i] = start * 1000;
  }
  return column;
}

/**
 * @param {Column} times One more than the microseconds, or 0 for the same as the wall time.
 * @param {Float64Array} wall
 */
function timesBeside(times, wall) {
  return wall.map((ns, i) => (times[i] === 0 ? ns : (times[i] - 1) * 1000));
}

/** @param {Column} distances */
function parentsAt(distances) {
  const parent = new Int32Array(distances.length);
  for (let node = 0; node < parent.length; node++) parent[node] = node - distances[node];
  return parent;
}

/** @returns {Promise<Recording>} */
export async function readRecording() {
  const next = columnReader(await unpack(embedded('columns')));
  /** @type {Data} */
  const data = JSON.parse(embedded('data'));
  const nodes = { parent: parentsAt(next()), frame: next() };
  const groups = {
    node: next(),
    category: next(),
    holdsGvl: next(),
    endpoint: next(),
    descriptor: next(),
  };
  const labels = { group: next(), thread: next(), request: next(), quality: next() };
  const [start, wall, samples] = [startsAfter(next()), nanoseconds(next()), next()];
  const weights = data.weights.map(({ name }) => {
    if (name === 'wall') return [name, () => wall];
    const column = next();
    return [name, name === 'cpu' ? remembered(() => timesBeside(column, wall)) : () => column];
  });
  const moments = { ...labels, start, wall, samples, weights: Object.fromEntries(weights) };
  return { ...data, nodes, groups, moments };
}
