// Search by a description, by metadata, by example, or by all at once.
import { formatCount, h, replaceChildren } from "../maps/dom.js";
import { getJson, serverInfo } from "./api.js";
import { createArtistLink, createDynamicLink, createEmptyState, createErrorAlert, createPager } from "./components.js";
import { getWordLabel } from "./multinomial.js";
import { createRadioButton } from "./player.js";
import { SearchForm } from "./search-form.js";
import { createSongList } from "./song-list.js";

const MAX_ARTIST_MATCHES = 5;
const SONGS_PER_PAGE = 10;
const resultContainer = h("div");
let form, content;

export async function renderSearchView(parameters) {
  form ??= new SearchForm();
  content ??= h(
    "div",
    {},
    h("h1", { class: "visually-hidden" }, "Songs"),
    form.element,
    h("div", { class: "search-columns" }, resultContainer, form.vocabulary),
  );
  const query = {
    word: parameters.getAll("word").map(getWordLabel).join(", "),
    text: parameters.get("text") ?? "",
    like: parameters.get("like"),
    ranking: parameters.get("ranking") === "kl" && "kl",
  };
  form.setQuery(query);
  const [response, artistMatches] = await Promise.all([
    getJson("search", { ...query, page: parameters.get("page"), k: SONGS_PER_PAGE }).catch((error) => ({ error })),
    serverInfo.artists &&
      query.text &&
      getJson("artists", { text: query.text, k: MAX_ARTIST_MATCHES }).catch(() => null),
  ]);
  const onMount = () => {
    form.setParsedQuery(query.word, (response.error ?? response).understood ?? []);
    replaceChildren(
      resultContainer,
      response.error ? renderSearchError(query, response.error) : renderResults(query, response, artistMatches),
    );
  };
  return { title: (!response.error && formatQueryTitle(query, response)) || "Songs", content, onMount };
}

const getConditionLabels = ({ understood: conditions }, ...kinds) =>
  conditions.filter(({ kind }) => kinds.includes(kind)).map(({ label }) => label);

const getRankingLabels = (response) => [
  ...getConditionLabels(response, "sound", "like"),
  ...(response.like ? [`likeness to ${response.like.title}`] : []),
];

const getFilterLabels = ({ text }, response) => [
  ...getConditionLabels(response, "artist", "years", "text"),
  ...(text ? [`matching “${text}”`] : []),
];

const formatQueryTitle = (query, response) =>
  [getRankingLabels(response).join(" + "), ...getFilterLabels(query, response)].filter(Boolean).join(", ");

function renderResults(query, response, artistMatches) {
  const { total, understood: conditions } = response;
  const [filterLabels, rankingLabels] = [getFilterLabels(query, response), getRankingLabels(response)];
  const search = { name: formatQueryTitle(query, response) || "all songs", query };
  // A search for text alone looks up a song, and usually leaves no others for "More like this".
  const isLookup = rankingLabels.length === 0 && getConditionLabels(response, "artist", "years").length === 0;
  const summary = [
    h("strong", {}, formatCount(total, "song")),
    filterLabels.length > 0 && ` ${filterLabels.join(", ")}`,
    rankingLabels.length > 0 && total > 0 && `, ranked by ${rankingLabels.join(" + ")}`,
  ];
  return [
    renderConditionChips(conditions, response.like?.title),
    conditions.filter(({ kind }) => kind === "unknown").map((condition) => renderUnknownWord(condition, "notice")),
    h(
      "div",
      { class: "heading" },
      h("div", {}, h("p", { role: "status" }, summary), renderGoodMatchCount(response)),
      response.songs.length > 0 && createRadioButton(search),
    ),
    artistMatches?.total > 0 &&
      h(
        "p",
        { class: "artist-matches quiet" },
        "Artists: ",
        artistMatches.artists.map(({ id, name }, index) => [index > 0 && ", ", createArtistLink(id, name)]),
      ),
    total === 0 && filterLabels.length > 0 && renderNoResults(query),
    createSongList(response.songs, {
      soundConditions: conditions.filter(({ kind }) => kind === "sound"),
      divider: computeDivider(response),
      search: isLookup ? undefined : search,
    }),
    createPager(response),
  ];
}

function renderSearchError({ like }, error) {
  const exampleChips = like && renderConditionChips([], error.understood ? "the chosen song" : like);
  if (error.understood)
    return [exampleChips, error.understood.map((condition) => renderUnknownWord(condition, "error"))];
  return [
    exampleChips,
    createErrorAlert(error),
    h(
      "p",
      {},
      createDynamicLink({ class: "button" }, () => form.buildUrl(), "Try again"),
    ),
  ];
}

function renderConditionChips(conditions, likeTitle) {
  const createChip = (label, getUrl) =>
    createDynamicLink({ class: "chip selected", "aria-label": `Remove ${label}` }, getUrl, label, " ×");
  const recognisedConditions = conditions.filter(({ kind }) => kind !== "unknown");
  const chips = recognisedConditions.map((condition) =>
    createChip(condition.label, () => form.buildUrlReplacing(condition)),
  );
  if (likeTitle) chips.unshift(createChip(`like ${likeTitle}`, () => form.buildUrl({ like: null })));
  return (
    chips.length > 0 && h("div", { class: "chips conditions" }, h("span", { class: "quiet" }, "Understood:"), chips)
  );
}

function renderUnknownWord(condition, className) {
  const { typed, text, negated, suggestions } = condition;
  const createSuggestionLink = (suggestion, index) => [
    index > 0 && " or ",
    createDynamicLink(
      {},
      () => form.buildUrlReplacing(condition, negated ? `no ${suggestion}` : suggestion),
      suggestion,
    ),
    suggestion.startsWith('"') && " in a title, artist or album",
  ];
  return h(
    "p",
    { class: className, role: className === "error" && "alert" },
    className === "notice"
      ? `Left out “${text}”: the tagger has no word “${typed}”`
      : `The tagger has no word “${typed}”`,
    suggestions.length > 0 ? ["; did you mean ", suggestions.map(createSuggestionLink), "?"] : ".",
  );
}

const renderGoodMatchCount = ({ good, total }) =>
  good > 0 &&
  h(
    "p",
    { class: "quiet good" },
    good === total ? "All are good matches." : `Good matches: ${good.toLocaleString("en")}`,
  );

function computeDivider({ good, page }) {
  if (good === null) return undefined;
  const index = good - (page - 1) * SONGS_PER_PAGE;
  const dividerText =
    good === 0 ? "No song is a good match" : `The good matches ${index > 0 ? "end here" : "have ended"}`;
  return { index: Math.max(index, 0), text: `${dividerText}. These songs miss at least one word.` };
}

function renderNoResults({ text }) {
  if (!text) return createEmptyState("No song has all of that. Remove a part of the search.");
  const clearFilterLink = createDynamicLink({}, () => form.buildUrl({ text: "" }), "search without it");
  return createEmptyState(
    "No title, artist, album or year has all of that. Check the spelling, or ",
    clearFilterLink,
    ".",
  );
}
