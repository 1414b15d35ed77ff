// State that survives a reload: values of the browser tab, and values of the current history entry.
import { buildUrl } from "./api.js";

const buildStorageKey = (name) => `${buildUrl("/")} ${name}`; // applications under two prefixes share the storage

// sessionStorage throws if the browser blocks cookies or the quota is exceeded; the value is then not saved.
function accessStorage(callback) {
  try {
    return callback(sessionStorage);
  } catch {}
}

export const loadTabState = (name) => accessStorage((storage) => JSON.parse(storage.getItem(buildStorageKey(name))));

export const saveTabState = (name, value) =>
  accessStorage((storage) => storage.setItem(buildStorageKey(name), JSON.stringify(value)));

/** Merge `changes` into `history.state`, and replace the entry's URL if `url` is given. */
export const updateEntryState = (changes, url) => history.replaceState({ ...history.state, ...changes }, "", url);
