// Choosing a span of time, by dragging or by keys.

import { placeInWindow } from './charts.js';
import { h, hideTooltip } from './dom.js';
import { chosenSpan } from './state.js';
import { duration } from './text.js';

/** A shorter drag is a click, which clears the span. */
const DRAG_PIXELS = 4;
/** An arrow key moves by this share of the window. */
const KEY_STEP = 1 / 40;

/**
 * The span after an arrow key. With Shift, only its end moves.
 * @param {Span | null} span
 * @param {Span} window
 * @param {KeyboardEvent} event
 * @returns {Span}
 */
function moved(span, window, event) {
  const step = (window.to - window.from) * KEY_STEP;
  if (!span) return { from: window.from, to: window.from + 4 * step };
  const wanted = event.key === 'ArrowLeft' ? -step : step;
  const shift = Math.min(wanted, window.to - span.to);
  if (event.shiftKey) return { from: span.from, to: Math.max(span.to + shift, span.from + step) };
  const both = Math.max(shift, window.from - span.from);
  return { from: span.from + both, to: span.to + both };
}

/**
 * A layer over charts of a window. It shows the chosen span, and lets another be chosen.
 * @param {App} app
 * @param {Span} window
 * @param {string} key
 * @param {(event: PointerEvent) => Partial<State> | null} [clicked] What a click there chooses.
 */
export function brush(app, window, key, clicked) {
  const length = window.to - window.from;
  const shown = h('div', { class: 'span' });
  /** @param {Span | null} span */
  function show(span) {
    shown.hidden = !span;
    if (!span) return;
    shown.style.cssText = placeInWindow(span, window);
    shown.dataset.length = duration(span.to - span.from);
  }
  show(chosenSpan(app.recording, app.state));

  /** @type {number | null} */
  let anchor = null;
  /** @param {PointerEvent} event */
  function dragged(event) {
    if (anchor === null || Math.abs(event.clientX - anchor) < DRAG_PIXELS) return null;
    const { left, width } = layer.getBoundingClientRect();
    const times = [anchor, event.clientX].map(
      (x) => window.from + length * Math.min(Math.max((x - left) / width, 0), 1),
    );
    return { from: Math.min(...times), to: Math.max(...times) };
  }

  const layer = h(
    'div',
    {
      class: 'brush',
      tabindex: 0,
      role: 'application',
      'data-key': key,
      'aria-label': 'Time. Arrow keys move the chosen span, and with Shift its end.',
      /** @param {PointerEvent} event */
      pointerdown(event) {
        if (event.button !== 0) return;
        anchor = event.clientX;
        layer.setPointerCapture(event.pointerId);
        hideTooltip();
      },
      /** @param {PointerEvent} event */
      pointermove: (event) => anchor !== null && show(dragged(event)),
      /** @param {PointerEvent} event */
      pointerup(event) {
        if (anchor === null) return;
        const span = dragged(event);
        app.update((!span && clicked?.(event)) || { span, collection: null });
      },
      pointercancel: () => app.update({}),
      /** @param {KeyboardEvent} event */
      keydown(event) {
        if (event.key !== 'ArrowLeft' && event.key !== 'ArrowRight') return;
        event.preventDefault();
        app.update({ span: moved(app.state.span, window, event), collection: null }, 'span');
      },
    },
    shown,
  );
  return layer;
}
