// A layered (Sugiyama) layout: it assigns rows, orders each row, and then chooses positions.

/**
 * A box, or the place where a wire passes through a row.
 * @typedef {object} Cell
 * @property {boolean} isBend
 * @property {number} width
 * @property {number} height
 * @property {number} row
 * @property {number} order
 * @property {Cell[]} above
 * @property {Cell[]} below
 * @property {number} x The position of the centre.
 * @property {number} y
 */
/** @typedef {{from: number, to: number[]}} Wire The boxes that make and read a tensor. */
/** @typedef {"above" | "below"} Side */

const ROW_HEIGHT = 52;

/**
 * The readers of a wire share its bends, so a mask that every layer reads is a single line.
 * @param {{width: number, height: number}[]} sizes
 * @param {Wire[]} wires
 */
function layOut(sizes, wires) {
  /** @type {(width: number, height: number, row: number) => Cell} */
  const makeCell = (width, height, row) => {
    return { isBend: width === 0, width, height, row, order: -1, above: [], below: [], x: 0, y: 0 };
  };
  /** @type {(upper: Cell, lower: Cell) => void} */
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  const ranks = rankBoxes(sizes.length, wires);
  const cells = sizes.map(({ width, height }, i) => makeCell(width, height, ranks[i]));
  // A wire's source, and then its bends.
  const trunks = wires.map(({ from, to }) => {
    const trunk = [cells[from]];
    for (const reader of to) {
      const drop = ranks[reader] - ranks[from];
      while (trunk.length < drop) {
        const bend = makeCell(0, ROW_HEIGHT, ranks[from] + trunk.length);
        join(trunk[trunk.length - 1], bend);
        trunk.push(bend);
      }
      if (drop > 0) join(trunk[drop - 1], cells[reader]);
    }
    return trunk;
  });
  const rows = orderRows(cells);
  placeAcross(rows);
  tighten(rows);
  placeDown(rows);
  return { cells, trunks };
}

/**
 * Assigns each box a row, so that every wire goes down unless it closes a cycle.
 * @param {number} count
 * @param {Wire[]} wires
 */
function rankBoxes(count, wires) {
  const readers = Array.from({ length: count }, () => /** @type {number[]} */ ([]));
  const waiting = readers.map(() => 0);
  for (const { from, to } of wires) {
    for (const reader of to) {
      readers[from].push(reader);
      ++waiting[reader];
    }
  }
  const inputs = [...waiting];
  const ranks = readers.map(() => 0);
  const sorted = new Set([...readers.keys()].filter((box) => waiting[box] === 0));
  const done = new Set();
  let unreached = 0;
  for (const queue = sorted.values(); done.size < count; ) {
    // If no box is ready, the remaining boxes lie on or after a cycle.
    while (sorted.size === done.size) sorted.add(unreached++);
    const box = /** @type {number} */ (queue.next().value);
    done.add(box);
    for (const reader of readers[box]) {
      if (done.has(reader)) continue;
      ranks[reader] = Math.max(ranks[reader], ranks[box] + 1);
      if (--waiting[reader] === 0) sorted.add(reader);
    }
  }
  // Side chains move down to just above their first reader, if that does not lengthen the wires.
  for (const box of [...sorted].reverse()) {
    if (inputs[box] > 1 && !isSideChain(box)) continue;
    const first = readers[box].reduce((row, reader) => Math.min(row, ranks[reader]), Infinity);
    if (first !== Infinity) ranks[box] = Math.max(ranks[box], first - 1);
  }
  return ranks;

  /**
   * Whether a box is far from all its readers, so that its sources may follow it down.
   * @param {number} box
   */
  function isSideChain(box) {
    return inputs[box] <= 2 && readers[box].every((reader) => ranks[reader] - ranks[box] > 8);
  }
}

/**
 * Puts the cells in rows, each in an order that makes few wires cross.
 * @param {Cell[]} boxes
 */
