// The song list component.
import { h } from "../maps/dom.js";
import { buildUrl } from "./api.js";
import { createArtistLink } from "./components.js";
import { computeLift, createColumnChart, createWordLink } from "./multinomial.js";
import { createPlayButton } from "./player.js";
import { createSkipLinks } from "./shortcuts.js";

export const createSongLink = ({ id, title }) => h("a", { href: buildUrl("/song", { id }) }, title);

export function createCredits({ artist, artist_name: name, album, year }) {
  const parts = [artist && createArtistLink(artist, name), album, year].filter(Boolean);
  return h(
    "p",
    { class: "credits" },
    parts.map((part, index) => [index > 0 && " · ", part]),
  );
}

export const createReview = (song, linkAttributes) =>
  h(
    "p",
    { class: "review" },
    song.review.map(({ text, word }) => (word === null ? text : createWordLink(word, text, linkAttributes))),
  );

/** Return a list that marks each of the query's `soundConditions` as matched or unmatched by the song. */
function renderWordMatches({ multinomial }, soundConditions) {
  const renderWordMatch = ({ label, words, negated }) => {
    const liftRatio = computeLift(multinomial, words);
    const [className, sign] = liftRatio > 1 === negated ? ["unmatched", "✗"] : ["matched", "✓"];
    return h(
      "li",
      { class: className, title: `${liftRatio.toFixed(2)} times as likely as chance` },
      `${sign} ${label}`,
    );
  };
  return soundConditions.length > 0 && h("ul", { class: "word-matches" }, soundConditions.map(renderWordMatch));
}

/** `divider` has the `index` of a song and the `text` to insert before it. `search` is for `createPlayButton`. */
export function createSongList(songs, { soundConditions = [], divider, search } = {}) {
  const createListItem = (song, index) => [
    index === divider?.index && h("li", { class: "divider" }, divider.text),
    h(
      "li",
      { class: "song" },
      createPlayButton(song, search),
      // Review links are excluded from the tab order here; they are focusable in the song's detail view.
      h(
        "div",
        {},
        h("h2", {}, createSongLink(song)),
        createCredits(song),
        createReview(song, { tabindex: -1 }),
        renderWordMatches(song, soundConditions),
      ),
      h(
        "div",
        { class: "aside" },
        createColumnChart(song.multinomial),
        h("a", { href: buildUrl("/", { like: song.id }) }, "Similar songs"),
      ),
    ),
  ];
  return songs.length > 0 && [createSkipLinks(), h("ol", { class: "songs panel" }, songs.map(createListItem))];
}
