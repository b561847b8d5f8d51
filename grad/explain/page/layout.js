// Lays a graph out in rows, inputs above their uses. An edge gets a lane of its own in every row that it crosses, so
// it never runs through a box.
"use strict";

const ROW_GAP = 46,
  BOX_GAP = 22,
  LANE_GAP = 10,
  MARGIN = 18,
  PASSES = 12,
  MOST_AT_TOP = 8;

const average = (numbers) => numbers.reduce((sum, x) => sum + x, 0) / numbers.length;

// Each box goes as low as its uses allow, but a few variables stand together at the top, where the sweep ends. The
// boxes are in tape order, so every edge leads to a later one.
function assignRows(boxes, edges) {
  const depths = boxes.map(() => 0);
  for (const edge of [...edges].sort((a, b) => b.to - a.to)) {
    depths[edge.from] = Math.max(depths[edge.from], depths[edge.to] + 1);
  }
  const deepest = Math.max(...depths);
  const variables = boxes.flatMap((box, i) => (box.kind === "variable" ? [i] : []));
  if (variables.length <= MOST_AT_TOP) variables.forEach((i) => (depths[i] = deepest));
  const rows = Array.from({length: deepest + 1}, () => []);
  boxes.forEach((box, i) =>
    rows[deepest - depths[i]].push(Object.assign(box, {row: deepest - depths[i], above: [], below: []})),
  );
  return rows;
}

// The cells that an edge passes through: its two boxes, and a lane in each row between.
function thread(rows, from, to) {
  const cells = [from];
  for (let row = from.row + 1; row < to.row; row++) {
    cells.push({row, width: 0, height: 0, above: [], below: []});
    rows[row].push(cells.at(-1));
  }
  cells.push(to);
  for (let i = 1; i < cells.length; i++) {
    cells[i - 1].below.push(cells[i]);
    cells[i].above.push(cells[i - 1]);
  }
  return cells;
}

function countCrossings(rows) {
  let count = 0;
  for (const row of rows) {
    const ends = row.flatMap((cell) => cell.below.map((next) => next.x).sort((a, b) => a - b));
    for (let i = 0; i < ends.length; i++) {
      for (let j = 0; j < i; j++) count += ends[j] > ends[i];
    }
  }
  return count;
}

// Sorts each row by where its neighbours are, up and down by turns, and keeps the order with the fewest crossings.
function untangle(rows) {
  const number = (row) => row.forEach((cell, i) => (cell.x = i - row.length / 2));
  let best = {crossings: Infinity};
  rows.forEach(number);
  for (let pass = 0; pass < PASSES && best.crossings; pass++) {
    const side = pass % 2 ? "above" : "below";
    for (const row of side === "above" ? rows : [...rows].reverse()) {
      for (const cell of row) {
        // Among a box's inputs, the left operand leans left.
        const pull = (other) => other.x + (side === "below" ? other.above.indexOf(cell) * 1e-4 : 0);
        cell.key = cell[side].length ? average(cell[side].map(pull)) : cell.x;
      }
      number(row.sort((a, b) => a.key - b.key));
    }
    const crossings = countCrossings(rows);
    if (crossings < best.crossings) best = {crossings, rows: rows.map((row) => [...row])};
  }
  return best.rows;
}

// Puts a row's cells as near to their wishes as their widths allow: runs that would collide move as one.
function pack(row, wish) {
  const runs = [];
  let offset = 0;
  row.forEach((cell, i) => {
    const before = row[i - 1],
      weight = cell.width ? 1 : 3;
    if (before) offset += (before.width + cell.width) / 2 + (before.width || cell.width ? BOX_GAP : LANE_GAP);
    cell.offset = offset;
    let run = {cells: [cell], weight, shift: wish(cell) - offset};
    while (runs.length && runs.at(-1).shift > run.shift) {
      const left = runs.pop(),
        both = left.weight + run.weight;
      run = {
        cells: [...left.cells, ...run.cells],
        weight: both,
        shift: (left.shift * left.weight + run.shift * run.weight) / both,
      };
    }
    runs.push(run);
  });
  for (const run of runs) run.cells.forEach((cell) => (cell.x = cell.offset + run.shift));
}

function placeCells(rows) {
  rows.forEach((row) => pack(row, () => 0));
  for (let pass = 0; pass < PASSES; pass++) {
    for (const row of pass % 2 ? rows : [...rows].reverse()) {
      pack(row, (cell) => average([cell, ...cell.above, ...cell.below].map((other) => other.x)));
    }
  }
  const cells = rows.flat(),
    left = cells.reduce((least, cell) => Math.min(least, cell.x - cell.width / 2), Infinity);
  let top = MARGIN;
  for (const row of rows) {
    const bottom = top + Math.max(...row.map((cell) => cell.height));
    for (const cell of row) Object.assign(cell, {x: cell.x - left + MARGIN, y: bottom - cell.height, top, bottom});
    top = bottom + ROW_GAP;
  }
  const right = cells.reduce((most, cell) => Math.max(most, cell.x + cell.width / 2), 0);
  return {width: right + MARGIN, height: top - ROW_GAP + MARGIN};
}

// Spreads the edges that meet one side of a box along it, in the order that they come from.
function portOf(box, route, routes, neighbour) {
  const sorted = [...routes].sort((a, b) => neighbour(a).x - neighbour(b).x);
  return box.x + (sorted.indexOf(route) - (routes.length - 1) / 2) * Math.min(28, (box.width - 20) / routes.length);
}

// Gives each box of {width, height} a centre x and a top y. Returns the size of the whole, and for each edge its path,
// its two ends and a place for a label.
function layOut(boxes, edges) {
  const rows = assignRows(boxes, edges);
  const routes = edges.map((edge) => thread(rows, boxes[edge.from], boxes[edge.to]));
  const size = placeCells(untangle(rows));
  const paths = routes.map((route) => {
    const from = route[0],
      to = route.at(-1);
    const xs = route.map((cell) => cell.x);
    xs[0] = portOf(
      from,
      route,
      routes.filter((other) => other[0] === from),
      (other) => other[1],
    );
    xs[xs.length - 1] = portOf(
      to,
      route,
      routes.filter((other) => other.at(-1) === to),
      (other) => other.at(-2),
    );
    let path = `M${xs[0]},${from.bottom}`;
    for (let i = 1; i < route.length; i++) {
      const middle = route[i].top - ROW_GAP / 2;
      path += `v7C${xs[i - 1]},${middle} ${xs[i]},${middle} ${xs[i]},${route[i].top - 7}V${route[i].y}`;
    }
    return {
      path,
      start: {x: xs[0], y: from.bottom},
      end: {x: xs.at(-1), y: to.y},
      label: {x: (xs.at(-2) + xs.at(-1)) / 2, y: to.top - ROW_GAP / 2},
    };
  });
  return {...size, paths};
}
