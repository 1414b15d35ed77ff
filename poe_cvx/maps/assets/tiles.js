// The map's thumbnail layer: as many tiles as fit without overlapping.
import { h } from "./dom.js";

const TILE_SIDE_RANGE = [34, 96]; // pixels
const TILE_GAP = 3;

export class TileLayer {
  element = h("g");
  #tilesByPoint = new Map(); // elements are reused while visible, so that each image loads once

  /** Draw a tile for each marker in order, unless it collides. Set `halfSide` on the tiled markers and return them. */
  drawTiles(markers, { area, getColour }) {
    const candidates = markers.filter(({ point }) => point.picture);
    const [minSide, maxSide] = TILE_SIDE_RANGE;
    const side = Math.min(Math.max(0.5 * Math.sqrt(area / candidates.length), minSide), maxSide);
    const isColliding = (a, b) => Math.max(Math.abs(a.px - b.px), Math.abs(a.py - b.py)) < side + TILE_GAP;
    const tiledMarkers = [];
    for (const marker of candidates)
      if (!tiledMarkers.some((other) => isColliding(marker, other))) tiledMarkers.push(marker);

    const previousTiles = this.#tilesByPoint;
    this.#tilesByPoint = new Map(
      tiledMarkers.map(({ point }) => [point, previousTiles.get(point) ?? this.#addTile(point)]),
    );
    for (const [point, tile] of previousTiles) if (!this.#tilesByPoint.has(point)) tile.remove();
    for (const marker of tiledMarkers) {
      const tile = this.#tilesByPoint.get(marker.point);
      marker.halfSide = side / 2;
      tile.setAttribute(
        "transform",
        `translate(${marker.px - marker.halfSide} ${marker.py - marker.halfSide}) scale(${side})`,
      );
      tile.setAttribute("color", getColour(marker.point));
      tile.classList.toggle("strong", marker.isHighlighted);
    }
    return tiledMarkers;
  }

  #addTile({ picture, index, isNew }) {
    const onerror = (event) => event.target.remove();
    const tile = h(
      "g",
      { class: isNew ? "tile new" : "tile", "data-index": index },
      h("rect", { width: 1, height: 1, rx: 0.06 }),
      h("image", { href: picture, x: 0.04, y: 0.04, width: 0.92, height: 0.92, onerror }),
    );
    return this.element.appendChild(tile);
  }
}
