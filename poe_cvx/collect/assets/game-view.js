// The views of the Listen Game. The server's clock is authoritative: each poll returns the round's elapsed time.

import { formatCount, h, replaceChildren } from "../maps/dom.js";
import { Card, getDisabledReason, validateCards } from "./cards.js";
import { createSkipButton } from "./compare-view.js";

const TICK_MS = 100;

/** Create the view of one round. Its `resultContainer` shows the previous round's result until the clip starts. */
export function createRoundView(question, prompt, submitChoice) {
  const startTime = performance.now() - 1000 * question.elapsed;
  const hint = h("p", { class: "hint", role: "status" });
  const [resultContainer, countdown] = [h("div"), h("p", { class: "countdown" })];
  const timeBar = h("progress", { class: "time-bar", max: question.seconds, "aria-label": "Time left" });
  const song = new Card(question.subject, "the clip");
  song.audio.loop = true;
  let bestIndex = null;

  const wordButtons = question.options.map(({ name }, index) =>
    h("button", { type: "button", class: "choice", onclick: () => selectWord(index) }, name, h("kbd", {}, index + 1)),
  );
  const panel = h(
    "div",
    { hidden: true },
    h("div", { class: "subject" }, song.content, song.playButton),
    timeBar,
    h("div", { class: "choices" }, wordButtons),
    hint,
    createSkipButton("Pass", submitChoice),
  );

  function selectWord(selectedIndex) {
    if (panel.hidden || !validateCards([song])) return;
    if (bestIndex !== null && bestIndex !== selectedIndex) return submitChoice([bestIndex, selectedIndex]);
    bestIndex = bestIndex === selectedIndex ? null : selectedIndex;
    wordButtons.forEach((button, index) => button.setAttribute("aria-pressed", index === bestIndex));
  }

  function updateView() {
    const elapsedSeconds = (performance.now() - startTime) / 1000;
    if (elapsedSeconds >= 0 && panel.hidden) {
      [resultContainer.hidden, countdown.hidden, panel.hidden] = [true, true, false];
      song.audio.currentTime = elapsedSeconds % (song.audio.duration || Infinity); // in sync with the other players
      song.togglePlayback();
    }
    replaceChildren(countdown, `The next clip starts in ${Math.ceil(-elapsedSeconds)}…`);
    timeBar.value = question.seconds - elapsedSeconds;
    const text = getDisabledReason([song]) || `Which word fits ${bestIndex === null ? "best" : "worst"}?`;
    if (hint.textContent !== text) replaceChildren(hint, text);
    for (const button of wordButtons) button.setAttribute("aria-disabled", Boolean(getDisabledReason([song])));
  }
  let timer;
  function open() {
    song.loadAudio();
    timer = setInterval(updateView, TICK_MS);
    updateView();
  }

  const keyHandlers = { a: () => panel.hidden || song.togglePlayback(), s: () => panel.hidden || submitChoice(null) };
  wordButtons.forEach((_, index) => (keyHandlers[index + 1] = () => selectWord(index)));
  const heading = h("h1", { tabindex: -1 }, prompt);
  const element = h("section", { class: "question game" }, heading, resultContainer, countdown, panel);
  return { element, keyHandlers, cards: [song], resultContainer, startTime, open, close: () => clearInterval(timer) };
}

export function renderRoundResult(result) {
  if (!result) return null;
  return h(
    "div",
    { class: "result" },
    h("p", { class: "quiet" }, `That was ${result.song}`),
    h("p", { class: "points" }, `+${result.points}`),
    renderAgreement(result),
  );
}

function renderAgreement({ timed_out, picks, others, recorded }) {
  if (timed_out) return h("p", {}, "Time ran out before you answered.");
  if (!picks.length) return h("p", {}, "You passed.");
  if (!others) return h("p", {}, "Nobody else has answered this round yet. Later players will play against you.");
  const otherPlayers = formatCount(others, recorded ? "recorded player" : "other player");
  return picks.map(({ word, agreed }, index) =>
    h("p", {}, index ? "Worst: " : "Best: ", h("strong", {}, word), `. Agreed: ${agreed} of ${otherPlayers}.`),
  );
}
