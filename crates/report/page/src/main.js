// Starts the page, and draws it again after each choice.

import { createApp } from './app.js';
import { drawControls, drawHeading, tabsOf } from './controls.js';
import { byId, fill, hideTooltip, keepingFocus } from './dom.js';
import { flameGraph } from './flame.js';
import { functionTable } from './functions.js';
import { originTables } from './origins.js';
import { overview } from './overview.js';
import { readRecording } from './recording.js';
import { drawStrip } from './strip.js';
import { timeline } from './timeline.js';

/** @type {Record<Tab, (app: App) => Child>} */
const TABS = {
  overview,
  flame: flameGraph,
  timeline: (app) => [timeline(app), flameGraph(app)],
  functions: functionTable,
  origins: originTables,
};

const searchField = /** @type {HTMLInputElement} */ (byId('search'));

/**
 * @param {App} app
 * @param {State} before
 */
function draw(app, before) {
  const { tab, search, zoom } = app.state;
  const scrolled = scrollY;
  hideTooltip();
  keepingFocus(() => {
    drawControls(app);
    drawStrip(app);
    fill(byId('view'), TABS[tab](app));
  });
  if (searchField.value !== search) searchField.value = search;
  document.body.style.setProperty('--top', `${byId('top').offsetHeight}px`);
  document.body.style.setProperty('--amounts', `${app.amount(app.whole()).length + 3}ch`);
  scrollTo(0, tab === before.tab ? scrolled : 0);
  if (zoom.join() !== before.zoom.join()) {
    document.querySelector('#flame .bar')?.scrollIntoView({ block: 'nearest' });
  }
  if (tab !== tabInAddress(app.recording)) location.hash = `#/${tab}`;
}

/**
 * Escape undoes one thing at a time.
 * @param {State} state
 * @returns {Partial<State>}
 */
function undone({ search, zoom, span, category, threads }) {
  if (search) return { search: '' };
  if (zoom.length > 0) return { zoom: [] };
  if (span) return { span: null };
  if (category !== null) return { category: null };
  return threads ? { threads: null } : { withoutBlocked: false };
}

/** @param {App} app */
function listen(app) {
  searchField.addEventListener('input', () => {
    const { tab } = app.state;
    const showsNoMatches = tab === 'overview' || tab === 'origins';
    app.update({ search: searchField.value, func: null, tab: showsNoMatches ? 'functions' : tab });
    searchField.focus();
  });
  addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const numbered = tabsOf(app.recording)[Number(event.key) - 1];
    if (event.key === 'Escape') {
      searchField.blur();
      app.update(undone(app.state));
    } else if (event.target === searchField) return;
    else if (event.key === '/') searchField.focus();
    else if (numbered) app.update({ tab: numbered[0] });
    else return;
    event.preventDefault();
  });
  let frame = 0;
  const redraw = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => app.update({}));
  };
  addEventListener('resize', redraw);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', redraw);
}

/** @param {Data} data */
function tabInAddress(data) {
  return tabsOf(data).find(([tab]) => location.hash === `#/${tab}`)?.[0] ?? 'overview';
}

const app = createApp(await readRecording(), draw);
app.state.tab = tabInAddress(app.recording);
addEventListener('hashchange', () => {
  const tab = tabInAddress(app.recording);
  if (tab !== app.state.tab) app.update({ tab });
});
listen(app);
drawHeading(app);
app.update({});
