// Image and audio upload, through the file dialog or by dropping a file anywhere on the page.
import { h } from "../maps/dom.js";
import { buildUrl, navigateTo, putFile, serverInfo } from "./api.js";

const MEDIA_TYPES = { picture: "image", sound: "audio" };

/** Return those of "picture" and "sound" that the model can embed. */
export const getUploadKinds = () =>
  Object.keys(MEDIA_TYPES).filter((kind) => serverInfo.artists?.places.includes(kind));

const filesByObjectUrl = new Map(); // every file selected since the page loaded, since Back may return to any of them

/** Open the new item view in a history entry whose `upload` describes `file`. */
function submitFile(file) {
  if (!file) return;
  const kind = getUploadKinds().find((kind) => file.type.startsWith(MEDIA_TYPES[kind])) ?? getUploadKinds().at(-1);
  const objectUrl = URL.createObjectURL(file);
  filesByObjectUrl.set(objectUrl, file);
  navigateTo(buildUrl("/new"), { upload: { name: file.name, kind, objectUrl } });
}

/** Return an item that displays or plays the file of `upload`. After a reload, it has only the name. */
export const createUploadItem = ({ name, kind, objectUrl }) => ({
  name,
  [kind]: filesByObjectUrl.has(objectUrl) ? objectUrl : null,
});

/** Return the API response for the file of `upload`. */
export async function embedUpload({ name, kind, objectUrl }) {
  const [file, maxBytes] = [filesByObjectUrl.get(objectUrl), serverInfo.artists.max_upload_bytes];
  if (!file) throw new Error(`the page was reloaded; choose “${name}” again`);
  if (file.size > maxBytes) throw new Error(`that file is larger than ${maxBytes / 2 ** 20} MiB; choose a smaller one`);
  return putFile(`place/${kind}`, file);
}

export function createDropZone() {
  const accept = getUploadKinds().map((kind) => `${MEDIA_TYPES[kind]}/*`);
  const input = h("input", {
    type: "file",
    class: "visually-hidden",
    accept,
    onchange: () => submitFile(input.files[0]),
  });
  return h("label", { class: "drop-zone" }, input, `Drop a ${getUploadKinds().join(" or a ")} here, or choose one`);
}

for (const eventType of ["dragover", "drop"]) {
  addEventListener(eventType, (event) => {
    if (!getUploadKinds().length || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (eventType === "drop") submitFile(event.dataTransfer.files[0]);
  });
}
