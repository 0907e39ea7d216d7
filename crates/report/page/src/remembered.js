/**
 * Keeps a function's last result until its arguments change.
 * @template {unknown[]} A
 * @template R
 * @param {(...values: A) => R} compute
 * @returns {(...values: A) => R}
 */
export function remembered(compute) {
  /** @type {{ values: A, result: R } | undefined} */
  let last;
  return (...values) => {
    if (!last || values.some((value, i) => value !== last?.values[i])) {
      last = { values, result: compute(...values) };
    }
    return last.result;
  };
}
