// Keyboard navigation: global shortcuts, and skip links before each song list.
import { h } from "../maps/dom.js";
import { buildUrl, getCurrentPath, navigateTo, serverInfo } from "./api.js";

const SHORTCUTS = {
  pages: { key: "n", selectors: [".pager a:last-of-type"] },
  player: { key: "p", selectors: ["#toggle"] },
  words: { key: "w", selectors: [".vocabulary summary"] },
  search: { key: "/", selectors: ["[role=search] input", "#find"] },
};

/** Focus the first visible match of `selectors`, and return whether there is one. */
function focusTarget({ selectors }) {
  const target = selectors.map((selector) => document.querySelector(selector)).find((match) => match?.offsetParent);
  target?.focus();
  return Boolean(target);
}

function openSearchView() {
  const isItemView = serverInfo.artists && ["/artist", "/new"].includes(getCurrentPath());
  addEventListener("viewmounted", () => focusTarget(SHORTCUTS.search), { once: true });
  navigateTo(buildUrl(isItemView ? "/artists" : "/"));
}

export const createSkipLinks = () =>
  ["pages", "player", "words"].map((name) =>
    h(
      "button",
      { class: `skip to-${name}`, onclick: () => focusTarget(SHORTCUTS[name]) },
      `Skip to the ${name} (${SHORTCUTS[name].key})`,
    ),
  );

document.addEventListener("keydown", (event) => {
  const shortcut = Object.values(SHORTCUTS).find(({ key }) => key === event.key);
  const isTyping = event.target.matches("input:not([type=range]), textarea, select");
  if (!shortcut || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!focusTarget(shortcut) && shortcut === SHORTCUTS.search) openSearchView();
});
