// What src/html/ writes, and what the page makes of it. Times are in nanoseconds.

type Kind = 'ruby' | 'cfunc' | 'native' | 'jit' | 'dotnet' | 'kernel' | 'gap';
type View = 'mixed' | 'ruby' | 'native' | 'all';
type Tab = 'overview' | 'flame' | 'timeline' | 'functions' | 'origins' | 'endpoints';
type Span = { from: number; to: number };
type Column = Uint8Array | Uint16Array | Uint32Array | Float64Array;

interface Uint8ArrayConstructor {
  fromBase64?(text: string): Uint8Array<ArrayBuffer>;
}

/** What sizes can stand for. */
interface Weight {
  name: string;
  label: string;
  meaning: string;
  unit: 'time' | 'sample' | 'object' | 'byte' | 'share';
}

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
  isOwn?: true;
  isFramework?: true;
  /** Whether the fold switch hides it at first. */
  isFolded?: true;
  /** In a comparison, its significant change. */
  change?: 'grown' | 'shrunk';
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

/** With several pauses, it ends where the next one begins. */
interface Collection extends Span {
  process: number;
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
  heap: { time: number; heap: number | null; resident: number | null }[];
}

interface Thread {
  process: number;
  tid: number | null;
  name: string;
  /** The same number for the threads that share a GVL. */
  gvl: number;
}

interface SlowRequest extends Span {
  /** What `--request` calls it. */
  id: number;
  endpoint: number;
  thread: number;
  isOver: boolean;
  path: string | null;
  /** Where most of its time went. `own` and `method` are frames. */
  stall: {
    category: number;
    time: number;
    own: number | null;
    method: number | null;
    descriptor: number | null;
  } | null;
}

interface Compared {
  unit: Weight['unit'];
  /** Before and after. */
  amounts: [number, number];
  /** What they are of. */
  words: string;
  endpoint: number | null;
}

/** Two recordings on one page. A stack's weight is that of both together. */
interface Comparison {
  names: [string, string];
  verdict: string;
  /** What the changes' amounts mean, and what those of the other tabs do. */
  meaning: string | null;
  scale: string;
  totals: Compared[];
  changes: (Compared & { func: number; chance: number })[];
}

interface Data {
  comparison?: Comparison;
  /** False for collapsed stacks, whose weights are counts of samples. */
  isTimed: boolean;
  title: string | null;
  span: Span;
  startedMs: number;
  backend: string;
  rateHz: number;
  /** What a count of 1 stands for, since collapsed stacks may have fractions. */
  sampleScale: number;
  lost: number;
  notes: string[];
  /** The command that adds source text, if the page was made without. */
  sourceCommand: string | null;
  /** `Managed` if there are frames of both. */
  language: 'Ruby' | '.NET' | 'Managed' | null;
  weights: Weight[];
  initial: { weight: string; view: View; recovered: boolean; idle: boolean; fold: string[] };
  processes: Process[];
  threads: Thread[];
  collections: Collection[];
  endpoints: string[];
  descriptors: string[];
  /** Slowest first. */
  requests: SlowRequest[];
  slowRequestMs: number;
  origins: Origin[];
  files: SourceFile[];
  funcs: Func[];
  frames: Frame[];
  /** The frame that stands for an empty stack. */
  emptyFrame: number;
}

/** An `endpoint`, `descriptor` or `request` here is one more than its index, or 0 for none. */
interface Recording extends Data {
  /** The tree of stacks. Node 0 is the empty stack. */
  nodes: { parent: Int32Array; frame: Column };
  /** Each stack, with what was being done in it. */
  groups: Record<'node' | 'category' | 'holdsGvl' | 'endpoint' | 'descriptor', Column>;
  /** Each sample and interval, in the order of their starts. */
  moments: Record<'group' | 'thread' | 'request' | 'quality' | 'samples', Column> &
    Record<'start' | 'wall', Float64Array> & { weights: Record<string, () => Column> };
}

