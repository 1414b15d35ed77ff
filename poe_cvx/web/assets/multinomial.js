// Plots of a song's semantic multinomial: its probability for each of the tagger's words.
import { createSwatch, h } from "../maps/dom.js";
import { buildUrl, serverInfo } from "./api.js";
import { formatPercent, getPaletteColour } from "./components.js";

const VISIBLE_WORDS_PER_CATEGORY = 8; // the rest are collapsed
let cachedCategories;

/** Return the words grouped by category, each with its `index` in a multinomial. */
export function getWordCategories() {
  const getIndexedWords = () => serverInfo.songs.words.map((word, index) => ({ ...word, index }));
  cachedCategories ??= [...Map.groupBy(getIndexedWords(), (word) => word.category || "words")].map(
    ([name, words], categoryIndex) => ({
      name,
      words,
      colour: getPaletteColour(categoryIndex),
    }),
  );
  return cachedCategories;
}

/** Return the display label of a vocabulary word; other text is returned unchanged. */
export const getWordLabel = (text) => serverInfo.songs.words.find(({ word }) => word === text)?.label ?? text;

export const createWordLink = (word, text, attributes = {}) =>
  h("a", { href: buildUrl("/", { word: getWordLabel(word) }), ...attributes }, text);

/** Return the mean probability of `words`, divided by the uniform probability. */
export function computeLift(multinomial, words) {
  const probabilities = multinomial.filter((_, index) => words.includes(serverInfo.songs.words[index].word));
  return (probabilities.reduce((sum, probability) => sum + probability) * multinomial.length) / words.length;
}

export const createCategoryHeading = ({ name, colour }) => h("h3", {}, createSwatch(colour), name);

/** Return a chart with one column for each word, coloured by category. */
export function createColumnChart(multinomial) {
  const maxProbability = Math.max(...multinomial);
  let left = 0;
  const buildColumnPath = ({ index }) =>
    `M${left++} 100v${-Math.max(3, (100 * multinomial[index]) / maxProbability)}h0.8V100z`;
  const paths = getWordCategories().map(({ words, colour }) =>
    h("path", { d: words.map(buildColumnPath).join(""), fill: colour }),
  );
  const label = `Semantic multinomial, highest at ${serverInfo.songs.words[multinomial.indexOf(maxProbability)].label}`;
  const viewport = { viewBox: `0 0 ${left} 100`, preserveAspectRatio: "none" };
  return h(
    "div",
    { class: "columns", title: label },
    h("svg", { ...viewport, role: "img", "aria-label": label }, paths),
  );
}

/** Return labelled bars on a common scale, in descending probability within each category. */
export function createBarChart(multinomial) {
  const maxProbability = Math.max(...multinomial);
  const createCategoryGroup = (category) => {
    const createBar = ({ word, label, index }) => {
      const style = { width: formatPercent(multinomial[index] / maxProbability, 1), background: category.colour };
      const value = h("small", {}, formatPercent(multinomial[index], 1));
      return h("div", { class: "bar" }, createWordLink(word, label), h("span", {}, h("i", { style })), value);
    };
    const rows = category.words.toSorted((a, b) => multinomial[b.index] - multinomial[a.index]).map(createBar);
    const collapsedRows = rows.length > VISIBLE_WORDS_PER_CATEGORY + 1 ? rows.splice(VISIBLE_WORDS_PER_CATEGORY) : [];
    const disclosure =
      collapsedRows.length > 0 && h("details", {}, h("summary", {}, `${collapsedRows.length} more`), collapsedRows);
    return h("div", {}, createCategoryHeading(category), rows, disclosure);
  };
  return h("div", { class: "bars" }, getWordCategories().map(createCategoryGroup));
}
