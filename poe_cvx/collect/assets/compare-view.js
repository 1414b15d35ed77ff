// The view of a question that is answered by selecting one item.

import { h, replaceChildren } from "../maps/dom.js";
import { Card, getDisabledReason, validateCards } from "./cards.js";

const CHOICE_KEYS = "1234567890";
const PLAY_KEYS = "qwertyuiop"; // the keyboard row below CHOICE_KEYS
const ARROW_KEYS = ["arrowleft", "arrowright"]; // for two options; the vertical arrows must scroll the page

/** A view has a root `element`, `keyHandlers` by lower-case key name, and its `cards`. */
export function createCompareView(question, prompt, submitChoice) {
  const hint = h("p", { class: "hint", role: "status" });
  const subject = question.subject && new Card(question.subject, "the top one", updateControls);
  const options = question.options.map((option, index) => new Card(option, `option ${index + 1}`, updateControls));
  const cards = [subject, ...options].filter(Boolean);
  const selectOption = (index) => validateCards(cards) && submitChoice([index]);
  const buttons = options.map((card, index) =>
    h(
      "button",
      { type: "button", class: "choice", onclick: (event) => event.detail > 1 || selectOption(index) },
      card.content.length ? card.content : h("strong", {}, `Option ${index + 1}`),
      h("kbd", {}, CHOICE_KEYS[index]),
    ),
  );

  function updateControls() {
    replaceChildren(hint, getDisabledReason(cards));
    for (const button of buttons) button.setAttribute("aria-disabled", Boolean(getDisabledReason(cards)));
  }
  updateControls();

  const keyHandlers = { a: () => subject?.togglePlayback(), s: () => submitChoice(null) };
  options.forEach((card, index) => {
    keyHandlers[CHOICE_KEYS[index]] = () => selectOption(index);
    keyHandlers[PLAY_KEYS[index]] = () => card.togglePlayback();
  });
  if (options.length === 2) ARROW_KEYS.forEach((key, index) => (keyHandlers[key] = () => selectOption(index)));
  const hasAudio = cards.some((card) => card.audio);
  const playKeys = [...(subject ? "a" : ""), ...PLAY_KEYS.slice(0, options.length)].join(" ").toUpperCase();
  const layout = options.length > 3 ? "many" : options.length > 2 ? "three" : "two";
  const element = h(
    "section",
    { class: `question ${layout}` },
    h("h1", { tabindex: -1 }, prompt),
    subject && h("div", { class: "subject" }, subject.content, subject.playButton),
    h(
      "div",
      { class: "choices" },
      options.map((card, index) => h("div", {}, card.playButton, buttons[index])),
    ),
    hint,
    createSkipButton("I don't know these", submitChoice),
    hasAudio && h("p", { class: "keys quiet" }, `The keys ${playKeys} play the sounds.`),
  );
  return { element, keyHandlers, cards };
}

export function createSkipButton(text, submitChoice) {
  const onclick = (event) => event.detail > 1 || submitChoice(null);
  return h("button", { type: "button", class: "skip", onclick }, text, h("kbd", {}, "S"));
}
