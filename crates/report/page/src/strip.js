// The strip above every view: what the threads did over the whole recording.

import { brush } from './brush.js';
import { CATEGORY, CATEGORY_COUNT } from './categories.js';
import { axis, binned, chart, palette, stackedBins } from './charts.js';
import { byId, fill, h } from './dom.js';
import { remembered } from './remembered.js';
import { threadMask } from './stacks.js';
import { sum } from './totals.js';

const STRIP_HEIGHT = 34;

/** @type {(recording: Recording, threads: number[], endpoint: number | null, pixels: number) => Float32Array} */
const stripBins = remembered((recording, threads, endpoint, pixels) => {
  const trackOf = Array.from(threadMask(recording, threads), (isChosen) => (isChosen ? 0 : -1));
  return binned(recording, recording.span, pixels, trackOf, 1, endpoint)[0];
});

/** @param {App} app */
export function drawStrip(app) {
  const { recording, state } = app;
  const strip = byId('strip');
  strip.hidden = !recording.isTimed || state.tab === 'timeline';
  if (strip.hidden) return fill(strip);
  const pixels = strip.clientWidth;
  const bins = stripBins(recording, state.threads, state.endpoint, pixels);
  const isAlone = (state.threads.length || recording.threads.length) === 1;
  // Idle threads would dwarf the rest.
  const drawn = isAlone || state.weight === 'wall' ? CATEGORY.idle : CATEGORY.runnable;
  const heights = Array.from({ length: bins.length / CATEGORY_COUNT }, (_, bin) =>
    sum(bins.subarray(bin * CATEGORY_COUNT, bin * CATEGORY_COUNT + drawn)),
  ).sort((a, b) => a - b);
  const full = isAlone ? 1 : Math.max(1, heights[Math.floor(heights.length * 0.98)]);
  const paint = stackedBins(bins, palette().categories.slice(0, drawn), full);
  fill(
    strip,
    axis(recording.span, pixels),
    h(
      'div',
      { class: 'plot', title: 'Drag to choose a span' },
      chart(pixels, STRIP_HEIGHT, paint),
      brush(app, recording.span, 'strip'),
    ),
  );
}
