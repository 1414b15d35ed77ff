// Saves the scroll position of each history entry, across Back, Forward and reloads. Native restoration would run
// before the view's data has loaded.
import { loadTabState, saveTabState, updateEntryState } from "./storage.js";

let currentEntryKey; // of the history entry whose view is mounted
let hasUserInput = false; // since that view was mounted

const saveScroll = () => currentEntryKey && saveTabState(currentEntryKey, scrollY);

export function saveScrollOnLeave() {
  saveScroll();
  currentEntryKey = null;
}

/** Restore the position now, and again when `contentPromise` resolves unless the user has acted meanwhile. */
export async function restoreScroll(contentPromise) {
  if (!history.state?.key) updateEntryState({ key: `scroll ${Math.random()}` });
  const entryKey = (currentEntryKey = history.state.key);
  const savedY = loadTabState(entryKey);
  scrollTo(0, savedY ?? 0);
  hasUserInput = false;
  await contentPromise;
  if (savedY && entryKey === currentEntryKey && !hasUserInput) scrollTo(0, savedY);
}

history.scrollRestoration = "manual";
addEventListener("pagehide", saveScroll);
for (const eventType of ["wheel", "pointerdown", "keydown"])
  addEventListener(eventType, () => (hasUserInput = true), true);
