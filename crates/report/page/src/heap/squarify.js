// Dividing a rectangle into tiles that are nearly square (Bruls, Huizing and van Wijk, 2000).

/**
 * The worst ratio of sides in a row of these areas along a side of this length.
 * @param {number[]} areas The largest first.
 * @param {number} side
 */
function worstRatio(areas, side) {
  const square = (areas.reduce((sum, area) => sum + area) / side) ** 2;
  return Math.max(areas[0] / square, square / areas[areas.length - 1]);
}

/**
 * A tile for each size. If they come to less than `whole`, the last corner stays empty.
 * @param {number[]} sizes The largest first.
 * @param {number} whole
 * @param {number} width
 * @param {number} height
 */
export function squarify(sizes, whole, width, height) {
  const areas = sizes.map((size) => (size / whole) * width * height);
  const free = { x: 0, y: 0, width, height };
  /** @type {HeapTile[]} */
  const tiles = [];
  while (tiles.length < areas.length) {
    const side = Math.min(free.width, free.height);
    const row = [areas[tiles.length]];
    for (const area of areas.slice(tiles.length + 1)) {
      if (worstRatio([...row, area], side) > worstRatio(row, side)) break;
      row.push(area);
    }
    const thickness = row.reduce((sum, area) => sum + area) / side;
    const isColumn = free.width >= free.height;
    let along = 0;
    for (const length of row.map((area) => area / thickness)) {
      tiles.push(
        isColumn
          ? { x: free.x, y: free.y + along, width: thickness, height: length }
          : { x: free.x + along, y: free.y, width: length, height: thickness },
      );
      along += length;
    }
    free[isColumn ? 'x' : 'y'] += thickness;
    free[isColumn ? 'width' : 'height'] -= thickness;
  }
  return tiles;
}
