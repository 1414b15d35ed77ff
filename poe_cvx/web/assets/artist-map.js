// A single map instance, shared by all artist views.
import { h, replaceChildren } from "../maps/dom.js";
import { MapExplorer } from "../maps/explorer.js";
import { addPathPrefix, buildUrl, getJson, navigateTo } from "./api.js";
import { createErrorAlert } from "./components.js";
import { loadTabState, saveTabState } from "./storage.js";

const HOVER_NEIGHBOUR_COUNT = 6;
let mapPromise;
let isOverview = false; // whether the map was last shown with no artist selected
let savedOverview; // the layout and viewport at that time

async function loadMap() {
  const data = await getJson("map");
  for (const kind of ["pictures", "sounds"]) data[kind] = data[kind].map(addPathPrefix);
  const indicesById = new Map(data.ids.map((id, index) => [id, index]));
  const explorer = new MapExplorer(data, {
    async neighbours(index) {
      const { neighbours } = await getJson("artist", { id: data.ids[index], k: HOVER_NEIGHBOUR_COUNT });
      return neighbours.map(({ id }) => indicesById.get(id));
    },
    getLayout: (name) => getJson("layout", { name }),
    onSettingsChange: (settings) => saveTabState("map", settings),
    onSelect: (index) => navigateTo(buildUrl("/artist", { id: data.ids[index] })),
  });
  return { explorer, getPoint: ({ id }) => explorer.points[indicesById.get(id)] };
}

export const createMapContainer = (className) =>
  h("div", { class: `map-slot ${className}` }, h("p", { class: "empty" }, "Drawing the map…"));

/**
 * Move the map into `mapContainer` and select `artist`, an API response for a training item or a new item.
 * Without `artist`, restore the overview's saved viewport.
 */
export async function showMap(mapContainer, artist) {
  try {
    const { explorer, getPoint } = await (mapPromise ??= loadMap());
    if (!mapContainer.isConnected) return;
    if (!mapContainer.contains(explorer.element)) replaceChildren(mapContainer, explorer.element);
    explorer.applySettings(loadTabState("map") ?? {});
    if (isOverview) savedOverview = { layout: explorer.layout, view: explorer.plot.view };
    isOverview = !artist;
    if (!artist?.position) {
      explorer.showSelection([]);
      if (isOverview && savedOverview?.layout === explorer.layout) explorer.plot.view = savedOverview.view;
      return;
    }
    const centre = artist.id === undefined ? { ...artist, isNew: true } : getPoint(artist);
    explorer.showSelection([centre, ...artist.neighbours.map(getPoint)]);
  } catch (error) {
    mapPromise = null;
    replaceChildren(mapContainer, createErrorAlert(error));
  }
}
