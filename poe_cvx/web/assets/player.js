// The page's single player: it advances through a queue and displays the current song.
import { formatCount, h, replaceChildren } from "../maps/dom.js";
import { buildUrl, getCurrentQuery, getJson } from "./api.js";
import { createIcon } from "./components.js";
import { PlayQueue } from "./queue.js";
import { loadTabState, saveTabState } from "./storage.js";
import {
  addPlaybackListener,
  audio,
  isPlaying,
  resumePlayback,
  togglePlayback,
  updatePlayButton,
} from "./transport.js";

const MAX_CONSECUTIVE_SKIPS = 5; // playback stops after this many unplayable songs
const RETRY_DELAY_MS = 2000;
const playerBar = document.getElementById("player");
const [previousButton, nextButton, moreButton, lessButton] = ["previous", "next", "more", "less"].map((id) =>
  document.getElementById(id),
);
let queue = new PlayQueue({});
let latestRequestId = 0; // a later request supersedes one that is still fetching songs
let skipDirection = 1; // where to move after an unplayable song: +1, -1, or 0 for a restored song
let skippedTitles = []; // of the unplayable songs since the user last changed song

const updateSongButton = (button) =>
  updatePlayButton(button, queue.current?.id === button.song.id && isPlaying(), button.song.title);

/** Return a button that plays one song. Feedback on it continues `search`, the `name` and `query` that listed it. */
export function createPlayButton(song, search) {
  function onclick() {
    if (queue.current?.id !== song.id) return startQueue({ ...search, songs: [song] });
    if (search && !queue.isRadio) queue = new PlayQueue({ ...search, songs: [song] });
    togglePlayback();
    renderStatus();
  }
  return updateSongButton(Object.assign(h("button", { class: "round", onclick }), { song }));
}

/** Return a button that starts a radio at the current page. `source` has the options of `PlayQueue`. */
export function createRadioButton(source) {
  const onclick = () => startQueue({ ...source, isRadio: true, page: (getCurrentQuery().get("page") ?? 1) - 1 });
  const attributes = { class: "primary", title: "Play these songs one after another", onclick };
  return h("button", attributes, createIcon("play"), " Play on");
}

function savePlayer() {
  if (queue.current) saveTabState("player", { queue, currentTime: audio.currentTime, volume: audio.volume });
}

/** Restore the queue, the position and the volume from before a reload. Playback stays paused. */
export async function restorePlayer() {
  const savedState = loadTabState("player");
  if (!savedState) return;
  const savedQueue = new PlayQueue(savedState.queue);
  // The server may have restarted with other songs.
  const song = await getJson("song", { id: savedQueue.current.id }).catch(() => null);
  if (song?.title !== savedQueue.current.title || latestRequestId > 0) return;
  [queue, skipDirection] = [savedQueue, 0];
  Object.assign(audio, { src: buildUrl(song.audio), currentTime: savedState.currentTime, volume: savedState.volume });
  renderAndPrefetch();
}

function startQueue(source) {
  queue = new PlayQueue(source);
  moveToIndex(0, 1);
}

function moveToIndex(index, direction) {
  [skipDirection, skippedTitles] = [direction, []];
  playAtIndex(index);
}

const moveByOffset = (direction) => moveToIndex(queue.index + direction, direction);

async function playAtIndex(index) {
  const requestId = ++latestRequestId;
  const error = await queue.fetchUpTo(index).catch((error) => error);
  if (requestId !== latestRequestId) return;
  if (error) {
    setTimeout(() => requestId === latestRequestId && playAtIndex(index), RETRY_DELAY_MS);
    return renderStatus(`Waiting for more songs: ${error.message}.`);
  }
  if (queue.songs[index]) {
    queue.index = index;
    audio.src = buildUrl(queue.current.audio);
    resumePlayback();
  }
  renderAndPrefetch();
}

async function renderAndPrefetch() {
  const requestId = latestRequestId;
  renderStatus();
  await queue.fetchUpTo(queue.index + 1).catch(() => {}); // retried when that song is requested
  if (requestId === latestRequestId) renderStatus();
}

function formatSkipNotice() {
  if (audio.error) return "Cannot play this song: its file has moved or is damaged, or the server has stopped.";
  return skippedTitles.length > 0 && `Skipped ${skippedTitles.join(", ")}, which cannot be played.`;
}

function formatRadioStatus() {
  const { more = [], less = [] } = queue.query ?? {};
  const nextSong = queue.songs[queue.index + 1];
  const parts = [
    `Radio: ${queue.name}`,
    more.length > 0 && `more like ${formatCount(more.length, "song")}`,
    less.length > 0 && `less like ${formatCount(less.length, "song")}`,
    nextSong ? `next is ${nextSong.title}` : !queue.hasNext && "last song",
  ];
  return parts.filter(Boolean).join(" · ");
}

function renderStatus(errorText = formatSkipNotice()) {
  const song = queue.current;
  replaceChildren(
    playerBar.querySelector(".playing"),
    song &&
      h(
        "div",
        {},
        h("a", { href: buildUrl("/song", { id: song.id }) }, song.title),
        song.artist && ` · ${song.artist_name}`,
      ),
    h("small", { class: errorText ? "failed" : "quiet" }, errorText || (queue.isRadio ? formatRadioStatus() : song.album)),
  );
  const focusedElement = document.activeElement;
  previousButton.disabled = queue.index === 0;
  nextButton.disabled = !queue.hasNext;
  moreButton.disabled = !song;
  lessButton.disabled = !(song && queue.hasSearchQuery);
  playerBar.hidden = false;
  if (focusedElement.disabled) document.getElementById("toggle").focus(); // a disabled button would lose keyboard focus
}

replaceChildren(previousButton, createIcon("previous")).addEventListener("click", () => moveByOffset(-1));
replaceChildren(nextButton, createIcon("next")).addEventListener("click", () => moveByOffset(1));
moreButton.addEventListener("click", () => {
  queue = queue.withFeedback("more");
  latestRequestId++;
  if (audio.ended) moveByOffset(1);
  else renderAndPrefetch();
});
lessButton.addEventListener("click", () => {
  queue = queue.withFeedback("less");
  moveByOffset(1);
});
audio.addEventListener("ended", () => queue.hasNext && moveByOffset(1));
audio.addEventListener("error", () => {
  renderStatus();
  if (skipDirection === 0) return;
  skippedTitles.push(queue.current.title);
  if (queue.index === 0) skipDirection = 1; // there is no song before the first
  if (skippedTitles.length < MAX_CONSECUTIVE_SKIPS && (skipDirection < 0 || queue.hasNext))
    playAtIndex(queue.index + skipDirection);
});
// A browser may discard a hidden tab without firing pagehide.
for (const eventType of ["pagehide", "visibilitychange"]) addEventListener(eventType, savePlayer);
addPlaybackListener(() => document.querySelectorAll("button.round").forEach(updateSongButton));
