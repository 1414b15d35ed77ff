// The artist list view and the artist detail view.
import { discardStaleResults, formatCount, h, replaceChildren } from "../maps/dom.js";
import { createSoundButton, createThumbnail } from "../maps/media.js";
import { buildUrl, getJson, serverInfo } from "./api.js";
import { createMapContainer, showMap } from "./artist-map.js";
import {
  capitaliseText,
  createEmptyState,
  createErrorAlert,
  createItemEntry,
  createPager,
  resolveMediaUrls,
} from "./components.js";
import { createNeighbourTable } from "./neighbours.js";
import { createRadioButton } from "./player.js";
import { createSongList } from "./song-list.js";
import { updateEntryState } from "./storage.js";

const ARTISTS_PER_PAGE = 60;

export async function renderArtistListView(parameters) {
  const { noun, nouns } = serverInfo.artists;
  const text = parameters.get("text") ?? "";
  // Filtering keeps the order of the list and the map, so that the saved scroll position stays valid.
  const isListFirst = history.state?.isListFirst ?? (text !== "" || parameters.has("page"));
  const input = h("input", {
    id: "name",
    type: "search",
    value: text,
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    oninput: applyFilter,
  });
  const [status, listContainer] = [h("p", { role: "status" }), h("div", { class: "listing" })];
  const fetchArtists = discardStaleResults((text, page) => getJson("artists", { text, page, k: ARTISTS_PER_PAGE }));
  const createListItem = (item) => h("li", {}, createItemEntry(item));

  function showResults(text, response) {
    const showAllLink = h("a", { href: buildUrl("/artists") }, "list them all");
    replaceChildren(status, h("strong", {}, formatCount(response.total, noun, nouns)), text && ` matching “${text}”`);
    replaceChildren(
      listContainer,
      response.total === 0 && createEmptyState("No name has all of that. Check the spelling, or ", showAllLink, "."),
      response.artists.length > 0 && h("ul", { class: "names panel" }, response.artists.map(createListItem)),
      createPager(response),
    );
  }

  async function applyFilter() {
    const text = input.value.trim();
    updateEntryState({ isListFirst }, buildUrl("/artists", { text }));
    try {
      showResults(text, await fetchArtists(text));
    } catch (error) {
      replaceChildren(listContainer, createErrorAlert(error));
    }
  }

  showResults(text, await fetchArtists(text, parameters.get("page")));
  const list = [h("div", { class: "heading" }, status, h("div", { role: "search" }, input)), listContainer];
  const [title, mapContainer] = [capitaliseText(nouns), createMapContainer("wide")];
  const content = [
    h("h1", { class: "visually-hidden" }, title),
    isListFirst ? [list, mapContainer] : [mapContainer, list],
  ];
  return { title, content, onMount: () => showMap(mapContainer) };
}

export async function renderArtistView(parameters) {
  const id = parameters.get("id");
  if (!id) throw new Error(`this address names no ${serverInfo.artists?.noun ?? "artist"}`);
  const artist = serverInfo.artists && (await getJson("artist", { id }).catch((error) => ({ error })));
  const songQuery = { artist: artist?.id ?? id };
  const songPage = serverInfo.songs && (await getJson("songs", { ...songQuery, page: parameters.get("page") }));
  if (!artist?.id && !songPage?.total) throw artist?.error ?? new Error(`there are no songs by “${id}”`);

  const name = artist?.name ?? id;
  const media = resolveMediaUrls({ ...artist, name });
  const metadataEntries = Object.entries(artist?.metadata ?? {});
  const mapContainer = artist?.position && createMapContainer("side-map");
  const content = [
    h("h1", {}, createThumbnail(media, "large"), createSoundButton(media), name),
    h(
      "p",
      { class: "metadata" },
      metadataEntries.map(([key, value]) => h("span", {}, h("span", { class: "quiet" }, key), ` ${value}`)),
    ),
    mapContainer && h("div", { class: "two-columns" }, createNeighbourTable(artist.neighbours), mapContainer),
    artist &&
      !mapContainer &&
      createEmptyState(`The model knows nothing that places ${name}, so there are no neighbours to show.`),
    songPage?.total > 0 && [
      h(
        "div",
        { class: "heading" },
        h("h2", {}, formatCount(songPage.total, "song")),
        createRadioButton({ name, endpoint: "songs", query: songQuery }),
      ),
      createSongList(songPage.songs),
      createPager(songPage),
    ],
  ];
  return { title: name, content, onMount: () => mapContainer && showMap(mapContainer, artist) };
}
