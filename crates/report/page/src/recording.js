// Reads what the report wrote into the page.

/** @type {View[]} */
export const VIEWS = ['mixed', 'ruby', 'native', 'all'];

/**
 * @param {string} id
 * @returns {string}
 */
function embedded(id) {
  const element = document.getElementById(id);
  return (element instanceof HTMLTemplateElement ? element.content : element)?.textContent ?? '';
}

/**
 * @param {string} base64
 * @returns {Promise<Uint8Array>}
 */
async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream('gzip'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** The columns of src/html/columns.rs: each is a length and that many LEB128 numbers. */
class Columns {
  #position = 0;
  #bytes;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  /**
   * It fills one kind of array only, which the engine compiles far better than two.
   * @param {number} length
   */
  #numbers(length) {
    const [bytes, column] = [this.#bytes, new Float64Array(length)];
    let position = this.#position;
    for (let i = 0; i < length; i++) {
      let byte = bytes[position++];
      // A column of zeros is never written, and so takes no memory.
      if (byte === 0) continue;
      let value = byte & 127;
      for (let scale = 128; byte >= 128; scale *= 128) {
        byte = bytes[position++];
        value += (byte & 127) * scale;
      }
      column[i] = value;
    }
    this.#position = position;
    return column;
  }

  indices() {
    return new Int32Array(this.amounts());
  }

  amounts() {
    return this.#numbers(this.#numbers(1)[0]);
  }
}

/** @returns {Promise<Recording>} */
export async function readRecording() {
  const columns = new Columns(await unpack(embedded('columns')));
  const parent = columns.indices();
  for (let node = 0; node < parent.length; node++) parent[node] = node - parent[node];
  const nodes = { parent, frame: columns.indices() };
  const groups = {
    node: columns.indices(),
    category: columns.indices(),
    holdsGvl: columns.indices(),
  };
  const moments = {
    group: columns.indices(),
    thread: columns.indices(),
    quality: columns.indices(),
    start: columns.amounts(),
    samples: columns.amounts(),
    wall: columns.amounts(),
    cpu: columns.amounts(),
    allocations: columns.amounts(),
  };
  const { start, cpu, wall } = moments;
  for (let i = 0, microseconds = 0; i < start.length; i++) {
    microseconds += start[i];
    start[i] = microseconds * 1000;
    cpu[i] = cpu[i] === 0 ? wall[i] : cpu[i] - 1;
  }
  /** @type {Data} */
  const data = JSON.parse(embedded('data'));
  return { ...data, nodes, groups, moments };
}
