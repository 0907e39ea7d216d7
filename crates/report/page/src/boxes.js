// The flame graph's tree, which grows only as far as it is looked at, and its layout.

import { CATEGORY } from './categories.js';
import { sum } from './totals.js';

/** More boxes than this would make the page slow, so the narrowest are left out. */
const MOST_BOXES = 5000;
/** A chain is this many boxes or more, which keep this much of the first one's weight. */
const SHORTEST_CHAIN = 4;
const CHAIN_KEEPS = 0.93;

export class BoxTree {
  #data;
  #inverted;
  /** The first boxes of the chains that the reader has opened. @type {Set<Box>} */
  opened = new Set();

  /**
   * @param {Data} data
   * @param {Stack[]} stacks
   * @param {boolean} inverted
   */
  constructor(data, stacks, inverted) {
    this.#data = data;
    this.#inverted = inverted;
    const weight = sum(stacks.map((stack) => stack.weight));
    /** @type {Box} */
    this.root = {
      step: 0,
      parent: null,
      depth: 0,
      weight,
      compiled: 0,
      recovered: undefined,
      stacks,
    };
  }

  /**
   * Heaviest first. A stack that waits or collects ends in a box that says so.
   * @param {Box} parent
   */
  children(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<number, Box>} */
    const boxes = new Map();
    for (const stack of parent.stacks) {
      const { frames, category, weight } = stack;
      const length = frames.length + Number(category >= CATEGORY.gc);
      if (parent.depth >= length) continue;
      const index = this.#inverted ? length - 1 - parent.depth : parent.depth;
      const frame = index < frames.length ? this.#data.frames[frames[index]] : null;
      const step = frame ? frame.func : ~category;
      let box = boxes.get(step);
      if (!box) {
        const recovered = frame?.recovered;
        box = {
          step,
          parent,
          depth: parent.depth + 1,
          weight: 0,
          compiled: 0,
          recovered,
          stacks: [],
        };
        boxes.set(step, box);
      }
      box.weight += weight;
      if (frame?.compiled) box.compiled += weight;
      if (!frame?.recovered) box.recovered = undefined;
      box.stacks.push(stack);
    }
    parent.stacks = [];
    parent.children = [...boxes.values()].sort((a, b) => b.weight - a.weight || a.step - b.step);
    return parent.children;
  }

  /**
   * The box at the end of these steps, or the last one on the way that exists.
   * @param {number[]} steps
   */
  follow(steps) {
    let box = this.root;
    for (const step of steps) {
      const next = this.children(box).find((child) => child.step === step);
      if (!next) break;
      box = next;
    }
    return box;
  }

  /**
   * The boxes from this one on that only hand its weight down through a framework.
   * @param {Box} first
   */
  #chain(first) {
    const chain = [];
    let inFramework = 0;
    for (let box = first; box.step >= 0 && !this.#data.funcs[box.step].isOwn; ) {
      const next = this.children(box).at(0);
      if (!next || next.weight < first.weight * CHAIN_KEEPS) break;
      chain.push(box);
      if (this.#data.funcs[box.step].isFramework) inFramework = chain.length;
      box = next;
    }
    // The last method of the framework says what the chain led to, and stays.
    return inFramework > SHORTEST_CHAIN ? chain.slice(0, inFramework - 1) : null;
  }

  /**
   * Row by row, and from left to right.
   * @param {Box} top
   * @param {number} narrowest As a share of the width.
   * @param {boolean} shortened
   * @returns {Placed[]}
   */
  layout(top, narrowest, shortened) {
    /** @type {(Placed & { isOpened: boolean })[]} */
    const placed = [{ box: top, chain: null, row: 0, left: 0, width: 1, isOpened: false }];
    for (const outer of placed) {
      let left = outer.left;
      const children = this.children(outer.chain?.at(-1) ?? outer.box);
      for (const box of children) {
        const width = box.weight / top.weight;
        if (width < narrowest) break;
        const goesOn = outer.isOpened && box.weight >= outer.box.weight * CHAIN_KEEPS;
        const isOpened = goesOn || this.opened.has(box);
        const mayShorten = shortened && !isOpened && outer.box !== this.root && !outer.chain;
        const chain = mayShorten ? this.#chain(box) : null;
        placed.push({ box, chain, row: outer.row + 1, left, width, isOpened });
        left += width;
      }
      if (placed.length > MOST_BOXES) {
        return narrowest < 0.1 ? this.layout(top, narrowest * 2, shortened) : placed;
      }
    }
    return placed;
  }
}

/**
 * A box's ancestors and itself, without the root.
 * @param {Box} last
 */
export function pathTo(last) {
  const path = [];
  for (let box = last; box.parent; box = box.parent) path.push(box);
  return path.reverse();
}
