// The slowest single requests, each with where its time went.

import { CATEGORY_COUNT, categoryName } from './categories.js';
import { h } from './dom.js';
import { placeName } from './places.js';
import { remembered } from './remembered.js';
import { ALL_TIME, threadMask } from './stacks.js';
import { duration, instant } from './text.js';
import { categoriesOf } from './totals.js';
import { categoryMeter, link } from './widgets.js';

/** Each request's wall time in each category. */
const requestTimes = remembered((/** @type {Recording} */ { requests, moments, groups }) => {
  const byCategory = new Float64Array(requests.length * CATEGORY_COUNT);
  moments.request.forEach((request, i) => {
    if (request === 0) return;
    const category = groups.category[moments.group[i]];
    byCategory[(request - 1) * CATEGORY_COUNT + category] += moments.wall[i];
  });
  return { byCategory };
});

/**
 * Those of the chosen endpoint and threads that ran in the chosen span, slowest first.
 * @param {App} app
 */
export function chosenRequests({ recording, state }) {
  const { from, to } = state.span ?? ALL_TIME;
  const isChosen = threadMask(recording, state.threads);
  return [...recording.requests.keys()].filter((id) => {
    const one = recording.requests[id];
    const isOfEndpoint = state.endpoint === null || one.endpoint === state.endpoint;
    return isOfEndpoint && isChosen[one.thread] && one.from < to && from < one.to;
  });
}

/**
 * @param {Data} data
 * @param {SlowRequest} request
 */
export function requestName({ endpoints }, { endpoint, path }) {
  return endpoints[endpoint] + (path === null ? '' : ` ${path}`);
}

/** @param {SlowRequest} request */
export function requestLength({ from, to, isOver }) {
  return `${isOver ? '' : '≥ '}${duration(to - from)}`;
}

/**
 * A link that narrows every view to a request, or widens it again.
 * @param {App} app
 * @param {number} id
 * @param {Record<string, string | boolean>} attributes
 * @param {Child[]} children
 */
export function requestLink(app, id, attributes, ...children) {
  const isChosen = app.state.request === id;
  const changes = isChosen ? { request: null } : { request: id, span: null };
  return link(app, changes, { 'aria-current': isChosen && 'true', ...attributes }, children);
}

/**
 * @param {App} app
 * @param {SlowRequest} request
 */
function stallText(app, { stall }) {
  if (!stall) return null;
  const { frames } = app.recording;
  const { category, time, method, own, descriptor } = stall;
  const place = method !== null && {
    method: frames[method].func,
    caller: own,
    descriptor,
  };
  return h(
    'span',
    { class: 'place stall' },
    h(
      'span',
      { class: 'dim' },
      `${categoryName(app.recording, category)} ${duration(time)}${place ? ' in' : ''}`,
    ),
    place && [' ', placeName(app, place)],
  );
}

/**
 * @param {App} app
 * @param {number[]} ids
 */
export function requestList(app, ids) {
  const { recording } = app;
  const times = requestTimes(recording);
  const longest = Math.max(
    ...ids.map((id) => recording.requests[id].to - recording.requests[id].from),
  );
  const items = ids.map((id) => {
    const request = recording.requests[id];
    const name = requestName(recording, request);
    const title = `Show only this request, as \`--request ${request.id}\` does`;
    return h(
      'li',
      { class: !!app.search()?.finds(name) && 'found' },
      h('b', { class: 'number' }, requestLength(request)),
      categoryMeter(app, categoriesOf(times, id), longest),
      h(
        'span',
        { class: 'place' },
        requestLink(
          app,
          id,
          { title, 'data-key': `request ${id}` },
          h('span', { class: 'name own' }, name),
        ),
        ' ',
        h('span', { class: 'dim' }, `request ${request.id}, at ${instant(request.from)}`),
        stallText(app, request),
      ),
    );
  });
  return h('ol', { class: 'places requests' }, items);
}
