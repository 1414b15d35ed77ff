// The audio element and its transport controls: play, seek and volume.
import { replaceChildren } from "../maps/dom.js";
import { createIcon } from "./components.js";

const SEEK_SECONDS_BY_KEY = { ArrowLeft: -5, ArrowDown: -5, ArrowRight: 5, ArrowUp: 5 };

export const audio = document.querySelector("#player audio");
const [toggleButton, seekSlider, timeDisplay, volumeSlider] = ["toggle", "seek", "time", "volume"].map((id) =>
  document.getElementById(id),
);

export const isPlaying = () => !audio.paused && !audio.error;

export function resumePlayback() {
  if (audio.error) audio.load();
  audio.play().catch(() => {}); // an unplayable file also fires the element's error event
}

export const togglePlayback = () => (isPlaying() ? audio.pause() : resumePlayback());

export function updatePlayButton(button, playing, title = "") {
  button.ariaLabel = `${playing ? "Pause" : "Play"} ${title}`.trim();
  return replaceChildren(button, createIcon(playing ? "pause" : "play"));
}

export function addPlaybackListener(listener) {
  for (const eventType of ["play", "pause", "emptied", "error"]) audio.addEventListener(eventType, listener);
}

const formatTime = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

function updateTimeDisplay() {
  seekSlider.max = Number.isFinite(audio.duration) ? audio.duration : 0;
  seekSlider.value = audio.currentTime;
  timeDisplay.textContent =
    seekSlider.ariaValueText = `${formatTime(audio.currentTime)} / ${formatTime(seekSlider.max)}`;
}

updatePlayButton(toggleButton, false).addEventListener("click", togglePlayback);
addPlaybackListener(() => updatePlayButton(toggleButton, isPlaying()));
for (const eventType of ["timeupdate", "durationchange", "emptied"])
  audio.addEventListener(eventType, updateTimeDisplay);
seekSlider.addEventListener("input", () => (audio.currentTime = seekSlider.valueAsNumber));
seekSlider.addEventListener("keydown", (event) => {
  if (!(event.key in SEEK_SECONDS_BY_KEY) || event.altKey) return;
  event.preventDefault();
  audio.currentTime += SEEK_SECONDS_BY_KEY[event.key];
});
volumeSlider.addEventListener("input", () => (audio.volume = volumeSlider.valueAsNumber));
audio.addEventListener("volumechange", () => (volumeSlider.value = audio.volume));
