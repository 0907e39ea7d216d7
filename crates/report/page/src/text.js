// Numbers and names, for people.

const WHOLE_NUMBERS = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const FRACTIONS = new Intl.NumberFormat('en-US', { maximumFractionDigits: 3 });

/** @param {number} value */
export function grouped(value) {
  return WHOLE_NUMBERS.format(value);
}

/** @param {number} ns */
export function duration(ns) {
  if (ns >= 99.95e9) return `${grouped(ns / 1e9)} s`;
  if (ns >= 9.995e9) return `${(ns / 1e9).toFixed(1)} s`;
  if (ns >= 999.5e6) return `${(ns / 1e9).toFixed(2)} s`;
  return `${(ns / 1e6).toFixed(ns >= 9.95e6 || ns === 0 ? 0 : 1)} ms`;
}

/**
 * A time since the start of the recording, fine enough to tell two requests apart.
 * @param {number} ns
 */
export function instant(ns) {
  return `${(ns / 1e9).toFixed(3)} s`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

/** @param {number} count */
export function bytes(count) {
  const mebibytes = count / 2 ** 20;
  if (mebibytes >= 1000) return `${(mebibytes / 1024).toFixed(2)} GiB`;
  return `${mebibytes.toFixed(mebibytes < 100 ? 1 : 0)} MiB`;
}

/**
 * @param {number} count
 * @param {string} one
 */
export function counted(count, one, many = `${one}s`) {
  return `${grouped(count)} ${count === 1 ? one : many}`;
}

/**
 * @param {Weight['unit']} unit A share is in billionths.
 * @param {number} amount
 * @param {boolean} isBare Whether a count goes without its noun.
 */
export function amountIn(unit, amount, isBare) {
  if (unit === 'time') return duration(amount);
  if (unit === 'share') return percent(amount, 1e9);
  if (unit === 'byte') return bytes(amount);
  const count = FRACTIONS.format(amount);
  return isBare ? count : `${count} ${unit}${amount === 1 ? '' : 's'}`;
}

/**
 * A function's gem or library and its file, in short.
 * @param {Data} data
 * @param {Func} func
 */
export function placeOf(data, func) {
  const id = func.library ?? func.package;
  const origin = id === null ? null : data.origins[id];
  const file = func.file === null ? null : data.files[func.file].path.split('/').at(-1);
  if (!origin) return file ?? (func.kind === 'cfunc' ? 'C method' : '');
  return [origin.kind !== 'app' && origin.name, file].filter(Boolean).join(' · ');
}

/**
 * Such as `order.rb:12`.
 * @param {Data} data
 * @param {Frame} frame
 */
export function lineOf(data, { func, file, line }) {
  if (file === undefined) return '';
  const name = data.files[file].path.split('/').at(-1) ?? '';
  // A template is named for its file, and an example for its line too.
  if (data.funcs[func].name.includes(`${name}:${line})`)) return '';
  if (data.funcs[func].name.includes(name)) return line ? `line ${line}` : '';
  return line ? `${name}:${line}` : name;
}

/** @type {Record<Kind, string>} */
export const KIND_NAMES = {
  ruby: 'Ruby',
  cfunc: 'Ruby method in C',
  dotnet: '.NET',
  native: 'Native',
  jit: 'JIT code',
  kernel: 'Kernel',
  gap: 'Gap',
};