/** All that the reader has chosen. A field is replaced and never changed, so that results can be kept. */
interface State {
  tab: Tab;
  weight: string;
  view: View;
  recovered: boolean;
  /** The Fold switch, and the origins that are folded without it or unfolded in spite of it. */
  folding: boolean;
  folded: number[];
  unfolded: number[];
  span: Span | null;
  /** None stands for all. */
  threads: number[];
  category: number | null;
  idle: boolean;
  endpoint: number | null;
  request: number | null;
  search: string;
  inverted: boolean;
  shortened: boolean;
  /** A group and one of its nodes, or a group alone for the wait that it ends in, or nothing. */
  zoom: number[];
  /** The functions whose chains are not shortened. */
  opened: number[];
  /** The part of the recording that the timeline is zoomed to. */
  window: Span | null;
  collection: number | null;
  /** How many threads the timeline shows, and how many rows a table. */
  tracks: number;
  rows: number;
  func: number | null;
  sort: 'self' | 'total' | 'name' | 'place';
  reversed: boolean;
  theme: 'light' | 'dark' | null;
}

/** The tree of stacks without the frames that are hidden. Each array is by node. */
interface Lens {
  /** The node itself if it is shown, or else the nearest above it that is. */
  shown: Int32Array;
  /** These hold for the nodes that are shown. */
  parent: Int32Array;
  frame: Int32Array;
  func: Int32Array;
}

/** A group, with its weight in the selection. */
interface Stack {
  group: number;
  node: number;
  weight: number;
  category: number;
}

/** What the chosen span, threads and request hold. */
interface Sums {
  byGroup: Float64Array;
  byQuality: Float64Array;
}

interface Totals {
  self: Float64Array;
  total: Float64Array;
  /** The total of each key in each category. */
  byCategory: Float64Array;
}

/** The columns of figures in a table of functions or gems. */
interface Figures {
  /** Each one's class and heading, and the order that a click on that gives. */
  columns: [string, string, State['sort']?][];
  size(sort: 'self' | 'total', key: number): number;
  cells(key: number): Child;
}

interface Search {
  finds(text: string): boolean;
  /** For each function, whether it is found. */
  funcs: boolean[];
}

/** A function, the frame that asked for it, and what it waited on. */
interface Place {
  method: number;
  caller: number | null;
  descriptor: number | null;
  /** Some of it came from elsewhere. */
  isMostly?: boolean;
}

/** Who had the GVL, weighted by the time that others waited for it. */
interface Holders {
  stacks: Stack[];
  byThread: Map<number, number>;
  waited: number;
}

interface App {
  recording: Recording;
  state: State;
  /** Each call is a step for Back to undo, but a run of calls with one `gesture` is one step. */
  update(changes: Partial<State>, gesture?: string): void;
  addressAfter(changes: Partial<State>): string;
  sums(): Sums;
  byCategory(): number[];
  /** For each function, whether it is folded. */
  folded(): boolean[];
  lens(): Lens;
  stacks(): Stack[];
  /** The weight of all of `stacks()`. */
  whole(): number;
  functionTotals(): Totals;
  /** In a comparison, the first recording's part of the same. */
  sumsBefore(): Sums;
  stacksBefore(): Stack[] | null;
  functionTotalsBefore(): Totals | null;
  search(): Search | null;
  unit(): Weight['unit'];
  /** A weight, in its unit. */
  amount(weight: number): string;
}

/** A box of the flame graph. */
interface Box {
  /** A function, or if negative a category and a descriptor. */
  step: number;
  parent: Box | null;
  depth: number;
  weight: number;
  /** How much of it ran as JIT code. */
  compiled: number;
  /** How it was recovered, if it always was. */
  recovered?: string;
  /** The stacks that pass through it, each with its nodes from the top of the graph. */
  paths: { group: number; weight: number; nodes: number[] }[];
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
