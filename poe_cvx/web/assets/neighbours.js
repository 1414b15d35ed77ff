// The table of nearest artists, with each kernel's fraction of the squared distance and the common terms.
import { createSwatch, h } from "../maps/dom.js";
import { serverInfo } from "./api.js";
import { createItemEntry, formatPercent, getContrastingColour, getPaletteColour } from "./components.js";

const KERNEL_DESCRIPTIONS = {
  tag: "tags",
  bio: "biography",
  cf: "listeners",
  mfcc: "timbre",
  chroma: "harmony",
  sm: "auto-tags",
};
const MAX_TERMS_PER_KERNEL = 3;
const MIN_LABELLED_FRACTION = 0.18;

function renderCommonTerms(termsByKernel) {
  const words = Object.values(termsByKernel).flatMap((terms) => terms.slice(0, MAX_TERMS_PER_KERNEL));
  const text = `In common: ${[...new Set(words)].join(", ")}`;
  return words.length > 0 && h("div", { class: "common-terms quiet" }, h("small", {}, text));
}

export function createNeighbourTable(neighbours) {
  const { kernels, nouns } = serverInfo.artists;
  const hasMultipleKernels = kernels.length > 1; // with one kernel, every fraction is 1
  // Three significant digits for the largest distance, so that a duplicate item shows 0.00 despite rounding error.
  const decimals = Math.min(Math.max(2 - Math.floor(Math.log10(neighbours.at(-1)?.distance || 1)), 0), 8);
  const createRow = (item) => {
    const { distance, shares: fractions, why: termsByKernel } = item;
    const label = kernels.map((kernel) => `${kernel} ${formatPercent(fractions[kernel])}`).join(", ");
    const createSegment = (kernel, index) => {
      const background = getPaletteColour(index);
      const style = { width: formatPercent(fractions[kernel], 2), background, color: getContrastingColour(background) };
      return (
        fractions[kernel] > 0 &&
        h("i", { style }, fractions[kernel] >= MIN_LABELLED_FRACTION && formatPercent(fractions[kernel]))
      );
    };
    return h(
      "tr",
      {},
      h("td", {}, createItemEntry(item), renderCommonTerms(termsByKernel)),
      h("td", {}, distance.toFixed(decimals)),
      hasMultipleKernels &&
        h(
          "td",
          {},
          h(
            "div",
            { class: "kernel-fractions", role: "img", title: label, "aria-label": label },
            kernels.map(createSegment),
          ),
        ),
    );
  };
  const createLegendEntry = (kernel, index) =>
    h(
      "li",
      {},
      createSwatch(getPaletteColour(index)),
      Object.hasOwn(KERNEL_DESCRIPTIONS, kernel) ? `${KERNEL_DESCRIPTIONS[kernel]} (${kernel})` : kernel,
    );
  const titles = [`Nearest ${nouns}`, "Distance", hasMultipleKernels && "Share by kernel"];
  const headings = titles.map((text) => text && h("th", { scope: "col" }, text));
  return h(
    "section",
    { class: "panel" },
    h(
      "table",
      { class: "neighbours" },
      h("thead", {}, h("tr", {}, headings)),
      h("tbody", {}, neighbours.map(createRow)),
    ),
    hasMultipleKernels && h("ul", { class: "legend" }, kernels.map(createLegendEntry)),
  );
}
