// Drawing time on canvases.

import { CATEGORY_COUNT, CATEGORY_KEYS } from './categories.js';
import { h } from './dom.js';

/**
 * Divides a window of time into bins, and sums each track's wall time in them by category.
 * @param {Recording} recording
 * @param {Span} window
 * @param {number} pixels
 * @param {number[]} trackOf Each thread's track, or -1.
 * @param {number} tracks
 * @param {number | null} endpoint Only its time counts.
 */
export function binned(
  { moments, groups, rateHz },
  { from, to },
  pixels,
  trackOf,
  tracks,
  endpoint,
) {
  // Bins shorter than a sampling period would show the sampling, and not the program.
  const count = Math.max(1, Math.round(Math.min(pixels / 2, ((to - from) * rateHz) / 1e9)));
  const scale = count / (to - from);
  const bins = Array.from({ length: tracks }, () => new Float32Array(count * CATEGORY_COUNT));
  const { start, wall, thread, group } = moments;
  for (let i = 0; i < start.length && start[i] < to; i++) {
    const track = bins[trackOf[thread[i]]];
    if (!track || (endpoint !== null && groups.endpoint[group[i]] !== endpoint + 1)) continue;
    const category = groups.category[group[i]];
    const first = Math.max((start[i] - from) * scale, 0);
    const last = Math.min((start[i] + wall[i] - from) * scale, count);
    for (let bin = first | 0; bin < last; bin++) {
      track[bin * CATEGORY_COUNT + category] += Math.min(bin + 1, last) - Math.max(bin, first);
    }
  }
  return bins;
}

/**
 * The colours that the style sheet gives these names, in the theme of the moment.
 * @param {string[]} names
 */
function resolved(names) {
  const probe = document.body.appendChild(h('i'));
  const colours = names.map((name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  });
  probe.remove();
  return colours;
}

export function palette() {
  const [heap, resident, minor, major] = resolved(['heap', 'resident', 'gc', 'gc-major']);
  return { categories: resolved(CATEGORY_KEYS), heap, resident, minor, major };
}

/**
 * @param {number} width
 * @param {number} height
 * @param {(context: CanvasRenderingContext2D, width: number, height: number) => void} paint
 * It works in the screen's own pixels.
 */
export function chart(width, height, paint) {
  const size = {
    width: Math.round(width * devicePixelRatio),
    height: Math.round(height * devicePixelRatio),
  };
  const canvas = h('canvas', { ...size, style: `height:${height}px` });
  const context = canvas.getContext('2d');
  if (context) paint(context, size.width, size.height);
  return canvas;
}

/**
 * Stacks each bin's categories from the bottom up.
 * @param {Float32Array} bins
 * @param {string[]} colours A category that has none is left out.
 * @param {number} full The sum that fills the height. A bin with more is squeezed.
 * @returns {Parameters<typeof chart>[2]}
 */
export function stackedBins(bins, colours, full) {
  return (context, width, height) => {
    const count = bins.length / CATEGORY_COUNT;
    for (let bin = 0; bin < count; bin++) {
      const shares = bins.subarray(bin * CATEGORY_COUNT, bin * CATEGORY_COUNT + colours.length);
      const scale =
        height /
        Math.max(
          full,
          shares.reduce((all, share) => all + share, 0),
        );
      const left = Math.round((bin * width) / count);
      const right = Math.round(((bin + 1) * width) / count);
      let below = 0;
      shares.forEach((share, category) => {
        if (share === 0) return;
        const [bottom, top] = [Math.round(below * scale), Math.round((below + share) * scale)];
        context.fillStyle = colours[category];
        context.fillRect(left, height - top, right - left, top - bottom);
        below += share;
      });
    }
  };
}

/**
 * Where a span lies in a window, as a style.
 * @param {Span} span
 * @param {Span} window
 */
export function placeInWindow(span, { from, to }) {
  const share = (/** @type {number} */ time) => (100 * time) / (to - from);
  return `left:${share(span.from - from)}%;width:${share(span.to - span.from)}%`;
}

/**
 * Round times along a window.
 * @param {Span} window
 * @param {number} pixels
 */
export function axis({ from, to }, pixels) {
  const least = Math.max(((to - from) * 80) / pixels, 1e3);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const [unit, name] = to < 1e9 ? [1e6, 'ms'] : [1e9, 's'];
  const ticks = [];
  for (let time = Math.ceil(from / step) * step; time < to - least / 2; time += step) {
    const style = `left:${(100 * (time - from)) / (to - from)}%`;
    ticks.push(h('span', { style }, `${Number((time / unit).toPrecision(12))} ${name}`));
  }
  return h('div', { class: 'axis', 'aria-hidden': 'true' }, ticks);
}
