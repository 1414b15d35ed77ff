// Thumbnails and play buttons. An item has a `name`, and optional `picture` and `sound` URLs.
import { h } from "./dom.js";

const itemAudio = document.body.appendChild(h("audio"));
let currentSoundUrl = null; // the URL of the most recently started sound

function updateSoundButton(button) {
  const isCurrent = button.item.sound === currentSoundUrl;
  const state = isCurrent && itemAudio.error ? "Cannot play" : isCurrent && !itemAudio.paused ? "Stop" : "Play";
  button.ariaLabel = button.title = `${state} ${button.item.name}`;
  button.dataset.state = state;
  return button;
}

export const stopSound = () => itemAudio.pause();

export function playSound({ sound }) {
  if (!sound) return stopSound();
  itemAudio.src = currentSoundUrl = sound;
  itemAudio.play().catch(() => {}); // an unplayable file also fires the element's error event
}

export function createSoundButton(item) {
  if (!item.sound) return null;
  const onclick = () => (button.dataset.state === "Stop" ? stopSound() : playSound(item));
  const button = h("button", { class: "sound", type: "button", onclick });
  return updateSoundButton(Object.assign(button, { item }));
}

export function createThumbnail({ picture }, size = "small") {
  const onerror = (event) => event.target.remove();
  return picture ? h("img", { class: `thumbnail ${size}`, src: picture, alt: "", onerror }) : null;
}

for (const eventType of ["play", "pause", "emptied", "error"]) {
  itemAudio.addEventListener(eventType, () => document.querySelectorAll("button.sound").forEach(updateSoundButton));
}
// Pause all other audio elements when one starts, since the page may have a separate player.
addEventListener(
  "play",
  ({ target }) => document.querySelectorAll("audio").forEach((other) => other === target || other.pause()),
  true,
);
