import { h, replaceChildren } from "./dom.js";
import { listenForGestures } from "./gestures.js";
import { LABEL_FONT, layoutLabels } from "./labels.js";
import { TileLayer } from "./tiles.js";

const MAX_DRAWN_POINTS = 3000; // bounds the rendering time; zooming in reveals the rest
const MAX_LABEL_CANDIDATES = 400;
const WIDE_LABEL_SPACING_THRESHOLD = 60; // visible points above which labels are spaced widely
const DENSE_POINT_COUNT = 800; // visible points above which dots shrink
const MAX_OUTLINED_REGIONS = 100; // with more, their outlines would hide the items
const ZOOM_RANGE = [0.5, 1e5]; // relative to the full view
const MAX_FIT_ZOOM = 30;
const FIT_MARGIN_FACTOR = { min: 1.12, max: 1.7 }; // the view's size over that of the fitted points
const HIT_RADIUS_PIXELS = { mouse: 10, touch: 22 }; // from a dot's centre
const SCROLL_HINT_DURATION_MS = 1500;
const UNGROUPED_COLOUR = "#ffd34d";

function computeExtent(values) {
  const [low, high] = values.reduce(([a, b], value) => [Math.min(a, value), Math.max(b, value)], [Infinity, -Infinity]);
  return { middle: (low + high) / 2, span: high - low };
}

/** Return two opposite corners of the bounding box of a point's ellipse, or none if it has no ellipse. */
function computeRegionCorners({ ellipse }) {
  if (!ellipse) return [];
  const [x, y, firstSemiAxis, secondSemiAxis, angle] = ellipse;
  const [cosine, sine] = [Math.cos, Math.sin].map((evaluate) => evaluate((angle * Math.PI) / 180));
  const halfWidth = Math.hypot(firstSemiAxis * cosine, secondSemiAxis * sine);
  const halfHeight = Math.hypot(firstSemiAxis * sine, secondSemiAxis * cosine);
  return [-1, 1].map((sign) => ({ x: x + sign * halfWidth, y: y + sign * halfHeight }));
}

/**
 * A scatter plot with pan and zoom. A point has `x`, `y`, `name`, `isNew` and its `index` in the data. Optional:
 * `picture` (a URL), `ellipse` (a row of `ItemMap.ellipses`) and `isLabelHidden`.
 */
export class MapPlot {
  #layers = { below: h("g"), tiles: new TileLayer(), above: h("g") };
  #svg = h("svg", { "aria-hidden": "true", style: { font: LABEL_FONT } });
  #priorityPoints = []; // the most recently fitted points, which get thumbnails and labels first
  #highlightedPoints = []; // a point, then its neighbours
  #fittedPoints = null; // the points that the view follows at any size, until the user pans or zooms
  #view = null; // `{x, y, zoom}`: the centre, and the scale relative to the full view
  #markers = []; // from the last draw: each has a `point` and its pixel position
  #labels = [];
  #tiles = []; // the markers that have a thumbnail
  #isRedrawScheduled = false;

