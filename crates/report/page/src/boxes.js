// The flame graph's tree, which grows only as far as it is looked at, and its layout.

import { CATEGORY, CATEGORY_COUNT, waitName } from './categories.js';
import { leafFirst } from './lens.js';
import { weightOf } from './totals.js';

/** More boxes than this would make the page slow, so the narrowest are left out. */
const MOST_BOXES = 5000;
/** A chain is this many boxes or more, which keep this much of the first one's weight. */
const SHORTEST_CHAIN = 4;
const CHAIN_KEEPS = 0.93;

/**
 * The category of a step that is no function.
 * @param {number} step
 */
export function stepCategory(step) {
  return ~step % CATEGORY_COUNT;
}

/**
 * @param {Data} data
 * @param {number} step
 */
export function stepName(data, step) {
  if (step >= 0) return data.funcs[step].name;
  return waitName(data, stepCategory(step), Math.floor(~step / CATEGORY_COUNT));
}

export class BoxTree {
  #recording;
  #lens;
  #inverted;

  /**
   * @param {Recording} recording
   * @param {Lens} lens
   * @param {Stack[]} stacks
   * @param {boolean} inverted
   */
  constructor(recording, lens, stacks, inverted) {
    this.#recording = recording;
    this.#lens = lens;
    this.#inverted = inverted;
    const paths = stacks.map(({ group, weight }) => ({ group, weight, nodes: this.#nodes(group) }));
    /** @type {Box} */
    this.root = { step: 0, parent: null, depth: 0, weight: weightOf(stacks), compiled: 0, paths };
  }

  /**
   * A group's nodes, from the top of the graph. A stack that waits or collects ends in a step that
   * says so, which is negative.
   * @param {number} group
   */
  #nodes(group) {
    const { node, category, descriptor } = this.#recording.groups;
    const nodes = leafFirst(this.#lens, this.#lens.shown[node[group]]);
    if (category[group] >= CATEGORY.gc) {
      nodes.unshift(~(category[group] + CATEGORY_COUNT * descriptor[group]));
    }
    return this.#inverted ? nodes : nodes.reverse();
  }

  /** @param {number} node */
  #step(node) {
    return node < 0 ? node : this.#lens.func[node];
  }

  /**
   * Heaviest first.
   * @param {Box} parent
   */
  children(parent) {
    if (parent.children) return parent.children;
    /** @type {Map<number, Box>} */
    const boxes = new Map();
    for (const path of parent.paths) {
      if (parent.depth >= path.nodes.length) continue;
      const node = path.nodes[parent.depth];
      const frame = node < 0 ? null : this.#recording.frames[this.#lens.frame[node]];
      const step = this.#step(node);
      let box = boxes.get(step);
      if (!box) {
        const [depth, recovered] = [parent.depth + 1, frame?.recovered];
        box = { step, parent, depth, weight: 0, compiled: 0, recovered, paths: [] };
        boxes.set(step, box);
      }
      box.weight += path.weight;
      if (frame?.compiled) box.compiled += path.weight;
      if (!frame?.recovered) box.recovered = undefined;
      box.paths.push(path);
    }
    parent.children = [...boxes.values()].sort((a, b) => b.weight - a.weight || a.step - b.step);
    return parent.children;
  }

  /**
   * The box at the end of these nodes, or the last one on the way that exists.
   * @param {number[]} nodes
   */
  #follow(nodes) {
    let box = this.root;
    for (const node of nodes) {
      const step = this.#step(node);
      const next = this.children(box).find((child) => child.step === step);
      if (!next) break;
      box = next;
    }
    return box;
  }

  /**
   * A zoom names a frame of one recorded stack, and so means something in every view.
   * @param {Box} box
   * @returns {State['zoom']}
   */
  zoomOf({ parent, paths, depth }) {
    if (!parent) return [];
    const { group, nodes } = paths.reduce((most, path) =>
      path.weight > most.weight ? path : most,
    );
    return nodes[depth - 1] < 0 ? [group] : [group, nodes[depth - 1]];
  }

  /**
   * The box of a zoom. If the view hides its frame, that is the box of the nearest caller.
   * @param {State['zoom']} zoom
   * @returns {{ top: Box, isMissing: boolean }} It is missing if the selection has none of it.
   */
  boxOf(zoom) {
    if (zoom.length === 0) return { top: this.root, isMissing: false };
    const nodes = this.#nodes(zoom[0]);
    // How many steps lie between the stack's root and the box, both included.
    let height = nodes.length;
    if (zoom.length > 1) {
      const shown = this.#lens.shown[zoom[1]];
      height = shown === 0 && !nodes.includes(0) ? 0 : leafFirst(this.#lens, shown).length;
    }
    const length = this.#inverted ? nodes.length - Math.max(height, 1) + 1 : height;
    const top = this.#follow(nodes.slice(0, length));
    return { top, isMissing: top.depth < length };
  }

  /**
   * The stacks that have a step that fits, in this box or below it, and how deep that step is.
   * @param {Box} top
   * @param {(step: number) => boolean} fits
   */
  pathsWith(top, fits) {
    return top.paths.flatMap((path) => {
      for (let depth = Math.max(top.depth, 1); depth <= path.nodes.length; depth++) {
        if (fits(this.#step(path.nodes[depth - 1]))) return [{ ...path, depth }];
      }
      return [];
    });
  }

  /**
   * The outermost boxes that fit, heaviest first.
   * @param {(step: number) => boolean} fits
   */
  boxesWith(fits) {
    const found = this.pathsWith(this.root, fits);
    const boxes = new Set(found.map(({ nodes, depth }) => this.#follow(nodes.slice(0, depth))));
    return [...boxes].sort((a, b) => b.weight - a.weight);
  }

  /**
   * The boxes from this one on that only hand its weight down through a framework.
   * @param {Box} first
   */
  #chain(first) {
    const { funcs } = this.#recording;
    const chain = [];
    let inFramework = 0;
    for (let box = first; box.step >= 0 && !funcs[box.step].isOwn && !funcs[box.step].change; ) {
      const next = this.children(box).at(0);
      if (!next || next.weight < first.weight * CHAIN_KEEPS) break;
      chain.push(box);
      if (funcs[box.step].isFramework) inFramework = chain.length;
      box = next;
    }
    // The last method of the framework says what the chain led to, and stays.
    return inFramework > SHORTEST_CHAIN ? chain.slice(0, inFramework - 1) : null;
  }

  /**
   * Row by row, and from left to right.
   * @param {Box} top
   * @param {number} narrowest As a share of the width.
   * @param {Pick<State, 'shortened' | 'opened'>} chains
   * @returns {Placed[]}
   */
  layout(top, narrowest, chains) {
    /** @type {(Placed & { isOpened: boolean })[]} */
    const placed = [{ box: top, chain: null, row: 0, left: 0, width: 1, isOpened: false }];
    for (const outer of placed) {
      let left = outer.left;
      const children = this.children(outer.chain?.at(-1) ?? outer.box);
      for (const box of children) {
        const width = box.weight / top.weight;
        if (width < narrowest) break;
        const goesOn = outer.isOpened && box.weight >= outer.box.weight * CHAIN_KEEPS;
        const isOpened = goesOn || chains.opened.includes(box.step);
        const mayShorten = chains.shortened && !isOpened && outer.box !== this.root && !outer.chain;
        const chain = mayShorten ? this.#chain(box) : null;
        placed.push({ box, chain, row: outer.row + 1, left, width, isOpened });
        left += width;
      }
      if (placed.length > MOST_BOXES) {
        return narrowest < 0.1 ? this.layout(top, narrowest * 2, chains) : placed;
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
