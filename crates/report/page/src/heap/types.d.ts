// What `crates/report/src/heap/html.rs` gives the page of a heap.

/** One object, or with `members` the small objects of one class that have the same holder. */
interface HeapHolder {
  path: string[];
  class: string;
  objects: number;
  retained_bytes: number;
  members?: number;
  other_path?: string[];
  sample?: string;
  holds?: HeapHolder[];
}

interface HeapData {
  heading: string;
  /** The parts of the resident memory. `bytes` is null for one that is unknown. */
  parts: { name: string; bytes: number | null; detail: string }[];
  remarks: string[];
  references: string;
  heap: {
    pid: number;
    resident_bytes: number;
    objects: number;
    bytes: number;
    classes: { name: string; objects: number; bytes: number }[];
    retainers: HeapHolder[];
    holders: HeapHolder[];
  };
}

interface HeapTile {
  x: number;
  y: number;
  width: number;
  height: number;
}
