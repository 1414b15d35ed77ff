// The map as files: the current view as SVG, and every item's position as CSV.
import { h } from "./dom.js";
import { LABEL_FONT, measureTextWidth } from "./labels.js";

const MARGIN = 24; // pixels around the plot, for the axis labels
const LINE_HEIGHT = 18;
// The properties that map.css sets. A file has no style sheet, so each element carries them as attributes.
const PRESENTATION_ATTRIBUTES = [
  ...["fill", "fill-opacity", "opacity", "stroke", "stroke-dasharray", "stroke-opacity", "stroke-width"],
  ...["vector-effect", "font-weight", "text-anchor"],
];
// The rule of `poe_cvx.files.csv_writer.escape_formula`.
const PLAIN_NUMBER = /^-\d+(\.\d+)?$/;
const FORMULA_START = /(^|[;\t\r\n])(?=[\s"]*[=+\-@])/g;

export function saveFile(name, blob) {
  const url = URL.createObjectURL(blob);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

/** `columns` is an array of `[name, values]`. */
export function createCsvFile(columns) {
  const formatCell = (value) => {
    if (typeof value !== "string") return value ?? "";
    return `"${(PLAIN_NUMBER.test(value) ? value : value.replace(FORMULA_START, "$1'")).replaceAll('"', '""')}"`;
  };
  const cellsByColumn = columns.map(([name, values]) => [name, ...values].map(formatCell));
  const lines = cellsByColumn[0].map((_, rowIndex) => `${cellsByColumn.map((cells) => cells[rowIndex])}\n`);
  return new Blob(lines, { type: "text/csv" });
}

/** Return a self-contained copy of `plotSvg` with its axis labels, legend (`{label, colour}` entries) and caption. */
export async function createSvgFile(plotSvg, { axisLabels, legendEntries, caption }) {
  const { width, height } = plotSvg.viewBox.baseVal;
  const captionWords = caption.split(" ").map((word) => ({ label: `${word} ` }));
  const legend = layoutTextLines(legendEntries, width, height + MARGIN + LINE_HEIGHT);
  const note = layoutTextLines(captionWords, width, legend.bottom);
  const [fileWidth, fileHeight] = [width + 2 * MARGIN, note.bottom + MARGIN];
  const box = { x: -MARGIN, y: -MARGIN, width: fileWidth, height: fileHeight };
  const createAxisLabel = (text, transform) => h("text", { transform, "text-anchor": "middle" }, text);
  const svg = h(
    "svg",
    { width: fileWidth, height: fileHeight, viewBox: Object.values(box).join(" "), style: { font: LABEL_FONT } },
    h("rect", { ...box, fill: "white" }),
    h("svg", { width, height }, await copyDrawing(plotSvg)),
    h("rect", { width, height, fill: "none", stroke: "#dde1e8" }),
    createAxisLabel(axisLabels[0], `translate(${width / 2} ${height + 16})`),
    createAxisLabel(axisLabels[1], `translate(-8 ${height / 2}) rotate(-90)`),
    legend.elements,
    note.elements,
  );
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

/** Return copies of the children of `plotSvg`, with their styles and images inlined. */
async function copyDrawing(plotSvg) {
  const drawing = plotSvg.cloneNode(true);
  const copies = drawing.querySelectorAll("*");
  plotSvg.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(element);
    for (const name of PRESENTATION_ATTRIBUTES) copies[index].setAttribute(name, style.getPropertyValue(name));
  });
  // Many SVG editors ignore paint-order and dominant-baseline, so a label has no halo, and is centred by an offset.
  for (const text of drawing.querySelectorAll("text")) {
    text.setAttribute("stroke", "none");
    text.setAttribute("dy", "0.35em");
  }
  const linkedImages = [...drawing.querySelectorAll('image:not([href^="data:"])')];
  await Promise.all(linkedImages.map(async (image) => (image.href.baseVal = await fetchDataUrl(image.href.baseVal))));
  return [...drawing.children];
}

async function fetchDataUrl(url) {
  const reader = new FileReader();
  reader.readAsDataURL(await (await fetch(url)).blob());
  return new Promise((resolve) => (reader.onload = () => resolve(reader.result)));
}

/** Wrap `entries`, each a `label` with an optional swatch `colour`, into lines of `width` from the baseline `top`. */
function layoutTextLines(entries, width, top) {
  let [x, y] = [0, top];
  const elements = entries.map(({ label, colour }) => {
    const indent = colour ? 12 : 0;
    const entryWidth = measureTextWidth(label) + 2 * indent;
    if (x && x + entryWidth > width) [x, y] = [0, y + LINE_HEIGHT];
    const swatch = colour && h("circle", { cx: x + 4, cy: y - 4, r: 4, fill: colour });
    const text = h("text", { x: x + indent, y }, label);
    x += entryWidth;
    return [swatch, text];
  });
  return { elements, bottom: entries.length ? y + LINE_HEIGHT : top };
}
