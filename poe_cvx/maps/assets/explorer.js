import { createAutocomplete } from "./autocomplete.js";
import { createSwatch, discardStaleResults, h, replaceChildren } from "./dom.js";
import { createCsvFile, createSvgFile, saveFile } from "./downloads.js";
import { cancelRepeatClicks } from "./gestures.js";
import { createSoundButton, createThumbnail, playSound, stopSound } from "./media.js";
import { createNameSearch } from "./name-search.js";
import { MapPlot } from "./plot.js";

const ZOOM_STEP_FACTOR = 1.6;
const PAN_STEP_PIXELS = 60;
// Hover delay before the card changes. It lets the pointer cross the plot to reach the card's links.
const HOVER_DELAY_MS = { onPoint: 80, onBackground: 300 };
const MAX_SUGGESTIONS = 8;
const REGION_COLUMNS = ["region_x", "region_y", "region_semi_axis_1", "region_semi_axis_2", "region_angle_degrees"];
const LAYOUT_NAMES = ["plane", "neighbours"];

/**
 * The interactive map and its controls, for the data of `poe_cvx.maps.page.build_map_data`.
 * `neighbours(index)` returns the indices of an item's neighbours, or a promise of them.
 * `onSelect(index)`, if given, replaces the default action when an item is selected.
 * `getLayout(name)`, if given, returns the `build_layout_data` of a layout, or a promise of it.
 * `onSettingsChange(settings)`, if given, is called when the user changes the colouring or the layout.
 * `capturesScroll` is for a map that is the whole page: the plain wheel then zooms it, and one finger pans it.
 * `data.pictures` and `data.sounds` are optional, and hold URLs by item index.
 */
export class MapExplorer {
  #selectedPoints = []; // a point and its neighbours, displayed while no other point is hovered
  #hoveredIndex = null;
  #hoverTimer;
  #layoutName;
  #fetchLayout;
  #colourSelect;
  #layoutSelect;
  #caption = h("span");
  #axisLabels = ["x", "y"].map((axis) => h("span", { class: `map-axis-label ${axis}` }));

