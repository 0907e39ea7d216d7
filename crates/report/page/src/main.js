// Starts the page, and draws it again after each choice.

import { createApp } from './app.js';
import { comparisonOverview } from './comparison.js';
import { drawControls, drawHeading } from './controls.js';
import { showHottestLine } from './details.js';
import { byId, fill, hideTooltip, keepingFocus } from './dom.js';
import { endpointTables } from './endpoints.js';
import { flameGraph } from './flame.js';
import { functionTable } from './functions.js';
import { listenToKeys } from './keys.js';
import { originTables } from './origins.js';
import { overview } from './overview.js';
import { readRecording } from './recording.js';
import { drawStrip } from './strip.js';
import { timeline } from './timeline.js';

/** @type {Record<Tab, (app: App) => Child>} */
const TABS = {
  overview: (app) =>
    app.recording.comparison ? comparisonOverview(app, app.recording.comparison) : overview(app),
  flame: flameGraph,
  timeline: (app) => [timeline(app), flameGraph(app)],
  functions: functionTable,
  origins: originTables,
  endpoints: (app) => [endpointTables(app), flameGraph(app)],
};

/**
 * Brings what the last choice changed into sight.
 * @param {State} state
 * @param {State} before
 */
function reveal(state, before) {
  /** @param {string} selector */
  const scrollToFirst = (selector) =>
    document.querySelector(selector)?.scrollIntoView({ block: 'nearest' });
  if (state.zoom !== before.zoom) scrollToFirst('#flame .bar');
  if (state.func !== before.func || state.tab !== before.tab) {
    scrollToFirst('#functions #details');
    scrollToFirst('#functions [aria-selected="true"]');
  }
  showHottestLine();
}

/**
 * @param {App} app
 * @param {State} before
 */
function draw(app, before) {
  const { tab, theme } = app.state;
  const [scrolled, hadFocus] = [scrollY, document.activeElement !== document.body];
  document.documentElement.style.colorScheme = theme ?? '';
  document.body.style.setProperty('--amounts', `${app.amount(app.whole()).length + 3}ch`);
  hideTooltip();
  keepingFocus(() => {
    drawControls(app);
    drawStrip(app);
    fill(byId('view'), TABS[tab](app));
  });
  // What had the focus may be gone, as a filter's chip is once it is removed.
  if (hadFocus && document.activeElement === document.body) {
    byId('view').focus({ preventScroll: true });
  }
  document.body.style.setProperty('--top', `${byId('top').offsetHeight}px`);
  scrollTo(0, tab === before.tab ? scrolled : 0);
  reveal(app.state, before);
}

/**
 * The second half of a double click would land on whatever the first has put under the pointer.
 * @param {App} app
 */
function ignoreSecondClicks(app) {
  let before = app.state;
  /** @param {MouseEvent} event */
  function click(event) {
    const { tab, zoom, opened, func } = app.state;
    const hasMoved =
      tab !== before.tab ||
      zoom !== before.zoom ||
      opened !== before.opened ||
      func !== before.func;
    if (event.detail <= 1) before = app.state;
    else if (hasMoved) {
      event.preventDefault();
      event.stopPropagation();
    }
  }
  addEventListener('mousedown', click, { capture: true });
  addEventListener('click', click, { capture: true });
}

/** @param {App} app */
function followWindow(app) {
  let [frame, width] = [0, innerWidth];
  const redraw = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => app.update({}));
  };
  // A phone's window changes its height all the time as it scrolls.
  addEventListener('resize', () => {
    if (innerWidth !== width) redraw();
    width = innerWidth;
  });
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', redraw);
}

const app = createApp(await readRecording(), draw);
listenToKeys(app);
ignoreSecondClicks(app);
followWindow(app);
drawHeading(app);
draw(app, { ...app.state, func: null });
