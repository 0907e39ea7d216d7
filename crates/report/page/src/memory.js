// A process's track in the timeline: its heap's size, and its collections.

import { h } from './dom.js';
import { bytes, duration } from './text.js';

/**
 * @param {Process} process
 * @param {Span} window
 * @param {Record<'heap' | 'resident' | 'minor' | 'major', string>} colours
 * @returns {(context: CanvasRenderingContext2D, width: number, height: number) => void}
 */
export function memoryChart({ heap, collections }, { from, to }, colours) {
  return (context, width, height) => {
    /** @param {number} time */
    const x = (time) => ((time - from) * width) / (to - from);
    const most =
      heap.reduce((all, one) => Math.max(all, one.resident ?? 0, one.heap ?? 0), 1) * 1.1;
    for (const key of /** @type {const} */ (['resident', 'heap'])) {
      const points = heap.filter((reading) => reading[key] !== null);
      if (points.length === 0) continue;
      context.beginPath();
      context.moveTo(x(points[0].time), height);
      for (const reading of points)
        context.lineTo(x(reading.time), height * (1 - (reading[key] ?? 0) / most));
      context.lineTo(x(points[points.length - 1].time), height);
      context.fillStyle = colours[key];
      context.fill();
    }
    const longest = collections.reduce((all, one) => Math.max(all, one.longest), 1);
    for (const one of collections) {
      const tall = height * (0.2 + (0.7 * one.longest) / longest);
      const wide = Math.max(x(one.start + one.longest) - x(one.start), 2 * devicePixelRatio);
      context.fillStyle = one.majors ? colours.major : colours.minor;
      context.fillRect(x(one.start), height - tall, wide, tall);
    }
  };
}

/**
 * @param {Process} process
 * @param {number} time
 * @param {number} slack How far away a collection may be.
 */
export function describeMemory({ heap, collections }, time, slack) {
  const reading = heap.findLast((one) => one.time <= time) ?? heap.at(0);
  const sizes = [
    reading?.heap && `heap ${bytes(reading.heap)}`,
    reading?.resident && `resident ${bytes(reading.resident)}`,
  ];
  const near = collections.filter(
    ({ start, longest }) => start - slack <= time && time <= start + longest + slack,
  );
  const one = near.sort((a, b) => b.longest - a.longest).at(0);
  const pauses = one?.pause
    ? `paused ${duration(one.pause)}, at most ${duration(one.longest)} at once`
    : 'found by polling';
  return [
    h('div', {}, sizes.filter(Boolean).join(' · ')),
    one &&
      h(
        'div',
        {},
        h('b', {}, one.majors ? 'Major GC' : 'Minor GC'),
        one.reason && ` (${one.reason})`,
        `: ${pauses}`,
      ),
    one?.cause && h('div', { class: 'name dim' }, one.cause),
  ];
}
