// What src/html/ writes, and what the page makes of it. Times are in nanoseconds.

type Kind = 'ruby' | 'cfunc' | 'native' | 'jit' | 'dotnet' | 'gap';
type View = 'mixed' | 'ruby' | 'native' | 'all';
type Weight = 'wall' | 'cpu' | 'allocations';
type Tab = 'overview' | 'flame' | 'timeline' | 'functions' | 'origins';
type Span = { from: number; to: number };

interface Origin {
  name: string;
  kind: 'app' | 'gem' | 'stdlib' | 'assembly' | 'library';
}

interface Func {
  name: string;
  kind: Kind;
  /** Indices into `files` and `origins`. */
  file: number | null;
  package: number | null;
  library: number | null;
  /** Whether it is the program's own code, and whether a framework's. */
  isOwn: boolean;
  isFramework: boolean;
  /** Whether the fold switch hides it at first. */
  isFolded: boolean;
}

interface Frame {
  func: number;
  file?: number;
  line?: number;
  /** A bit for each of `VIEWS` that shows it. */
  views: number;
  compiled?: boolean;
  recovered?: string;
  /** In the Ruby view, this frame takes the place of both it and its caller. */
  merged?: number;
}

interface SourceFile {
  path: string;
  /** The lines around those that were sampled, by number. */
  lines?: Record<number, string>;
  /** Why there are none, or how they are known to be right if not by a checksum. */
  note?: string;
}

interface Collection {
  start: number;
  collections: number;
  pause: number;
  longest: number;
  /** How many of them were major. */
  majors: number;
  reason: string | null;
  cause: string | null;
}

interface Process {
  pid: number;
  title: string;
  runtime: string | null;
  collections: Collection[];
  heap: { time: number; heap: number | null; resident: number | null }[];
}

interface Thread {
  process: number;
  tid: number | null;
  name: string;
}

interface Data {
  /** False for collapsed stacks, whose weights are counts of samples. */
  isTimed: boolean;
  span: Span;
  startedMs: number;
  backend: string;
  rateHz: number;
  lost: number;
  notes: string[];
  /** The command that adds source text, if the page was made without. */
  sourceCommand: string | null;
  /** `Managed` if there are frames of both. */
  language: 'Ruby' | '.NET' | 'Managed' | null;
  weights: Weight[];
  initial: { weight: Weight; view: View; recovered: boolean; fold: string[] };
  processes: Process[];
  threads: Thread[];
  origins: Origin[];
  files: SourceFile[];
  funcs: Func[];
  frames: Frame[];
  /** The frame that stands for an empty stack. */
  emptyFrame: number;
}

interface Recording extends Data {
  /** The tree of stacks. Node 0 is the empty stack. */
  nodes: Record<'parent' | 'frame', Int32Array>;
  /** Each stack, with what was being done in it. */
  groups: Record<'node' | 'category' | 'holdsGvl', Int32Array>;
  /** Each sample and interval. */
  moments: Record<'group' | 'thread' | 'quality', Int32Array> &
    Record<'start' | 'samples' | Weight, Float64Array>;
}

/** What the reader has chosen. A field is replaced and never changed, so that results can be kept. */
interface State {
  tab: Tab;
  weight: Weight;
  view: View;
  recovered: boolean;
  folding: boolean;
  /** For each function, whether folding hides it. */
  folded: boolean[];
  span: Span | null;
  threads: Set<number> | null;
  category: number | null;
  withoutBlocked: boolean;
  search: string;
  inverted: boolean;
  shortened: boolean;
  /** The steps from the flame graph's root to the box that fills it. */
  zoom: number[];
  /** The part of the recording that the timeline shows. */
  window: Span;
  trackLimit: number;
  func: number | null;
  sort: { by: 'self' | 'total' | 'name' | 'place'; descending: boolean };
  rowLimit: number;
}

interface Stack {
  /** Root first, and never empty. */
  frames: Int32Array;
  weight: number;
  category: number;
  holdsGvl: boolean;
}

/** What the chosen span and threads hold. */
interface Sums {
  byGroup: Float64Array;
  byCategory: number[];
  byQuality: number[];
}

interface Totals {
  self: Float64Array;
  total: Float64Array;
  /** The total of each key in each category. */
  byCategory: Float64Array;
}

interface App {
  recording: Recording;
  state: State;
  update(changes: Partial<State>): void;
  sums(): Sums;
  stacks(): Stack[];
  unfoldedStacks(): Stack[];
  /** The weight of all of `stacks()`. */
  whole(): number;
  functionTotals(): Totals;
  /** For each function, whether the search finds it; null if there is no search. */
  matches(): boolean[] | null;
  /** A weight, in its unit. */
  amount(weight: number): string;
}

/** A box of the flame graph. */
interface Box {
  /** A function, or the complement of a category. */
  step: number;
  parent: Box | null;
  depth: number;
  weight: number;
  /** How much of it ran as JIT code. */
  compiled: number;
  /** How it was recovered, if it always was. */
  recovered: string | undefined;
  stacks: Stack[];
  children?: Box[];
}

/** A box as it is drawn. `left` and `width` are shares of the graph's width. */
interface Placed {
  box: Box;
  /** The boxes that it stands for, if it is a shortened chain. */
  chain: Box[] | null;
  row: number;
  left: number;
  width: number;
}

type Child = Node | string | null | false | undefined | Child[];
