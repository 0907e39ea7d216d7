// The search field, and the keys that work everywhere.

import { byId } from './dom.js';
import { zoomToMatch } from './flame.js';
import { tabsOf } from './state.js';

/**
 * Escape undoes one thing at a time.
 * @param {State} state
 * @returns {Partial<State>}
 */
function undone({ search, zoom, span, request, endpoint, category }) {
  if (search) return { search: '' };
  if (zoom.length > 0) return { zoom: [] };
  if (span) return { span: null };
  if (request !== null) return { request: null };
  if (endpoint !== null) return { endpoint: null };
  return category === null ? { threads: [] } : { category: null };
}

/** @param {string} selector */
function focusOn(selector) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) element.focus();
  return element !== null;
}

/**
 * @param {App} app
 * @param {1 | -1} direction
 */
function goToMatch(app, direction) {
  if (!app.search() || focusOn('#functions tbody [tabindex="0"], #package input, #library input'))
    return;
  if (focusOn('#endpoints .found a')) return;
  // A wait's name is no function's, and only the flame graph has it.
  if (!document.getElementById('flame')) app.update({ tab: 'flame' });
  zoomToMatch(app, direction);
}

/** @param {App} app */
export function listenToKeys(app) {
  const field = /** @type {HTMLInputElement} */ (byId('search'));
  field.addEventListener('input', () => {
    const tab = app.state.tab === 'overview' ? 'functions' : app.state.tab;
    app.update({ search: field.value, func: null, tab }, 'search');
  });
  addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const isTyping = event.target === field;
    const numbered = tabsOf(app.recording)[Number(event.key) - 1];
    if (event.key === 'Escape' && isTyping && !field.value)
      byId('view').focus({ preventScroll: true });
    else if (event.key === 'Escape') app.update(undone(app.state));
    else if (event.key === '/' && !(isTyping && field.value)) field.focus();
    else if (event.key === 'Enter' && isTyping) goToMatch(app, event.shiftKey ? -1 : 1);
    else if (numbered && !isTyping) app.update({ tab: numbered });
    else return;
    event.preventDefault();
  });
}
