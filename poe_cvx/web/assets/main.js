// The client-side router. The page never reloads, so playback continues across views.
import { discardStaleResults, h, replaceChildren } from "../maps/dom.js";
import { stopSound } from "../maps/media.js";
import { buildUrl, getCurrentPath, getCurrentQuery, getJson, navigateTo, serverInfo } from "./api.js";
import { renderArtistListView, renderArtistView } from "./artist-views.js";
import "./shortcuts.js";
import { capitaliseText, createErrorAlert } from "./components.js";
import { renderNewItemView } from "./new-item-view.js";
import { restorePlayer } from "./player.js";
import { restoreScroll, saveScrollOnLeave } from "./scroll.js";
import { renderSearchView } from "./search-view.js";
import { renderSongView } from "./song-view.js";

const main = document.querySelector("main");
const nav = document.querySelector("nav");

/**
 * Return the view function of `path`. It takes the query parameters and returns `title`, `content` and an optional
 * `onMount` callback, which may return a promise that resolves when the content is complete. Content that is already
 * mounted is not replaced, so it keeps the focus and the caret.
 */
function resolveView(path) {
  const { songs, artists } = serverInfo;
  const views = {
    "/": songs ? renderSearchView : renderArtistListView,
    "/song": songs && renderSongView,
    "/artists": artists && renderArtistListView,
    "/artist": renderArtistView,
    "/new": artists?.places.length && renderNewItemView,
  };
  if (!(path in views)) throw new Error("there is no page at this address");
  if (!views[path]) throw new Error("this server has no such page; it needs another --model or --tagger");
  return views[path];
}

function renderNavigation() {
  const { songs, artists } = serverInfo;
  const path = getCurrentPath();
  const activePath = { "/": songs ? "/" : "/artists", "/song": "/", "/artist": "/artists" }[path] ?? path;
  const createLink = (targetPath, text) =>
    h("a", { href: buildUrl(targetPath), "aria-current": targetPath === activePath && "page" }, text);
  replaceChildren(
    nav,
    songs && createLink("/", "Songs"),
    artists && createLink("/artists", capitaliseText(artists.nouns)),
    artists?.places.length > 0 && createLink("/new", `New ${artists.noun}`),
  );
  document.getElementById("synthetic").hidden = !serverInfo.synthetic;
}

const buildView = discardStaleResults(async () => {
  try {
    if (!("synthetic" in serverInfo)) Object.assign(serverInfo, await getJson("about"));
    renderNavigation();
    return await resolveView(getCurrentPath())(getCurrentQuery());
  } catch (error) {
    const retryButton = h("button", { onclick: () => renderPage() }, "Try again");
    return {
      title: "Problem",
      content: [
        createErrorAlert(error),
        h("p", {}, retryButton, " ", h("a", { class: "button", href: buildUrl("/") }, "Start again")),
      ],
    };
  }
});

async function renderPage() {
  saveScrollOnLeave();
  stopSound(); // its button is about to be removed
  main.ariaBusy = "true";
  const { title, content, onMount } = await buildView();
  document.title = `${title} · poe-cvx`;
  if (main.firstChild !== content) replaceChildren(main, content);
  const contentPromise = onMount?.();
  main.ariaBusy = "false";
  if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
  restoreScroll(contentPromise);
  dispatchEvent(new Event("viewmounted"));
}

document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href]");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigateTo(anchor.href);
});
addEventListener("popstate", renderPage);
renderPage();
restorePlayer();
