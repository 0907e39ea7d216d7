// The top of the overview: how the time divides.

import { CATEGORY, categoryColour, categoryName, isOnCpu } from './categories.js';
import { h } from './dom.js';
import { counted, percent } from './text.js';
import { sum } from './totals.js';
import { swatch } from './widgets.js';

/**
 * @param {App} app
 * @param {number[]} weights By category.
 */
function headline(app, weights) {
  const { recording, state } = app;
  const whole = sum(weights);
  const working = sum(weights.filter((_, category) => isOnCpu(category)));
  /** @param {number} weight */
  const strong = (weight) => h('strong', {}, app.amount(weight));
  if (app.unit() === 'object') return ['About ', strong(whole), ' were allocated.'];
  if (app.unit() !== 'time') return [strong(whole)];
  const threads = state.threads.length || recording.threads.length;
  let subject = threads === 1 ? 'The thread' : counted(threads, 'thread');
  if (state.endpoint !== null) subject = recording.endpoints[state.endpoint];
  if (state.request !== null) subject = 'The request';
  const shares = [CATEGORY.managed, CATEGORY.native, CATEGORY.kernel, CATEGORY.gc]
    .filter((category) => weights[category] > 0)
    .map((category) => {
      const name = categoryName(recording, category);
      const isNoun = category === CATEGORY.native || category === CATEGORY.kernel;
      return `${percent(weights[category], working)} ${isNoun ? name.toLowerCase() : name}`;
    });
  return [
    `${subject} spent `,
    strong(working),
    ' on the CPU',
    whole > working && shares.length > 1 && h('span', { class: 'dim' }, ` (${shares.join(', ')})`),
    whole > working && [' and ', strong(whole - working), ' waiting'],
    '.',
  ];
}

/** @param {App} app */
export function division(app) {
  const weights = app
    .byCategory()
    .with(CATEGORY.idle, app.state.idle ? app.byCategory()[CATEGORY.idle] : 0);
  const whole = sum(weights);
  const present = [...weights.keys()].filter((category) => weights[category] > 0);
  const parts = present.map((category) => {
    const style = `flex-grow:${weights[category] / whole};background:${categoryColour(category)}`;
    return h('i', { style, title: categoryName(app.recording, category) });
  });
  const legend = present.map((category) => {
    const isChosen = app.state.category === category;
    const attributes = {
      title: isChosen ? 'Show everything' : 'Show only this, in every view',
      'aria-pressed': String(isChosen),
      'data-key': `category ${category}`,
      click: () => app.update({ category: isChosen ? null : category }),
    };
    return h(
      'button',
      attributes,
      h('span', {}, swatch(categoryColour(category)), categoryName(app.recording, category)),
      h('b', {}, percent(weights[category], whole)),
      h('span', { class: 'dim' }, ` ${app.amount(weights[category])}`),
    );
  });
  return h(
    'section',
    { class: 'card division' },
    h('p', { class: 'headline' }, headline(app, weights)),
    (app.unit() === 'time' || app.unit() === 'sample') && [
      h('div', { class: 'parts' }, parts),
      h('div', { class: 'legend' }, legend),
    ],
  );
}