  /**
   * `points` are in order of label priority. `callbacks` has `onHover`, `onClick` and `onDraw`. For `capturesScroll`,
   * see `listenForGestures`.
   */
  constructor(element, points, callbacks, { capturesScroll }) {
    Object.assign(this, { element, points, callbacks });
    const scrollHint = h("p", { class: "map-scroll-hint", "aria-hidden": "true" });
    const { below, tiles, above } = this.#layers;
    element.append(replaceChildren(this.#svg, below, tiles.element, above), scrollHint);
    listenForGestures(element, {
      hitTest: (position, isTouch) => this.#hitTest(position, isTouch),
      onHover: (point) => {
        element.classList.toggle("hovering", Boolean(point));
        callbacks.onHover(point);
      },
      onSelect: callbacks.onClick,
      onPan: (right, down) => this.pan(-right, down),
      onZoom: (factor, position) => this.zoom(factor, position),
      onScroll: (isTouch) => {
        scrollHint.textContent = isTouch ? "Move the map with two fingers" : "Hold Ctrl or ⌘ and scroll to zoom";
        scrollHint.animate({ opacity: [1, 1, 0] }, SCROLL_HINT_DURATION_MS);
      },
      capturesScroll,
    });
    this.fitToPoints(points);
    new ResizeObserver(() => this.#scheduleRedraw()).observe(element);
  }

  /** The current viewport, which can be saved and restored. */
  get view() {
    return this.#view;
  }

  set view(view) {
    [this.#view, this.#fittedPoints] = [view, null];
    this.#scheduleRedraw();
  }

  /** The SVG element, as last drawn. */
  get svg() {
    return this.#svg;
  }

  setColouring(colouring) {
    this.colouring = colouring;
    this.#scheduleRedraw();
  }

  setHighlightedPoints(points) {
    this.#highlightedPoints = points;
    this.#scheduleRedraw();
  }

  fitToPoints(points) {
    this.#fittedPoints = points;
    this.#priorityPoints = points === this.points ? [] : points;
    this.#updateFit();
    this.#scheduleRedraw();
  }

  /** Zoom by `factor` about `position`, or about the centre by default. */
  zoom(factor, position) {
    const { clientWidth: width, clientHeight: height } = this.element;
    const [right, up] = position ? [position.px - width / 2, height / 2 - position.py] : [0, 0];
    const [minZoom, maxZoom] = ZOOM_RANGE;
    this.pan(right, up);
    this.view = { ...this.#view, zoom: Math.min(Math.max(this.#view.zoom * factor, minZoom), maxZoom) };
    this.pan(-right, -up);
  }

  pan(right, up) {
    const [{ x, y, zoom }, unitsPerPixel] = [this.#view, this.#computeUnitsPerPixel()];
    this.view = { x: x + right * unitsPerPixel, y: y + up * unitsPerPixel, zoom };
  }

  /** Return the centre of `points`, and the scale at which they reach the element's edges. */
  #computeBounds(points) {
    const [x, y] = [computeExtent(points.map((point) => point.x)), computeExtent(points.map((point) => point.y))];
    const unitsPerPixel = Math.max(x.span / this.element.clientWidth, y.span / this.element.clientHeight);
    return { x: x.middle, y: y.middle, unitsPerPixel };
  }

  #computeUnitsPerPixel(zoom = this.#view.zoom) {
    return (FIT_MARGIN_FACTOR.min * this.#computeBounds(this.points).unitsPerPixel || 1) / zoom;
  }

  /** Return the view of all points, or of a neighbourhood together with its first point's region. */
  #computeFittedView(points) {
    const isFullView = points === this.points;
    const { x, y, unitsPerPixel } = this.#computeBounds(
      isFullView ? points : [...points, ...computeRegionCorners(points[0])],
    );
    if (isFullView) return { x, y, zoom: 1 };
    const tightZoom = this.#computeUnitsPerPixel(1) / unitsPerPixel;
    const zoom = Math.max(tightZoom / FIT_MARGIN_FACTOR.max, Math.min(1, tightZoom / FIT_MARGIN_FACTOR.min));
    return { x, y, zoom: Math.min(zoom, MAX_FIT_ZOOM) };
  }

  /** Fit the view to `#fittedPoints`. Return false while the element has no size. */
  #updateFit() {
    if (!this.element.clientWidth || !this.element.clientHeight) return false;
    if (this.#fittedPoints) this.#view = this.#computeFittedView(this.#fittedPoints);
    return true;
  }

  /** Return the point that is drawn on top at this position: a label's, else a tile's, else the nearest dot's. */
  #hitTest({ px, py }, isTouch) {
    const getDistance = (marker) => Math.hypot(marker.px - px, marker.py - py);
    const [nearest] = this.#markers
      .filter((marker) => getDistance(marker) <= HIT_RADIUS_PIXELS[isTouch ? "touch" : "mouse"])
      .sort((a, b) => getDistance(a) - getDistance(b));
    const label = this.#labels.find(
      ({ box }) => box.left <= px && px <= box.right && box.top <= py && py <= box.bottom,
    );
    return (label ?? this.#findTileAt({ px, py }) ?? nearest)?.point ?? null;
  }

  #findTileAt({ px, py }) {
    return this.#tiles.find(
      (marker) => Math.max(Math.abs(marker.px - px), Math.abs(marker.py - py)) <= marker.halfSide,
    );
  }