function orderRows(boxes) {
  /** @type {Cell[][]} */
  let rows = [];
  // Depth first, so that branches start out side by side.
  for (const stack = [...boxes].reverse(); stack.length > 0; ) {
    const cell = /** @type {Cell} */ (stack.pop());
    if (cell.order >= 0) continue;
    cell.order = (rows[cell.row] ??= []).push(cell) - 1;
    for (const next of [...cell.below].reverse()) stack.push(next);
  }
  rows = rows.filter(Boolean);

  let best = rows;
  let fewest = Infinity;
  for (let round = 0; round < 4 && fewest > 0; ++round) {
    if (round > 0) for (const row of [...rows].reverse()) sortRow(row, "below");
    for (const row of rows) sortRow(row, "above");
    const crossings = rows.reduce((sum, row) => sum + crossingsBelow(row), 0);
    if (crossings < fewest) [best, fewest] = [rows.map((row) => [...row]), crossings];
  }
  for (const row of best) row.forEach((cell, order) => (cell.order = order));
  return best;
}

/**
 * The barycentre heuristic: sorts by the mean position of the neighbours on one side. A cell with
 * no such neighbour stays where it is.
 * @param {Cell[]} row
 * @param {Side} side
 */
function sortRow(row, side) {
  const moving = row
    .filter((cell) => cell[side].length > 0)
    .map((cell) => ({ cell, key: cell[side].reduce((n, c) => n + c.order, 0) / cell[side].length }))
    .sort((a, b) => a.key - b.key);
  for (let order = 0, next = 0; order < row.length; ++order) {
    if (row[order][side].length > 0) row[order] = moving[next++].cell;
    row[order].order = order;
  }
}

/** @param {Cell[]} row */
function crossingsBelow(row) {
  /** @type {number[]} How many wires so far end at each place. */
  const ends = [];
  let crossings = 0;
  for (const cell of row) {
    for (const { order } of cell.below) {
      for (let right = order + 1; right < ends.length; ++right) crossings += ends[right] ?? 0;
    }
    for (const { order } of cell.below) ends[order] = (ends[order] ?? 0) + 1;
  }
  return crossings;
}

/**
 * Brandes and Köpf's method: the median of four placements, each aligned towards one corner.
 * @param {Cell[][]} rows
 */
function placeAcross(rows) {
  const cells = rows.flat();
  const placements = /** @type {Side[]} */ (["above", "below"]).flatMap((side) =>
    [1, -1].map((sign) => {
      const turned = rows.map((row) => (sign > 0 ? row : [...row].reverse()));
      if (side === "below") turned.reverse();
      const xs = packColumns(turned, alignColumns(turned, side, sign));
      const width = xs.reduce((most, x) => Math.max(most, x), 0);
      return new Map(turned.flat().map((cell, i) => [cell, sign * (xs[i] - width / 2)]));
    }),
  );
  for (const cell of cells) {
    const xs = placements.map((placement) => placement.get(cell) ?? 0).sort((a, b) => a - b);
    cell.x = (xs[1] + xs[2]) / 2;
  }
}

/**
 * Aligns each cell with a median neighbour on one side, where no alignments cross. Long wires go
 * first, so that they stay straight. Returns the number of each cell's column.
 * @param {Cell[][]} rows
 * @param {Side} side
 * @param {number} sign Whether orders rise or fall along the rows.
 */
function alignColumns(rows, side, sign) {
  /** @type {Map<Cell, number>} */
  const columns = new Map();
  let count = 0;
  /** @param {Cell} cell */
  const nextBend = (cell) => (cell.isBend ? cell[side].find((other) => other.isBend) : undefined);
  for (const row of rows) {
    // For each cell, the position that the next long wire in the row comes from.
    const limits = row.map(() => Infinity);
    for (let i = row.length - 1; i > 0; --i) {
      const bend = nextBend(row[i]);
      limits[i - 1] = bend ? sign * bend.order : limits[i];
    }
    let taken = -Infinity;
    row.forEach((cell, i) => {
      const bend = nextBend(cell);
      const near = bend ? [bend] : [...cell[side]].sort((a, b) => sign * (a.order - b.order));
      const partner = near
        .slice((near.length - 1) >> 1, (near.length >> 1) + 1)
        .find(({ order }) => sign * order > taken && sign * order < limits[i]);
      if (partner) taken = sign * partner.order;
      columns.set(cell, (partner && columns.get(partner)) ?? count++);
    });
  }
  return rows.map((row) => row.map((cell) => columns.get(cell) ?? 0));
}

