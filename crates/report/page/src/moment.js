// What a thread mostly did around one time, for the timeline's tooltip.

import { CATEGORY, categoryColour, waitName } from './categories.js';
import { h } from './dom.js';
import { describeHolders, gvlHolders } from './holders.js';
import { leafFirst, lensOf } from './lens.js';
import { remembered } from './remembered.js';
import { requestLength } from './requests.js';
import { duration } from './text.js';
import { addTo, heaviestFirst } from './totals.js';
import { swatch } from './widgets.js';

const TOOLTIP_FRAMES = 6;

const tooltipLens = remembered(lensOf);

/**
 * The longest moment of the stack in which a thread spent most of a span.
 * @param {Recording} recording
 * @param {number} thread
 * @param {Span} span
 */
function mainMoment({ moments }, thread, { from, to }) {
  const { start, wall, group } = moments;
  /** @type {Map<number, number>[]} */
  const [byGroup, byMoment] = [new Map(), new Map()];
  for (let i = 0; i < start.length && start[i] < to; i++) {
    const overlap = Math.min(start[i] + wall[i], to) - Math.max(start[i], from);
    if (overlap <= 0 || moments.thread[i] !== thread) continue;
    addTo(byGroup, group[i], overlap);
    byMoment.set(i, overlap);
  }
  const main = heaviestFirst(byGroup).at(0)?.[0];
  return heaviestFirst(byMoment).find(([i]) => group[i] === main)?.[0];
}

/**
 * @param {App} app
 * @param {number} thread
 * @param {number} time
 * @param {number} slack
 */
export function describeMoment(app, thread, time, slack) {
  const { recording, state } = app;
  const { moments, groups, funcs } = recording;
  const moment = mainMoment(recording, thread, { from: time - slack, to: time + slack });
  if (moment === undefined) return null;
  const group = moments.group[moment];
  const view = recording.language && state.view === 'mixed' ? 'ruby' : state.view;
  const lens = tooltipLens(recording, view, state.recovered, app.folded());
  const stack = leafFirst(lens, lens.shown[groups.node[group]]).map(
    (node) => funcs[lens.func[node]],
  );
  const own = stack.findIndex((func) => func.isOwn);
  const names = stack.slice(0, TOOLTIP_FRAMES).map((func) => func.name);
  if (own >= TOOLTIP_FRAMES) names.push('⋯', stack[own].name);
  const category = groups.category[group];
  const endpoint = recording.endpoints[groups.endpoint[group] - 1];
  const request = recording.requests[moments.request[moment] - 1];
  const span = { from: moments.start[moment], to: moments.start[moment] + moments.wall[moment] };
  return [
    endpoint && h('div', { class: 'name own' }, endpoint, request && `, ${requestLength(request)}`),
    h(
      'div',
      {},
      swatch(categoryColour(category)),
      waitName(recording, category, groups.descriptor[group]),
      moments.samples[moment] === 0 && `, ${duration(moments.wall[moment])}`,
    ),
    names.map((name) => h('div', { class: 'name dim' }, name)),
    category === CATEGORY.gvl &&
      describeHolders(
        app,
        gvlHolders(recording, span, (i) => i === moment),
      ),
  ];
}
