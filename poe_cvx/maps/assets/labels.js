// Greedy label layout without overlaps.

export const LABEL_FONT = "11.5px system-ui, sans-serif";
const LABEL_HEIGHT = 15;
const LABEL_GAP = 3;
const MAX_LABEL_CHARACTERS = 32;
const measuringContext = document.createElement("canvas").getContext("2d");

export function measureTextWidth(text, isBold = false) {
  measuringContext.font = `${isBold ? "bold " : ""}${LABEL_FONT}`;
  return measuringContext.measureText(text).width;
}

const isOverlapping = (a, b, minSpacing) =>
  a.left < b.right + minSpacing &&
  b.left < a.right + minSpacing &&
  a.top < b.bottom + minSpacing &&
  b.top < a.bottom + minSpacing;

/**
 * Label each marker in order, on the free side that covers the fewest markers; skip it if no side is free.
 * A marker has a `point` with a name, and a pixel position `px`, `py`. Labels are `minSpacing` pixels apart, except
 * those of `isHighlighted` markers, which are bold and may touch others. A marker with a thumbnail has a `halfSide`,
 * and no label covers any of the `tiles`. A marker among `pinnedLabels`, from an earlier call, keeps its side if
 * that side is free; otherwise only a highlighted one moves. Other labels avoid the pinned ones where they can.
 */
export function layoutLabels(markers, { width, height, minSpacing, tiles, pinnedLabels = [] }) {
  const getMarkerBox = ({ px, py, halfSide = 4 }) => ({
    left: px - halfSide,
    right: px + halfSide,
    top: py - halfSide,
    bottom: py + halfSide,
  });
  const markerBoxes = markers.map(getMarkerBox);
  const tileBoxes = tiles.map(getMarkerBox);
  const pinnedSides = new Map(pinnedLabels.map(({ point, box }) => [point, box.side]));
  const pinnedBoxes = pinnedLabels.map(({ box }) => box);
  // Only a pinned label may cover these.
  const obstacles = markers.filter((marker) => marker.isHighlighted).map(getMarkerBox);
  const labels = [];
  for (const marker of markers) {
    const { name } = marker.point;
    const characters = [...name];
    const text =
      characters.length > MAX_LABEL_CHARACTERS ? `${characters.slice(0, MAX_LABEL_CHARACTERS - 1).join("")}…` : name;
    const labelWidth = measureTextWidth(text, marker.isHighlighted) + 4;
    const gap = (marker.halfSide ?? 4) + LABEL_GAP;
    const offsetsBySide = {
      right: [gap, -LABEL_HEIGHT / 2],
      left: [-gap - labelWidth, -LABEL_HEIGHT / 2],
      above: [-labelWidth / 2, -gap - LABEL_HEIGHT + 2],
      below: [-labelWidth / 2, gap - 2],
    };
    const candidateBoxes = Object.entries(offsetsBySide).map(([side, [dx, dy]]) => {
      const [left, top] = [marker.px + dx, marker.py + dy];
      return { side, left, top, right: left + labelWidth, bottom: top + LABEL_HEIGHT };
    });
    const countOverlaps = (box, others) => others.filter((other) => isOverlapping(box, other, 0)).length;
    const isPinned = (box) => box.side === pinnedSides.get(marker.point);
    const isFree = (box) =>
      box.left >= 0 &&
      box.top >= 0 &&
      box.right <= width &&
      box.bottom <= height &&
      !labels.some((other) => isOverlapping(box, other.box, marker.isHighlighted ? 0 : minSpacing)) &&
      (marker === markers[0] || !(countOverlaps(box, tileBoxes) || (!isPinned(box) && countOverlaps(box, obstacles))));
    const computeCost = (box) =>
      isPinned(box) ? -1 : countOverlaps(box, pinnedBoxes) * markers.length + countOverlaps(box, markerBoxes);
    const canMove = marker.isHighlighted || !pinnedSides.has(marker.point);
    const [box] = candidateBoxes
      .filter((box) => (canMove || isPinned(box)) && isFree(box))
      .sort((a, b) => computeCost(a) - computeCost(b));
    if (!box) continue;
    labels.push({ ...marker, text, box });
    obstacles.push(getMarkerBox(marker));
  }
  return labels;
}
