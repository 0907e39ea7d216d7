// What a holder is called, and its colour.

import { bytes, grouped } from '../text.js';

const CLASS_COLOURS = new Map([
  ['String', 'var(--jit-strong)'],
  ['Array', 'var(--native-strong)'],
  ['Hash', 'var(--dotnet-strong)'],
  ['Class', 'var(--cfunc-strong)'],
  ['Module', 'var(--cfunc-strong)'],
]);

/** @param {string} name */
export function classColour(name) {
  const isInternal = name.startsWith('(') && !name.startsWith('(anonymous');
  return CLASS_COLOURS.get(name) ?? (isInternal ? 'var(--gap-strong)' : 'var(--ruby-strong)');
}

/** @param {number} count */
export function heapSize(count) {
  return count < 1000 * 1024 ? `${grouped(count / 1024)} KiB` : bytes(count);
}

/** @param {string[]} steps */
export function pathText(steps) {
  return steps.join(' → ');
}

/** @param {HeapHolder} holder */
export function kindText(holder) {
  return holder.members ? `${grouped(holder.members)} × ${holder.class}` : holder.class;
}

/**
 * Its name without the steps that lead to the holder around it.
 * @param {HeapHolder} holder
 * @param {HeapHolder} outer
 */
export function shortName(holder, outer) {
  if (holder.members) return kindText(holder);
  const isInside = outer.path.every((step, index) => step === holder.path[index]);
  return pathText(holder.path.slice(isInside ? outer.path.length : 0)) || holder.class;
}

/**
 * Where it is, in lines.
 * @param {HeapHolder} holder
 * @param {boolean} hasHolder
 */
export function whereLines(holder, hasHolder) {
  const path = pathText(holder.path);
  if (!holder.members) return [path];
  if (hasHolder) return [`held by ${path}`];
  if (!holder.other_path) return [`such as ${path}`];
  return [`with no single holder, such as ${path}`, `which is also ${pathText(holder.other_path)}`];
}