  constructor(data, { neighbours: getNeighbours, getLayout, onSelect, onSettingsChange, capturesScroll = false }) {
    this.data = data;
    this.onSelect = onSelect ?? ((index) => this.#selectAndPlay(index));
    this.#fetchLayout = getLayout && discardStaleResults(getLayout);
    this.points = data.names.map((name, pointIndex) => ({
      name,
      id: data.ids?.[pointIndex],
      index: pointIndex,
      picture: data.pictures?.[pointIndex],
      sound: data.sounds?.[pointIndex],
      isLabelHidden: !data.labelled && data.pictures?.[pointIndex],
      isNew: pointIndex >= data.known,
    }));
    this.#applyLayout(data);
    this.getNeighbourhood = discardStaleResults(async (index) =>
      index === null
        ? this.#selectedPoints
        : [index, ...(await getNeighbours(index))].map((pointIndex) => this.points[pointIndex]),
    );
    this.legend = h("ul", { class: "legend", "aria-label": "Colours" });
    this.card = h("div", {
      class: "map-card",
      "aria-live": "polite",
      onpointerenter: () => clearTimeout(this.#hoverTimer),
    });
    const truncationNotice = h("span");
    const croppingNotice = h("span", { class: "print-only" });
    const plotElement = h("div", {
      class: "map-plot",
      tabindex: 0,
      role: "application",
      "aria-label": "Map. Arrow keys move it; plus and minus zoom.",
      onkeydown: (event) => this.#handleKeydown(event),
      onpointerleave: () => clearTimeout(this.#hoverTimer),
    });
    const pointsByLabelPriority = data.prominence.map((index) => this.points[index]);
    const plotCallbacks = {
      onHover: (point) => this.#scheduleHover(point?.index ?? null),
      onClick: ({ index }) => index !== undefined && this.#activateItem(index),
      onDraw: (drawnCount, visibleCount) => {
        const totalCount = this.points.length;
        truncationNotice.textContent =
          drawnCount < visibleCount ? ` ${drawnCount} of ${visibleCount} points are drawn; zoom in for all.` : "";
        croppingNotice.textContent =
          visibleCount < totalCount ? ` This view shows ${visibleCount} of ${totalCount} points.` : "";
      },
    };
    this.plot = new MapPlot(plotElement, pointsByLabelPriority, plotCallbacks, { capturesScroll });
    const createSelect = (names, value, applyValue) => {
      const onchange = async (event) => {
        await applyValue(event.target.value);
        onSettingsChange?.(this.settings);
      };
      const options = names.map((name) => h("option", { value: name, selected: name === value }, name));
      return h("select", { onchange }, options);
    };
    const colouringNames = data.colourings.map(({ name }) => name);
    this.#colourSelect = createSelect(colouringNames, data.colour, (name) => this.#applyColouring(name));
    this.#layoutSelect = createSelect(LAYOUT_NAMES, data.layout, (name) => this.#loadLayout(name));
    const tools = [
      this.#createSearchBox(),
      colouringNames.length > 1 && h("label", {}, "Colour by ", this.#colourSelect),
      getLayout && h("label", {}, "Layout ", this.#layoutSelect),
      this.#createZoomButtons(),
    ];
    const note = h("p", { class: "map-note" }, this.#caption, truncationNotice, croppingNotice);
    this.element = h(
      "section",
      { class: "explorer", "aria-label": "Map", onkeydown: (event) => this.handleEscape(event) },
      h("div", { class: "map-tools" }, tools),
      h(
        "div",
        { class: "map-stage", onmouseleave: () => this.#scheduleHover(null) },
        h("div", { class: "map-frame" }, plotElement, this.#axisLabels),
        this.card,
      ),
      this.legend,
      h("div", { class: "map-footer" }, note, this.#createDownloadButtons(note)),
    );
    this.#applyColouring(data.colour);
    this.#updateCard([]);
  }

  /** Select an item and zoom to its neighbourhood. */
  async selectItem(index) {
    this.showSelection(await this.getNeighbourhood(index));
  }

  /** Select `points` (a point, then its neighbours). An empty array restores the full view. */
  showSelection(points) {
    this.#selectedPoints = points;
    if (points[0]?.position) this.#positionNewPoint(points);
    this.#hoveredIndex = null;
    clearTimeout(this.#hoverTimer);
    this.getNeighbourhood(null); // discards the result of any pending hover request
    this.#updateCard(points);
    this.plot.fitToPoints(points.length ? points : this.plot.points);
  }

  /** Clear the selection if this keydown event is Escape. A page that hides the card keeps its selection. */
  handleEscape(event) {
    if (event.key === "Escape" && !event.defaultPrevented && this.#selectedPoints.length && this.card.offsetParent)
      this.#clearSelection();
  }

  #clearSelection() {
    stopSound();
    this.showSelection([]);
  }

  /** The name of the current layout. */
  get layout() {
    return this.#layoutName;
  }

  /** The names of the current colouring and layout, as `{colour, layout}`. */
  get settings() {
    return { colour: this.plot.colouring.name, layout: this.#layoutName };
  }

  /** Restore saved `settings`. A name that is missing, or that this map does not offer, is ignored. */
  async applySettings({ colour, layout }) {
    if (this.data.colourings.some(({ name }) => name === colour)) this.#applyColouring(colour);
    if (this.#fetchLayout && LAYOUT_NAMES.includes(layout) && layout !== this.#layoutSelect.value)
      await this.#loadLayout(layout);
  }

  async #loadLayout(name) {
    this.#layoutSelect.value = name;
    replaceChildren(this.#caption, "Laying out the map…");
    try {
      this.#applyLayout(await this.#fetchLayout(name));
      this.showSelection(this.#selectedPoints);
    } catch (error) {
      this.#layoutSelect.value = this.#layoutName;
      replaceChildren(this.#caption, error.message);
    }
  }

  #applyLayout({ layout, x, y, ellipses, note, axes }) {
    this.#layoutName = layout;
    this.points.forEach((point, pointIndex) =>
      Object.assign(point, { x: x[pointIndex], y: y[pointIndex], ellipse: ellipses[pointIndex] }),
    );
    replaceChildren(this.#caption, note);
    this.#axisLabels.forEach((label, axisIndex) => replaceChildren(label, axes[axisIndex]));
  }

  /** A new item has a `position` on the principal plane. Other layouts interpolate its two nearest neighbours. */
  #positionNewPoint([newPoint, first, second = first]) {
    const interpolateCoordinate = (axis) => (2 * first[axis] + second[axis]) / 3;
    [newPoint.x, newPoint.y] =
      this.#layoutName === "plane" ? newPoint.position : [interpolateCoordinate("x"), interpolateCoordinate("y")];
  }

  #selectAndPlay(index) {
    playSound(this.points[index]);
    this.selectItem(index);
  }

  #activateItem(index) {
    clearTimeout(this.#hoverTimer);
    cancelRepeatClicks();
    this.onSelect(index);
  }

  #scheduleHover(index) {
    clearTimeout(this.#hoverTimer);
    if (index === this.#hoveredIndex) return;
    const applyHover = () => {
      this.#hoveredIndex = index;
      this.getNeighbourhood(index).then((points) => this.#updateCard(points), console.warn);
    };
    this.#hoverTimer = setTimeout(applyHover, index === null ? HOVER_DELAY_MS.onBackground : HOVER_DELAY_MS.onPoint);
  }

  #updateCard(points) {
    this.plot.setHighlightedPoints(points);
    const hadFocus = this.card.contains(document.activeElement);
    replaceChildren(this.card, this.#renderCard(points));
    if (hadFocus) (this.card.querySelector("h2") ?? this.plot.element).focus({ preventScroll: true });
  }

  #renderCard(points) {
    const [centre, ...neighbours] = points;
    const hint = `Point at any ${this.data.noun} to see its neighbours; click or tap to choose it.`;
    if (!centre) return h("p", { class: "quiet" }, hint);
    const metadataEntries = Object.entries(this.data.metadata).filter(([, values]) => values[centre.index]);
    const createLink = (point) =>
      h(
        "button",
        { class: "link", onclick: () => this.#activateItem(point.index) },
        createThumbnail(point),
        point.name,
      );
    const createListItem = (point) => h("li", {}, createSoundButton(point), createLink(point));
    return [
      createThumbnail(centre, "large"),
      h(
        "h2",
        { tabindex: -1 },
        createSoundButton(centre),
        centre.name,
        centre.isNew && h("span", { class: "badge" }, "new"),
      ),
      h(
        "dl",
        {},
        metadataEntries.map(([name, values]) => [h("dt", {}, name), h("dd", {}, values[centre.index])]),
      ),
      h("h3", {}, "Nearest"),
      h(
        "ol",
        { class: neighbours.some(({ picture }) => picture) && "with-thumbnails" },
        neighbours.map(createListItem),
      ),
      points === this.#selectedPoints && h("p", {}, h("button", { onclick: () => this.#clearSelection() }, "Clear")),
    ];
  }

  #createSearchBox() {
    const input = h("input", {
      id: "find",
      type: "text",
      placeholder: "Find on the map",
      "aria-label": "Find on the map",
    });
    let searchNames;
    const createOption = ({ name, index, isNew }) => ({
      label: name,
      index,
      hint: index === undefined ? `has no ${this.data.omission_cause}, so is not on the map` : isNew && "new",
    });
    const getSuggestions = (text) => {
      searchNames ??= createNameSearch([...this.points, ...this.data.unplaced.map((name) => ({ name }))]);
      const options = searchNames(text).slice(0, MAX_SUGGESTIONS).map(createOption);
      return options.length ? options : [{ label: "Nothing on the map has that name" }];
    };
    const onSelect = ({ index }) => {
      if (index === undefined) return input.dispatchEvent(new Event("input")); // keep the hint visible
      input.value = "";
      this.#activateItem(index);
    };
    return h(
      "div",
      { class: "combobox" },
      input,
      createAutocomplete(input, { getSuggestions, onSelect, autoSelectFirst: true }),
    );
  }

  #createZoomButtons() {
    const createButton = (text, name, onclick) =>
      h("button", { type: "button", "aria-label": name, title: name, onclick }, text);
    return h(
      "div",
      { class: "map-zoom" },
      createButton("+", "Zoom in", () => this.plot.zoom(ZOOM_STEP_FACTOR)),
      createButton("−", "Zoom out", () => this.plot.zoom(1 / ZOOM_STEP_FACTOR)),
      createButton("All", "Show the whole map", () => this.plot.fitToPoints(this.plot.points)),
    );
  }

  #createDownloadButtons(note) {
    const createFigure = () =>
      createSvgFile(this.plot.svg, {
        axisLabels: this.#axisLabels.map((label) => label.textContent),
        legendEntries: this.#getLegendEntries(),
        caption: note.textContent,
      });
    const createButton = (format, createFile) => {
      const onclick = async () => saveFile(`map.${format.toLowerCase()}`, await createFile());
      return h("button", { class: "link", "aria-label": `Download ${format}: the map`, onclick }, format);
    };
    return h(
      "p",
      { class: "map-downloads" },
      "Download",
      createButton("SVG", createFigure),
      createButton("CSV", () => createCsvFile(this.#getColumns())),
    );
  }

  /** Return `[name, values]` for everything that the map holds about each item in the current layout. */
  #getColumns() {
    const { ids, names, metadata } = this.data;
    const { name: colouringName, labels, groups } = this.plot.colouring;
    const getValues = (getValue) => this.points.map(getValue);
    const regionColumns = REGION_COLUMNS.map((name, index) => [name, getValues(({ ellipse }) => ellipse?.[index])]);
    return [
      ids && !metadata.id && ["id", ids],
      ["name", names],
      ["x", getValues(({ x }) => x)],
      ["y", getValues(({ y }) => y)],
      this.data.known < names.length && ["new", getValues(({ isNew }) => isNew)],
      labels.length > 1 && !metadata[colouringName] && [colouringName, groups.map((group) => labels[group])],
      ...Object.entries(metadata),
      ...(this.points.some(({ ellipse }) => ellipse) ? regionColumns : []),
    ].filter(Boolean);
  }

  #getLegendEntries() {
    const { labels, colours } = this.plot.colouring;
    return labels.map((label, group) => ({ label, colour: colours[group] })).filter(({ label }) => label !== "");
  }

  #applyColouring(name) {
    const colouring = this.data.colourings.find((candidate) => candidate.name === name);
    this.#colourSelect.value = name;
    this.plot.setColouring(colouring);
    replaceChildren(
      this.legend,
      this.#getLegendEntries().map(({ label, colour }) => h("li", {}, createSwatch(colour), label)),
      this.data.known < this.points.length && h("li", {}, h("i", { class: "swatch new" }), `new ${this.data.noun}`),
    );
  }

  #handleKeydown(event) {
    const panDirection = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const zoomFactor = { "+": ZOOM_STEP_FACTOR, "=": ZOOM_STEP_FACTOR, "-": 1 / ZOOM_STEP_FACTOR }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(panDirection || zoomFactor)) return;
    event.preventDefault();
    if (panDirection) this.plot.pan(...panDirection.map((step) => step * PAN_STEP_PIXELS));
    else this.plot.zoom(zoomFactor);
  }
}
