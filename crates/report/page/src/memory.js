// A process's track in the timeline: its heap's size, and its collections.

import { describeCollection } from './collections.js';
import { h } from './dom.js';
import { remembered } from './remembered.js';
import { bytes } from './text.js';

/** What fills a track's height. It is the same for all processes, so that they can be compared. */
const memoryScales = remembered((/** @type {Data} */ { processes, collections }) => ({
  size: processes
    .flatMap(({ heap }) => heap)
    .reduce((most, one) => Math.max(most, one.resident ?? 0, one.heap ?? 0), 1),
  pause: collections.reduce((most, one) => Math.max(most, one.longest), 1),
}));

/**
 * @param {Data} data
 * @param {number} process
 * @param {Span} window
 * @param {Record<'heap' | 'resident' | 'minor' | 'major', string>} colours
 * @returns {(context: CanvasRenderingContext2D, width: number, height: number) => void}
 */
export function memoryChart(data, process, { from, to }, colours) {
  const { size, pause } = memoryScales(data);
  return (context, width, height) => {
    /** @param {number} time */
    const x = (time) => ((time - from) * width) / (to - from);
    for (const key of /** @type {const} */ (['resident', 'heap'])) {
      const points = data.processes[process].heap.filter((reading) => reading[key] !== null);
      if (points.length === 0) continue;
      context.beginPath();
      context.moveTo(x(points[0].time), height);
      for (const reading of points)
        context.lineTo(x(reading.time), height * (1 - (0.9 * (reading[key] ?? 0)) / size));
      context.lineTo(x(points[points.length - 1].time), height);
      context.fillStyle = colours[key];
      context.fill();
    }
    for (const one of data.collections) {
      if (one.process !== process) continue;
      const tall = height * (0.1 + (0.8 * one.longest) / pause);
      const wide = Math.max(x(one.from + one.longest) - x(one.from), 2 * devicePixelRatio);
      context.fillStyle = one.majors ? colours.major : colours.minor;
      context.fillRect(x(one.from), height - tall, wide, tall);
    }
  };
}

/**
 * The collection whose bar is at a time.
 * @param {Data} data
 * @param {number} process
 * @param {number} time
 * @param {number} slack How far away it may be.
 */
export function collectionAt({ collections }, process, time, slack) {
  const near = [...collections.keys()].filter((id) => {
    const one = collections[id];
    return (
      one.process === process && one.from - slack <= time && time <= one.from + one.longest + slack
    );
  });
  return near.sort((a, b) => collections[b].longest - collections[a].longest).at(0);
}

/**
 * @param {Data} data
 * @param {number} process
 * @param {number} time
 * @param {number} slack
 */
export function describeMemory(data, process, time, slack) {
  const { heap } = data.processes[process];
  const reading = heap.findLast((one) => one.time <= time) ?? heap.at(0);
  const sizes = [
    reading?.heap && `heap ${bytes(reading.heap)}`,
    reading?.resident && `resident ${bytes(reading.resident)}`,
  ];
  const id = collectionAt(data, process, time, slack);
  return [
    h('div', {}, sizes.filter(Boolean).join(' · ')),
    id !== undefined && h('div', {}, describeCollection(data, data.collections[id])),
  ];
}
