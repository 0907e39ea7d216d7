// What each endpoint's time went to, beside the slowest requests.

import { CATEGORY, CATEGORY_COUNT } from './categories.js';
import { h } from './dom.js';
import { remembered } from './remembered.js';
import { chosenRequests, requestList } from './requests.js';
import { sumMoments } from './stacks.js';
import { counted } from './text.js';
import { categoriesOf, sum } from './totals.js';
import { button, card, categoryMeter, figureTable, link, note } from './widgets.js';

const OVERVIEW_ENDPOINTS = 5;
const OVERVIEW_REQUESTS = 3;
/** The lists begin with one in this many of the state's rows. */
const ROWS_FOR_A_REQUEST = 10;

/** @type {[string, number[]][]} */
const TIME_COLUMNS = [
  ['CPU', [CATEGORY.managed, CATEGORY.native, CATEGORY.kernel]],
  ['GC', [CATEGORY.gc]],
  ['For GVL', [CATEGORY.gvl]],
  ['For CPU', [CATEGORY.runnable]],
  ['Blocked', [CATEGORY.hog, CATEGORY.lock, CATEGORY.blocked]],
];

/**
 * It ignores the chosen endpoint and request, so that another can be picked.
 * @type {(recording: Recording, weight: string, span: Span | null, threads: number[]) => { id: number, weights: number[], total: number }[]}
 */
const endpointWeights = remembered((recording, weight, span, threads) => {
  const { endpoints, groups } = recording;
  const byCategory = new Float64Array((endpoints.length + 1) * CATEGORY_COUNT);
  sumMoments(recording, weight, span, threads, null).byGroup.forEach((part, group) => {
    byCategory[groups.endpoint[group] * CATEGORY_COUNT + groups.category[group]] += part;
  });
  return endpoints
    .map((_, id) => categoriesOf({ byCategory }, id + 1))
    .map((weights, id) => ({ id, weights, total: sum(weights) }))
    .filter(({ total }) => total > 0)
    .sort((a, b) => b.total - a.total);
});

/**
 * @param {App} app
 * @param {number} limit
 * @param {(count: number) => Child} more What stands for those beyond the limit.
 */
function endpointCard(app, limit, more) {
  const { recording, state } = app;
  const all = endpointWeights(recording, state.weight, state.span, state.threads);
  const isFound = (/** @type {number} */ id) => !!app.search()?.finds(recording.endpoints[id]);
  const shown = all.filter(
    ({ id }, index) => index < limit || id === state.endpoint || isFound(id),
  );
  /** @type {(weights: number[], categories: number[]) => number} */
  const part = (weights, categories) => sum(categories.map((category) => weights[category]));
  const columns = TIME_COLUMNS.filter(
    ([, categories]) =>
      app.unit() === 'time' && all.some(({ weights }) => part(weights, categories) > 0),
  );
  const rows = shown.map(({ id, weights, total }) => {
    const [name, isChosen] = [recording.endpoints[id], id === state.endpoint];
    const changes = { endpoint: isChosen ? null : id, request: null };
    const attributes = {
      title: isChosen ? 'Show everything' : `Show only ${name}`,
      'data-key': `endpoint ${id}`,
    };
    return h(
      'tr',
      { 'aria-selected': String(isChosen), class: isFound(id) && 'found' },
      h(
        'td',
        { class: 'rest' },
        link(app, changes, attributes, h('span', { class: 'name own' }, name)),
      ),
      h('td', { class: 'total number' }, h('b', {}, app.amount(total))),
      h('td', { class: 'parts' }, categoryMeter(app, weights, all[0].total)),
      columns.map(([, categories]) => {
        const weight = part(weights, categories);
        return h('td', { class: 'time number' }, weight > 0 && app.amount(weight));
      }),
    );
  });
  /** @type {[string, Child][]} */
  const headings = [
    ['rest', 'Endpoint'],
    ['total number', 'Total'],
    ['parts', ''],
  ];
  for (const [name] of columns) headings.push(['time number', name]);
  return h(
    'section',
    { class: 'card' },
    all.length > 0
      ? figureTable('endpoints', headings, rows)
      : note('No endpoint ran in this selection.'),
    all.length > shown.length && more(all.length - shown.length),
  );
}

/**
 * For the overview. One endpoint's requests would hide those of the next, so each has one.
 * @param {App} app
 */
export function endpointCards(app) {
  const { recording, state } = app;
  if (recording.endpoints.length === 0) return null;
  if (state.request !== null)
    return card('The chosen request', null, requestList(app, [state.request]));
  /** @param {string} text */
  const toTab = (text) => link(app, { tab: 'endpoints' }, { class: 'link more' }, text);
  const all = chosenRequests(app);
  const seen = new Set();
  const slowest = all.filter((id) => {
    const { endpoint } = recording.requests[id];
    return state.endpoint !== null || (!seen.has(endpoint) && seen.add(endpoint));
  });
  const endpoints = endpointCard(app, OVERVIEW_ENDPOINTS, (count) =>
    toTab(`and ${counted(count, 'other')}`),
  );
  if (all.length === 0) return endpoints;
  const list = requestList(app, slowest.slice(0, OVERVIEW_REQUESTS));
  const aside = [state.endpoint === null && 'one of each endpoint · ', toTab('more')];
  return h('div', { class: 'columns' }, endpoints, card('Slowest requests', aside, list));
}

/** @param {App} app */
export function endpointTables(app) {
  const { recording, state, update } = app;
  const limit = Math.ceil(state.rows / ROWS_FOR_A_REQUEST);
  const more = () => button('Show more', () => update({ rows: state.rows + 400 }));
  const all = chosenRequests(app);
  const shown = all.filter((id, index) => index < limit || id === state.request);
  return h(
    'div',
    { class: 'columns tables' },
    endpointCard(app, 2 * limit, more),
    card(
      'Slowest requests',
      `of those that took ${recording.slowRequestMs} ms or more`,
      all.length > 0 ? requestList(app, shown) : note('This selection has none.'),
      all.length > shown.length && more(),
    ),
  );
}