/**
 * The position of each cell, row by row, with the columns as close as their cells allow.
 * @param {Cell[][]} rows
 * @param {number[][]} columns
 */
function packColumns(rows, columns) {
  /** @type {{x: number, waiting: number, next: {column: number, distance: number}[]}[]} */
  const all = [];
  rows.forEach((row, r) => {
    row.forEach((cell, i) => {
      const column = columns[r][i];
      all[column] ??= { x: 0, waiting: 0, next: [] };
      if (i === 0) return;
      all[columns[r][i - 1]].next.push({ column, distance: spacing(row[i - 1], cell) });
      ++all[column].waiting;
    });
  });
  const sorted = all.filter(({ waiting }) => waiting === 0);
  for (const { x, next } of sorted) {
    for (const { column, distance } of next) {
      all[column].x = Math.max(all[column].x, x + distance);
      if (--all[column].waiting === 0) sorted.push(all[column]);
    }
  }
  // Move each column up to its neighbours, since one that nothing pushed would be left far away.
  for (const each of sorted.reverse()) {
    const room = each.next.reduce((x, n) => Math.min(x, all[n.column].x - n.distance), Infinity);
    if (room !== Infinity) each.x = room;
  }
  return columns.flat().map((column) => all[column].x);
}

/**
 * The least distance between the centres of neighbours.
 * @param {Cell} a
 * @param {Cell} b
 */
function spacing(a, b) {
  return (a.width + b.width) / 2 + (a.isBend && b.isBend ? 14 : 26);
}

/**
 * Packing leaves gaps as wide as the widest part of the graph. This closes them, by letting the
 * wires pull each straight run of cells sideways.
 * @param {Cell[][]} rows
 */
function tighten(rows) {
  /** @type {Map<Cell, {cell: Cell, left?: Cell, right?: Cell}[]>} */
  const runOf = new Map();
  for (const row of rows) {
    row.forEach((cell, i) => {
      const upper = cell.above.find((other) => Math.abs(other.x - cell.x) < 0.5);
      const run = (upper && runOf.get(upper)) ?? [];
      run.push({ cell, left: row[i - 1], right: row[i + 1] });
      runOf.set(cell, run);
    });
  }
  const runs = [...new Set(runOf.values())];
  const pulls = runs.map((run) =>
    run.flatMap(({ cell }) =>
      [...cell.above, ...cell.below].filter((other) => runOf.get(other) !== runOf.get(cell)),
    ),
  );
  const rounds = 60;
  for (let round = 0; round < rounds; ++round) {
    runs.forEach((run, i) => {
      const xs = pulls[i].map((other) => other.x);
      if (xs.length === 0) return;
      let x = xs.reduce((sum, each) => sum + each) / xs.length;
      // The last rounds straighten the wires that are nearly straight.
      if (round >= rounds - 2) x = xs.find((each) => Math.abs(each - x) < 24) ?? x;
      for (const { cell, left, right } of run) {
        if (left) x = Math.max(x, left.x + spacing(left, cell));
        if (right) x = Math.min(x, right.x - spacing(cell, right));
      }
      for (const { cell } of run) cell.x = x;
    });
  }
}

/**
 * Rows lie further apart where wires travel far sideways.
 * @param {Cell[][]} rows
 */
function placeDown(rows) {
  let y = 0;
  for (const row of rows) {
    let across = 0;
    for (const cell of row) {
      cell.y = y;
      for (const next of cell.below) across = Math.max(across, Math.abs(next.x - cell.x));
    }
    y += ROW_HEIGHT + 28 + Math.min(across / 12, 70);
  }
}