  #scheduleRedraw() {
    if (this.#isRedrawScheduled) return;
    this.#isRedrawScheduled = true;
    requestAnimationFrame(() => {
      this.#isRedrawScheduled = false;
      if (this.#updateFit()) this.#drawPlot();
    });
  }

  #drawPlot() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const [{ x, y }, unitsPerPixel] = [this.#view, this.#computeUnitsPerPixel()];
    const createMarker = (point) => ({
      point,
      px: width / 2 + (point.x - x) / unitsPerPixel,
      py: height / 2 - (point.y - y) / unitsPerPixel,
      isHighlighted: this.#highlightedPoints.includes(point),
    });
    const isInView = (point) =>
      Math.abs(point.x - x) < (unitsPerPixel * width) / 2 && Math.abs(point.y - y) < (unitsPerPixel * height) / 2;
    const visiblePoints = this.points.filter(isInView);
    this.#markers = [
      ...new Set([...this.#highlightedPoints.filter(isInView), ...visiblePoints.slice(0, MAX_DRAWN_POINTS)]),
    ].map(createMarker);
    // Only the highlighted item gains priority, so that hovering over a thumbnail moves no other.
    const markersByPoint = new Map(this.#markers.map((marker) => [marker.point, marker]));
    const tileCandidates = [
      ...new Set([this.#highlightedPoints[0], ...this.#priorityPoints, ...visiblePoints]),
    ].flatMap((point) => markersByPoint.get(point) ?? []);
    this.#tiles = this.#layers.tiles.drawTiles(tileCandidates, {
      area: width * height,
      getColour: (point) => this.#getColour(point),
    });
    const labelPriorityPoints = [...new Set([...this.#priorityPoints, ...visiblePoints])];
    this.#labels = this.#layoutLabels(
      labelPriorityPoints.flatMap((point) => markersByPoint.get(point) ?? []),
      { width, height, minSpacing: visiblePoints.length > WIDE_LABEL_SPACING_THRESHOLD ? 20 : 4 },
    );

    const [centre, ...neighbours] = this.#highlightedPoints.map(createMarker);
    const neighbourEdges = neighbours.map(({ px, py }) => `M${centre.px} ${centre.py}L${px} ${py}`);
    const createLabel = ({ text, isHighlighted, box }) =>
      h(
        "text",
        { class: isHighlighted && "strong", x: (box.left + box.right) / 2, y: (box.top + box.bottom) / 2 },
        text,
      );
    // With a viewBox, the drawing scales to a printed page, where no script runs to redraw it.
    this.#svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.#svg.classList.toggle("focused", Boolean(centre));
    replaceChildren(
      this.#layers.below,
      this.#getPointsWithShownRegion().map((point) => this.#createEllipse(point, createMarker, unitsPerPixel)),
      h("path", { class: "neighbour-edges", d: neighbourEdges.join("") }),
      this.#markers
        .map((marker) => this.#createDot(marker, visiblePoints.length > DENSE_POINT_COUNT ? 3 : 4))
        .reverse(), // the first is on top
    );
    replaceChildren(this.#layers.above, this.#labels.map(createLabel));
    this.callbacks.onDraw(Math.min(visiblePoints.length, MAX_DRAWN_POINTS), visiblePoints.length);
  }

  /**
   * Label `markers` as if nothing were hovered, then add the highlighted ones. Hovering therefore does not move the
   * name that the pointer is heading for.
   */
  #layoutLabels(markers, { width, height, minSpacing }) {
    const options = { width, height, tiles: this.#tiles };
    // A label of a marker under a tile would read as the tile's caption.
    const canHaveLabel = (marker) => !marker.point.isLabelHidden && (marker.halfSide || !this.#findTileAt(marker));
    const pinnedLabels = layoutLabels(
      markers
        .slice(0, MAX_LABEL_CANDIDATES)
        .filter(canHaveLabel)
        .map((marker) => ({ ...marker, isHighlighted: this.#priorityPoints.includes(marker.point) })),
      { ...options, minSpacing },
    );
    const pinnedPoints = new Set(pinnedLabels.map(({ point }) => point));
    const labelledMarkers = this.#markers.filter((marker) =>
      marker.isHighlighted ? canHaveLabel(marker) : pinnedPoints.has(marker.point),
    );
    return layoutLabels(labelledMarkers, { ...options, minSpacing: 0, pinnedLabels });
  }

  #getPointsWithShownRegion() {
    const [centre] = this.#highlightedPoints;
    const points = (centre ? [centre] : this.points).filter(({ ellipse }) => ellipse);
    return points.length > MAX_OUTLINED_REGIONS ? [] : points;
  }

  #getColour({ index }) {
    return this.colouring.colours[this.colouring.groups[index]] ?? UNGROUPED_COLOUR;
  }

  #createEllipse(point, createMarker, unitsPerPixel) {
    const [x, y, firstSemiAxis, secondSemiAxis, angle] = point.ellipse;
    const { px, py } = createMarker({ x, y });
    return h("ellipse", {
      class: point === this.#highlightedPoints[0] && "strong",
      rx: firstSemiAxis / unitsPerPixel,
      ry: secondSemiAxis / unitsPerPixel,
      transform: `translate(${px} ${py}) rotate(${-angle})`,
      color: this.#getColour(point),
    });
  }

  #createDot({ point, px, py, isHighlighted }, baseRadius) {
    const isOutlined = point.isNew || point === this.#highlightedPoints[0];
    const r = (isHighlighted ? 5.5 : baseRadius) + isOutlined + point.isNew;
    const attributes = {
      class: ["dot", isHighlighted && "strong", isOutlined && "outlined"].filter(Boolean).join(" "),
      fill: this.#getColour(point),
      "data-index": point.index,
    };
    return point.isNew
      ? h("path", { ...attributes, d: `M${px - r} ${py}l${r} ${r} ${r} ${-r} ${-r} ${-r}z` })
      : h("circle", { ...attributes, cx: px, cy: py, r });
  }
}
