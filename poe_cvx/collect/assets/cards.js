// A card displays one item: its image, name, text and sound. Constructing it starts loading the image.
// A sound loads only while it is in use, since downloads would otherwise take all of the browser's six connections.

import { h } from "../maps/dom.js";

const MIN_LISTEN_SECONDS = 2; // or the whole of a shorter sound
const MAX_LISTED_SOUNDS = 3;
export const MEDIA_ERROR_EVENT = "survey-media-error"; // dispatched on `window`

let activeCard = null;

export function stopActiveAudio() {
  activeCard?.stopAudio();
  activeCard = null;
}

export class Card {
  #soundUrl;
  #earlierPlayedSeconds = 0; // before the sound was last unloaded
  #resumeSeconds = 0;

  /** `onStatusChange` is called when the image has loaded, the sound has played long enough, or loading has failed. */
  constructor({ name, text, image, sound }, label, onStatusChange = () => {}) {
    this.label = name || label;
    this.isImageLoaded = !image;
    this.hasPlayed = !sound;
    const createStatusSetter = (status) => () => (Object.assign(this, status), onStatusChange());
    const markImageLoaded = createStatusSetter({ isImageLoaded: true });
    const markPlayed = createStatusSetter({ hasPlayed: true });
    const markFailed = () => {
      createStatusSetter({ hasFailed: true })();
      dispatchEvent(new Event(MEDIA_ERROR_EVENT));
    };
    this.content = [
      image && h("img", { src: image, alt: label, onload: markImageLoaded, onerror: markFailed }),
      name && h("strong", {}, name),
      text && h("span", { class: "text" }, text),
    ].filter(Boolean);
    if (!sound) return;
    this.#soundUrl = sound;
    this.audio = h("audio", {
      preload: "auto",
      onerror: markFailed,
      onplay: () => this.#updatePlayButton(),
      onpause: () => this.#updatePlayButton(),
      onended: markPlayed,
      ontimeupdate: () => {
        if (!this.audio.duration) return;
        this.playButton.style.setProperty("--played", this.audio.currentTime / this.audio.duration);
        const requiredSeconds = Math.min(MIN_LISTEN_SECONDS, 0.9 * this.audio.duration); // a loop never fires "ended"
        if (!this.hasPlayed && this.#getPlayedSeconds() >= requiredSeconds) markPlayed();
        this.#updatePlayButton();
      },
    });
    this.playButton = h("button", { type: "button", class: "player", onclick: () => this.togglePlayback() });
    this.#updatePlayButton();
  }

  togglePlayback() {
    if (!this.audio) return;
    if (!this.audio.paused) return this.audio.pause();
    this.loadAudio();
    this.audio.play().catch(() => {}); // the element's error event reports a load failure
  }

  /** Make this the only sound that may play or download. */
  loadAudio() {
    if (activeCard !== this) stopActiveAudio();
    activeCard = this;
    if (!this.audio.src) Object.assign(this.audio, { src: this.#soundUrl, currentTime: this.#resumeSeconds });
  }

  /** Pause the sound, and cancel its download if that is incomplete. */
  stopAudio() {
    this.audio.pause();
    if (sumSeconds(this.audio.buffered) >= this.audio.duration) return;
    [this.#earlierPlayedSeconds, this.#resumeSeconds] = [this.#getPlayedSeconds(), this.audio.currentTime];
    this.audio.removeAttribute("src");
    this.audio.load();
    this.#updatePlayButton();
  }

  #getPlayedSeconds() {
    return this.#earlierPlayedSeconds + sumSeconds(this.audio.played);
  }

  #updatePlayButton() {
    if (this.hasPlayed) this.playButton.classList.remove("required");
    const text = !this.audio.paused ? "Pause" : this.hasPlayed ? "Play again" : "Play";
    if (this.playButton.textContent === text) return;
    this.playButton.textContent = text;
    this.playButton.setAttribute("aria-label", `${text}: ${this.label}`);
    this.playButton.classList.toggle("playing", !this.audio.paused);
  }
}

const sumSeconds = (ranges) =>
  Array.from(ranges, (_, index) => ranges.end(index) - ranges.start(index)).reduce((a, b) => a + b, 0);

/** Return whether a question with these cards can be answered. If not, highlight the sounds that must be played. */
export function validateCards(cards) {
  const buttons = cards.filter((card) => !card.hasPlayed).map((card) => card.playButton);
  for (const button of buttons) button.classList.add("required");
  buttons[0]?.scrollIntoView({ block: "nearest" });
  return !getDisabledReason(cards);
}

/** Return why a question with these cards cannot be answered yet, or "" if it can. */
export function getDisabledReason(cards) {
  if (cards.some((card) => card.hasFailed)) return "Something did not load or play. Trying again…";
  if (!cards.every((card) => card.isImageLoaded)) return "Loading…";
  const labels = cards.filter((card) => !card.hasPlayed).map((card) => card.label);
  if (!labels.length) return "";
  if (cards.length === 1) return `Listen for ${MIN_LISTEN_SECONDS} seconds before you choose.`;
  const listedLabels = labels.slice(0, MAX_LISTED_SOUNDS).join(", ");
  const remainder = labels.length > MAX_LISTED_SOUNDS ? ` and ${labels.length - MAX_LISTED_SOUNDS} more` : "";
  return `Listen to each sound for ${MIN_LISTEN_SECONDS} seconds. Still to hear: ${listedLabels}${remainder}.`;
}
