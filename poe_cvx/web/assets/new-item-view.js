// Embeds a new artist from tags or a biography as they are typed, or from an uploaded image or audio file.
import { discardStaleResults, h, replaceChildren } from "../maps/dom.js";
import { createSoundButton, createThumbnail } from "../maps/media.js";
import { postJson, serverInfo } from "./api.js";
import { createMapContainer, showMap } from "./artist-map.js";
import { createEmptyState, createErrorAlert } from "./components.js";
import { createNeighbourTable } from "./neighbours.js";
import { updateEntryState } from "./storage.js";
import { createDropZone, createUploadItem, embedUpload, getUploadKinds } from "./upload.js";

const DEBOUNCE_MS = 120;
const MAX_LISTED_TERMS = 12;

const createHint = (text) => h("p", { class: "hint quiet" }, text);
const formatTermList = (terms) =>
  [...terms.slice(0, MAX_LISTED_TERMS), ...(terms.length > MAX_LISTED_TERMS ? ["…"] : [])].join(", ");
const renderUnknownTerms = (noun, terms) =>
  terms?.length > 0 && createHint(`${noun} that the model does not know: ${formatTermList(terms)}`);
const renderHints = (response) => [
  response.weak &&
    createHint("This text matches almost nothing that the model has read, so its neighbours mean little."),
  renderUnknownTerms("Tags", response.unknown_tags),
  renderUnknownTerms("Words", response.unknown_words),
];

export function renderNewItemView() {
  const { noun, nouns, places: inputKinds, example_tags: exampleTags } = serverInfo.artists;
  // The URL fragment is never sent to the server, so it can hold a biography of any length.
  const savedInputs = new URLSearchParams(location.hash.slice(1));
  const tags = h("input", {
    id: "tags",
    value: savedInputs.get("tags"),
    placeholder: exampleTags.slice(0, 2).join(", "),
    autocomplete: "off",
  });
  const text = h("textarea", { id: "biography", rows: 3 }, savedInputs.get("text"));
  const [resultContainer, mapContainer] = [h("div", { "aria-live": "polite" }), createMapContainer("side-map")];
  const promptText = inputKinds.includes("tag") || inputKinds.includes("bio") ? "Start typing" : "Choose a file";
  const embedText = () =>
    (tags.value + text.value).trim() && postJson("place", { tags: tags.value.split(","), text: text.value });
  const embedInput = discardStaleResults((upload) => (upload ? (upload.response ?? embedUpload(upload)) : embedText()));

  async function updateResult() {
    const upload = history.state?.upload;
    const isNewUpload = upload && !upload.response;
    const item = upload ? createUploadItem(upload) : { name: `New ${noun}` };
    const heading =
      upload && h("h2", { class: "selected" }, createThumbnail(item, "large"), createSoundButton(item), item.name);
    if (isNewUpload) replaceChildren(resultContainer, heading, createEmptyState("Placing it…"));
    const response = await embedInput(upload).catch((error) => ({ error }));
    if (!resultContainer.isConnected || upload?.objectUrl !== history.state?.upload?.objectUrl) return;
    if (!response) replaceChildren(resultContainer, createEmptyState(`${promptText}, and the nearest ${nouns} appear here.`));
    else if (response.error) replaceChildren(resultContainer, createErrorAlert(response.error));
    else replaceChildren(resultContainer, heading, renderHints(response), createNeighbourTable(response.neighbours));
    if (isNewUpload) {
      if (!response.error) updateEntryState({ upload: { ...upload, response } });
      resultContainer.querySelector(".error, tbody tr")?.scrollIntoView({ block: "nearest" });
    }
    await showMap(mapContainer, { ...response, ...item });
  }

  let debounceTimer;
  function scheduleUpdate() {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => {
      if (!mapContainer.isConnected) return;
      updateEntryState({ upload: null }, `#${new URLSearchParams({ tags: tags.value, text: text.value })}`);
      updateResult();
    }, DEBOUNCE_MS);
  }

  function addTag(tag) {
    const currentTags = tags.value.split(",").map((entry) => entry.trim());
    if (currentTags.some((entry) => entry.toLowerCase() === tag.toLowerCase())) return;
    tags.value = [...currentTags.filter(Boolean), tag].join(", ");
    scheduleUpdate();
  }

  const exampleChips = exampleTags.map((tag) => h("button", { class: "chip", onclick: () => addTag(tag) }, tag));
  const fields = h(
    "div",
    { class: "panel fields", oninput: (event) => event.target.type === "file" || scheduleUpdate() },
    getUploadKinds().length > 0 && createDropZone(),
    inputKinds.includes("tag") && [
      h("label", { for: "tags" }, "Tags, with commas between"),
      tags,
      h("div", { class: "chips" }, exampleChips),
    ],
    inputKinds.includes("bio") && [h("label", { for: "biography" }, "Biography"), text],
  );
  const title = `Place a new ${noun}`;
  const content = [
    h("h1", {}, title),
    h("p", { class: "metadata quiet" }, "No comparisons are needed, and nothing is added to the model."),
    h("div", { class: "two-columns new-item-layout" }, fields, resultContainer, mapContainer),
  ];
  return { title, content, onMount: updateResult };
}
