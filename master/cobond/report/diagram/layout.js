// Where the boxes and lines of a diagram go. All lengths are in pixels.
const BOX = { width: 150, height: 52 };
const GRID = { column: 246, row: 104, top: 40, side: 84 };
// From a line's end to the control point of its curve.
const BEND = 56;

function layersFrom(start, neighbours) {
  const layers = [[start]];
  const seen = new Set([start]);
  for (;;) {
    const next = [...new Set(layers.at(-1).flatMap((box) => neighbours.get(box)))].filter((box) => !seen.has(box));
    if (!next.length) return layers;
    next.forEach((box) => seen.add(box));
    layers.push(next);
  }
}

// Columns by distance from one end, so that a line joins neighbouring columns at most.
function placeBoxes(boxes, lines, columns) {
  const neighbours = new Map(boxes.map((box) => [box, []]));
  for (const { ends } of lines) ends.forEach((end, k) => neighbours.get(end.box).push(ends[1 - k].box));
  const places = new Map();
  const put = (box, column, row) => places.set(box, { x: GRID.side + column * GRID.column, y: GRID.top + row * GRID.row });
  // Pieces that are not connected stand side by side on a shelf, as long as they fit.
  let shelf = { top: 0, bottom: 0, used: 0 };
  const isLoose = (box) => !neighbours.get(box).length;
  for (const box of [...boxes].sort((a, b) => isLoose(a) - isLoose(b))) {
    if (places.has(box)) continue;
    const far = layersFrom(box, neighbours).at(-1)[0];
    const other = layersFrom(far, neighbours).at(-1)[0];
    const layers = layersFrom(boxes.indexOf(far) < boxes.indexOf(other) ? far : other, neighbours);
    // A long chain winds down the page, to the right and back.
    for (let band = 0; band * columns < layers.length; band++) {
      const shown = layers.slice(band * columns, (band + 1) * columns);
      const tallest = Math.max(...shown.map((layer) => layer.length));
      if (shelf.used + layers.length > columns) shelf = { top: shelf.bottom, bottom: shelf.bottom, used: 0 };
      const columnOf = (k) => (band % 2 ? columns - 1 - k : shelf.used + k);
      shown.forEach((layer, k) => layer.forEach((member, row) => put(member, columnOf(k), shelf.top + row + (tallest - layer.length) / 2)));
      shelf.bottom = Math.max(shelf.bottom, shelf.top + tallest);
      shelf.used += layers.length;
    }
  }
  return places;
}

// Each side of a box spreads its lines in the order of their far ends, so that few cross.
function placeEnds(lines, places) {
  const sides = new Map([...places.keys()].map((box) => [box, [[], []]]));
  for (const { ends } of lines) {
    ends.forEach((end, k) => {
      const [own, far] = [places.get(end.box), places.get(ends[1 - k].box)];
      end.side = far.x > own.x || (far.x === own.x && own.x > GRID.side) ? 1 : -1;
      sides.get(end.box)[Number(end.side > 0)].push([far.y, end]);
    });
  }
  for (const [box, both] of sides) {
    const { x, y } = places.get(box);
    for (const found of both) {
      found.sort((a, b) => a[0] - b[0]);
      found.forEach(([, end], rank) => {
        end.x = x + BOX.width * (end.side > 0);
        end.y = y + (BOX.height * (rank + 0.5)) / found.length;
        end.sharing = found.length;
      });
    }
  }
}

function curve([a, b]) {
  return `M${a.x},${a.y} C${a.x + BEND * a.side},${a.y} ${b.x + BEND * b.side},${b.y} ${b.x},${b.y}`;
}
