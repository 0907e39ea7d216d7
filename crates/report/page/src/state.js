// The reader's choices, and the address that holds all of them: `#/flame?weight=cpu&zoom=3,41`.

import { CATEGORY_KEYS } from './categories.js';
import { VIEWS } from './recording.js';

/**
 * How one choice stands in the address. Anyone can edit that, so `read` gives undefined for text
 * that names nothing in this recording.
 * @template T
 * @typedef {{ initial: T, read(text: string): T | undefined, write(value: T): string }} Field
 */

/**
 * @template {string | null} T
 * @param {T[]} values
 * @param {T} initial
 * @returns {Field<T>}
 */
function wordField(values, initial) {
  return { initial, read: (text) => values.find((value) => value === text), write: String };
}

/**
 * @param {boolean} initial
 * @returns {Field<boolean>}
 */
function switchField(initial) {
  const read = (/** @type {string} */ text) =>
    text === 'on' ? true : text === 'off' ? false : undefined;
  return { initial, read, write: (isOn) => (isOn ? 'on' : 'off') };
}

/**
 * @param {string} text
 * @param {number} limit
 */
function numberBelow(text, limit) {
  return /^\d+$/.test(text) && Number(text) < limit ? Number(text) : undefined;
}

/**
 * @template {number | null} T
 * @param {number} limit
 * @param {T} initial
 * @returns {Field<T | number>}
 */
function numberField(limit, initial) {
  return { initial, read: (text) => numberBelow(text, limit), write: String };
}

/**
 * @param {number[]} limits That of each item. The last is also that of all further ones.
 * @returns {Field<number[]>}
 */
function listField(...limits) {
  /** @param {string} text */
  function read(text) {
    const items = text.split(',');
    const numbers = items.flatMap(
      (item, i) => numberBelow(item, limits[Math.min(i, limits.length - 1)]) ?? [],
    );
    return numbers.length === items.length ? numbers : undefined;
  }
  return { initial: [], read, write: String };
}

/**
 * In seconds, to the microsecond.
 * @returns {Field<Span | null>}
 */
function spanField() {
  /** @param {string} text */
  function read(text) {
    const [from, to] = text.split('-').map((seconds) => Math.round(Number(seconds) * 1e6) * 1e3);
    return from < to && to < Number.MAX_SAFE_INTEGER ? { from, to } : undefined;
  }
  const seconds = (/** @type {number} */ ns) => Math.round(ns / 1e3) / 1e6;
  return {
    initial: null,
    read,
    write: (span) => (span ? `${seconds(span.from)}-${seconds(span.to)}` : ''),
  };
}

/**
 * @param {Data} data
 * @returns {Tab[]}
 */
export function tabsOf({ isTimed, endpoints }) {
  /** @type {Tab[]} */
  const tabs = ['overview', 'flame', 'timeline', 'functions', 'origins', 'endpoints'];
  return tabs.filter((tab) => {
    if (tab === 'endpoints') return isTimed && endpoints.length > 0;
    return tab !== 'timeline' || isTimed;
  });
}

/**
 * @param {Recording} recording
 * @returns {{ [K in keyof State]: Field<State[K]> }}
 */
function fieldsOf(recording) {
  const { initial, weights, origins, threads, funcs, groups, nodes } = recording;
  return {
    tab: wordField(tabsOf(recording), 'overview'),
    weight: wordField(
      weights.map(({ name }) => name),
      initial.weight,
    ),
    view: wordField(VIEWS, initial.view),
    recovered: switchField(initial.recovered),
    folding: switchField(initial.fold.length > 0),
    folded: listField(origins.length),
    unfolded: listField(origins.length),
    span: spanField(),
    threads: listField(threads.length),
    category: numberField(CATEGORY_KEYS.length, null),
    idle: switchField(initial.idle),
    endpoint: numberField(recording.endpoints.length, null),
    request: numberField(recording.requests.length, null),
    search: { initial: '', read: String, write: String },
    inverted: switchField(false),
    shortened: switchField(true),
    zoom: listField(groups.node.length, nodes.parent.length),
    opened: listField(funcs.length),
    window: spanField(),
    collection: numberField(recording.collections.length, null),
    tracks: numberField(Number.MAX_SAFE_INTEGER, 40),
    func: numberField(funcs.length, null),
    sort: wordField(['self', 'total', 'name', 'place'], 'self'),
    reversed: switchField(false),
    rows: numberField(Number.MAX_SAFE_INTEGER, 100),
    theme: wordField([null, 'light', 'dark'], null),
  };
}

/**
 * The time that the reader has chosen, by dragging or by picking a request.
 * @param {Data} data
 * @param {State} state
 * @returns {Span | null}
 */
export function chosenSpan({ requests }, { span, request }) {
  return span ?? (request === null ? null : requests[request]);
}

/** Turns a state into an address and back. */
export class Addresses {
  #data;
  /** @type {[keyof State, Field<unknown>][]} */
  #fields;

  /** @param {Recording} recording */
  constructor(recording) {
    this.#data = recording;
    this.#fields = /** @type {never} */ (Object.entries(fieldsOf(recording)));
  }

  /**
   * It names only what differs from the first view.
   * @param {State} state
   */
  of(state) {
    const query = new URLSearchParams();
    for (const [name, { write, initial }] of this.#fields) {
      const text = write(state[name]);
      if (name !== 'tab' && text !== write(initial)) query.set(name, text);
    }
    const text = String(query).replaceAll('%2C', ',');
    return `#/${state.tab}${text && `?${text}`}`;
  }

  /**
   * @param {string} address
   * @param {State} [before] An equal choice stays the same object, so that results can be kept.
   */
  stateAt(address, before) {
    const query = new URLSearchParams(address.replace(/^#\/(\w*)\??/, 'tab=$1&'));
    const choices = this.#fields.map(([name, { read, write, initial }]) => {
      const text = query.get(name);
      const value = text === null ? initial : (read(text) ?? initial);
      return [name, before && write(before[name]) === write(value) ? before[name] : value];
    });
    /** @type {State} */
    const state = Object.fromEntries(choices);
    // The timeline's zoom and its collection last only as long as the span that they belong to.
    const [span, { window }] = [chosenSpan(this.#data, state), state];
    if (!span || (window && (span.to <= window.from || window.to <= span.from)))
      state.window = null;
    if (!state.span) state.collection = null;
    return state;
  }
}
