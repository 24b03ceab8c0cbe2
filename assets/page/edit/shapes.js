// The program's rules for lines and zones (src/analytics/check.rs). Points are in whole
// thousandths of the picture, as they are written, so the arithmetic is exact.

const MAX_CORNERS = 256;
const EDGE = 30;

export const EDGE_WARNING = "Objects vanish at the picture's edge before they cross. Move the line inwards.";

const turn = ([[x1, y1], [x2, y2]], [x, y]) => (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1);
const least = (points, axis) => Math.min(...points.map((point) => point[axis]));
const most = (points, axis) => Math.max(...points.map((point) => point[axis]));

/** Touching counts, as it can turn into crossing once the decimals are read as binary. */
function meet(a, b) {
  const reaches = (one, other) =>
    turn(one, other[0]) * turn(one, other[1]) <= 0 &&
    [0, 1].every((axis) => least(one, axis) <= most(other, axis));
  return reaches(a, b) && reaches(b, a);
}

export const hugsEdge = (line) =>
  [0, 1].some((axis) => most(line, axis) < EDGE || least(line, axis) > 1000 - EDGE);

/** Why the program would refuse these points, or "". */
export function shapeProblem(kind, points) {
  if (kind === "line") return `${points[0]}` === `${points[1]}` ? "The two ends are the same point." : "";
  if (points.length > MAX_CORNERS) return `A zone has at most ${MAX_CORNERS} corners.`;
  const sides = points.map((point, index) => [point, points[(index + 1) % points.length]]);
  const apart = (index) => sides.slice(index + 2, index === 0 ? -1 : undefined);
  if (sides.some((side, index) => apart(index).some((other) => meet(side, other)))) {
    return "The zone's sides cross. Drag a corner, or undo.";
  }
  const area = sides.reduce((sum, side) => sum + turn(side, [0, 0]), 0);
  return area === 0 ? "The corners enclose no area." : "";
}
