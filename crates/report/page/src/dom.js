// Building elements. Text from the recording only ever becomes text nodes and attributes.

/**
 * @typedef {((event: never) => void) | string | number | boolean | null | undefined} Attribute
 * A function listens for the event that its key names.
 */

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function append(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) append(parent, child);
    else if (child) parent.append(child);
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Record<string, Attribute>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') {
      element.addEventListener(name, /** @type {EventListener} */ (value));
    } else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, value === true ? '' : String(value));
    }
  }
  append(element, children);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  append(parent, children);
}

/**
 * Runs a redrawing, after which the element with the same `data-key` has the focus again.
 * @param {() => void} redraw
 */
export function keepingFocus(redraw) {
  const key = document.activeElement?.getAttribute('data-key');
  redraw();
  const again =
    key && document.querySelector(`[data-key="${CSS.escape(key)}"]:not([tabindex="-1"])`);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/**
 * @param {number} x
 * @param {number} y
 * @param {Child[]} children
 */
export function showTooltip(x, y, ...children) {
  const tooltip = byId('tooltip');
  fill(tooltip, children);
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const left = Math.max(4, Math.min(x + 12, document.documentElement.clientWidth - width - 8));
  const top = y + 20 + height > innerHeight ? y - height - 24 : y + 20;
  tooltip.style.translate = `${left}px ${top}px`;
}

export function hideTooltip() {
  byId('tooltip').hidden = true;
}
