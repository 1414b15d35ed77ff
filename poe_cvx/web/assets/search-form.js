// The search form and the vocabulary panel. They are built once, so that a response never disturbs typing.
import { createAutocomplete } from "../maps/autocomplete.js";
import { h } from "../maps/dom.js";
import { buildUrl, getJson, navigateTo, serverInfo } from "./api.js";
import { createDynamicLink } from "./components.js";
import { createCategoryHeading, getWordCategories } from "./multinomial.js";

const MAX_QUERY_CHARACTERS = 1000; // the server's limit
const WIDE_LAYOUT_MEDIA_QUERY = "(width > 52rem)"; // as in songs.css

const joinWithCommas = (...parts) => parts.filter(Boolean).join(", ");

export class SearchForm {
  #wordInput = h("input", {
    id: "word",
    maxlength: MAX_QUERY_CHARACTERS,
    placeholder: buildExampleQuery(),
    enterkeyhint: "search",
  });
  #textInput = h("input", { id: "text", maxlength: MAX_QUERY_CHARACTERS, type: "search", autocomplete: "off" });
  #urlQuery = {}; // the query parameters of the current URL
  #parsedQuery = { word: "", conditions: [] }; // the query whose results are displayed
  #chipsByWord = new Map();
  element = this.#createForm();
  vocabulary = this.#createVocabularyPanel();

  /** Load the query of a new URL. An input keeps its value unless its URL parameter changed. */
  setQuery(query) {
    for (const input of [this.#wordInput, this.#textInput]) {
      const value = query[input.id];
      if (value !== this.#urlQuery[input.id] && value !== input.value.trim()) input.value = value;
    }
    this.#urlQuery = query;
  }

  setParsedQuery(word, conditions) {
    this.#parsedQuery = { word, conditions };
    if (!matchMedia(WIDE_LAYOUT_MEDIA_QUERY).matches) this.vocabulary.open = false; // it would hide the results
    for (const [word, chip] of this.#chipsByWord) chip.classList.toggle("selected", Boolean(this.#findCondition(word)));
  }

  /** Return the URL of the form's current state, with `changes` applied. */
  buildUrl(changes = {}) {
    const { like, ranking } = this.#urlQuery;
    return buildUrl("/", {
      word: this.#wordInput.value.trim(),
      text: this.#textInput.value.trim(),
      like,
      ranking,
      ...changes,
    });
  }

  /** Return the form's URL with one parsed `condition` replaced by `text`, or removed. */
  buildUrlReplacing(condition, text = "") {
    const { word, conditions } = this.#parsedQuery;
    const editedQuery = joinWithCommas(...conditions.map((other) => (other === condition ? text : other.text)));
    return this.buildUrl({ word: this.#wordInput.value.replace(word, () => editedQuery).replace(/^[\s,]+|\s+$/g, "") });
  }

  #findCondition(word) {
    return this.#parsedQuery.conditions.find(
      ({ words, negated }) => !negated && words.length === 1 && words[0] === word,
    );
  }

  /** Return the condition that excludes `word`. A vocabulary may also have both "happy" and "not happy" as words. */
  #findOppositeCondition({ word, label }) {
    return this.#parsedQuery.conditions.find(
      (condition) =>
        (condition.negated && condition.words.includes(word)) ||
        condition.label === `not ${label}` ||
        label === `not ${condition.label}`,
    );
  }

  #createForm() {
    const input = this.#wordInput;
    const listbox = createAutocomplete(input, {
      async getSuggestions(prefix) {
        const { words, replaces } = await getJson("words", { prefix });
        return words.map(({ label, category }) => ({ label, hint: category, replaces }));
      },
      onSelect: ({ label, replaces }) => {
        const start = input.value.lastIndexOf(replaces);
        input.value = start < 0 ? joinWithCommas(input.value.trim(), label) : input.value.slice(0, start) + label;
        navigateTo(this.buildUrl());
      },
    });
    const onsubmit = (event) => {
      event.preventDefault();
      navigateTo(this.buildUrl());
    };
    return h(
      "form",
      { class: "search panel", role: "search", onsubmit },
      h("div", {}, h("label", { for: "word" }, "Sounds like"), h("div", { class: "combobox" }, input, listbox)),
      h("div", {}, h("label", { for: "text" }, "Title, artist, album or year"), this.#textInput),
      h("button", { class: "primary" }, "Search"),
    );
  }

  #createVocabularyPanel() {
    const createChip = ({ word, label }) => {
      const buildToggleUrl = () => {
        if (this.#wordInput.value.includes(this.#parsedQuery.word)) {
          const activeCondition = this.#findCondition(word);
          const oppositeCondition = this.#findOppositeCondition({ word, label });
          if (activeCondition) return this.buildUrlReplacing(activeCondition);
          if (oppositeCondition) return this.buildUrlReplacing(oppositeCondition, label);
        }
        return this.buildUrl({ word: joinWithCommas(this.#wordInput.value.replace(/[\s,]+$/, "").trim(), label) });
      };
      return this.#chipsByWord.set(word, createDynamicLink({ class: "chip" }, buildToggleUrl, label)).get(word);
    };
    const groups = getWordCategories().map((category) => [
      createCategoryHeading(category),
      h("div", { class: "chips" }, category.words.map(createChip)),
    ]);
    const summary = h("summary", {}, `${serverInfo.songs.words.length} words to search by`);
    return h("details", { class: "vocabulary", open: matchMedia(WIDE_LAYOUT_MEDIA_QUERY).matches }, summary, groups);
  }
}

/** Return an example query from the tagger's vocabulary. */
function buildExampleQuery() {
  const [first, second, third] = getWordCategories().map(({ words }) => words[0].label);
  return joinWithCommas(first, second, third && `no ${third}`);
}
