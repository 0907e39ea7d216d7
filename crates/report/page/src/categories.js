// What a thread's time goes to, in the order of src/category.rs.

export const CATEGORY = {
  managed: 0,
  native: 1,
  gc: 2,
  runnable: 3,
  gvl: 4,
  hog: 5,
  lock: 6,
  blocked: 7,
};
/** Each is also the name of a colour in the style sheet. */
export const CATEGORY_KEYS = Object.keys(CATEGORY);
export const CATEGORY_COUNT = CATEGORY_KEYS.length;

/**
 * @param {Data} data
 * @param {number} category
 */
export function categoryName(data, category) {
  return [
    data.language === 'Ruby' || data.language === '.NET' ? data.language : 'Managed code',
    'Native code',
    'GC',
    'Waiting for a CPU',
    'Waiting for the GVL',
    'Blocked holding the GVL',
    'Waiting for a lock',
    'Blocked',
  ][category];
}

/** @param {number} category */
export function categoryColour(category) {
  return `var(--${CATEGORY_KEYS[category]})`;
}

/** @param {number} category */
export function isOnCpu(category) {
  return category <= CATEGORY.gc;
}
