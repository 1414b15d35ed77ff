// The song detail view: its review, its semantic multinomial and the most similar songs.
import { h } from "../maps/dom.js";
import { buildUrl, getJson } from "./api.js";
import { createBarChart } from "./multinomial.js";
import { createPlayButton, createRadioButton } from "./player.js";
import { createCredits, createReview, createSongList } from "./song-list.js";

const SIMILAR_SONG_COUNT = 5;

export async function renderSongView(parameters) {
  const like = parameters.get("id");
  if (!like) throw new Error("this address names no song");
  const { like: song, songs, total } = await getJson("search", { like, k: SIMILAR_SONG_COUNT });
  const search = { name: `like ${song.title}`, query: { like } };
  const content = [
    h(
      "section",
      { class: "song panel lead" },
      createPlayButton(song),
      h("div", {}, h("h1", {}, song.title), createCredits(song), createReview(song)),
    ),
    h(
      "section",
      { class: "panel" },
      h("h2", {}, "Semantic multinomial"),
      h("p", { class: "quiet" }, "How well each word fits, judged from the audio alone."),
      createBarChart(song.multinomial),
    ),
    total > 0 &&
      h(
        "div",
        { class: "heading" },
        h("h2", {}, "Similar songs"),
        createRadioButton({ ...search, songs: [song] }),
      ),
    createSongList(songs, { search }),
    total > songs.length &&
      h("p", { class: "pager" }, h("a", { class: "button", href: buildUrl("/", { like }) }, "More similar songs")),
  ];
  return { title: song.title, content };
}
