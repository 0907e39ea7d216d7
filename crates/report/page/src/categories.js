// What a thread's time goes to, in the order of the `profile` crate's category.rs.

export const CATEGORY = {
  managed: 0,
  native: 1,
  kernel: 2,
  gc: 3,
  runnable: 4,
  gvl: 5,
  hog: 6,
  lock: 7,
  blocked: 8,
  idle: 9,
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
    'Kernel',
    'GC',
    'Waiting for a CPU',
    'Waiting for the GVL',
    'Blocked holding the GVL',
    'Waiting for a lock',
    'Blocked',
    'Idle',
  ][category];
}

/**
 * Such as "Blocked on 10.0.0.5:5432".
 * @param {Data} data
 * @param {number} category
 * @param {number} descriptor One more than its index, or 0.
 */
export function waitName(data, category, descriptor) {
  const name = categoryName(data, category);
  return descriptor === 0 ? name : `${name} on ${data.descriptors[descriptor - 1]}`;
}

/** @param {number} category */
export function categoryColour(category) {
  return `var(--${CATEGORY_KEYS[category]})`;
}

/** @param {number} category */
export function isOnCpu(category) {
  return category <= CATEGORY.gc;
}

/**
 * Waiting for a turn is the fault of whoever runs, and says nothing about the code that waits.
 * @param {number} category
 */
export function isQueued(category) {
  return category === CATEGORY.runnable || category === CATEGORY.gvl;
}
