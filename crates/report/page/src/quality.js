// How far the samples can be trusted.

import { h } from './dom.js';
import { counted, grouped, percent } from './text.js';
import { sum } from './totals.js';
import { card, note } from './widgets.js';

/** @param {App} app */
export function qualityCard(app) {
  const { backend, rateHz, lost, notes, isTimed } = app.recording;
  const counts = app.sums().byQuality;
  const taken = sum(counts);
  const meanings = [
    ['exact', 'The stack reaches its root, with no gap'],
    ['transitional', 'Caught inside a call or return: only the leaf may be off'],
    ['partial', 'The stack has a gap'],
  ];
  const shares = meanings.map(([name, title], quality) =>
    h('span', { title }, h('b', {}, percent(counts[quality], taken)), ` ${name}`),
  );
  const losses = h(
    'span',
    { title: 'Due and not taken, in the whole recording' },
    h('b', {}, grouped(lost)),
    ' lost',
  );
  return card(
    'Quality of the samples',
    isTimed &&
      `${counted(taken, 'sample')} by ${backend === 'ebpf' ? 'eBPF' : backend} at ${rateHz} Hz`,
    isTimed
      ? h('p', { class: 'quality' }, taken > 0 && shares, losses)
      : note(
          'Collapsed stacks have counts alone: no times, threads or quality. A frame’s kind is told from its name.',
        ),
    isTimed && taken < 100 && note('With so few samples on the CPU, its shares are rough.'),
    notes.map((text) => note(text)),
  );
}
