// The view of a word question: one song, and a checkbox per word, grouped by category.

import { h, replaceChildren } from "../maps/dom.js";
import { Card, getDisabledReason, validateCards } from "./cards.js";
import { createSkipButton } from "./compare-view.js";
import { loadDraft, saveDraft } from "./session.js";

export function createWordsView(question, prompt, submitChoice) {
  const hint = h("p", { class: "hint", role: "status" });
  const song = new Card(question.subject, "the song", updateControls);
  const draftIndices = loadDraft(question);
  const onchange = () => (saveDraft(question, getCheckedIndices()), updateControls());
  const checkboxes = question.options.map((_, index) =>
    h("input", { type: "checkbox", checked: draftIndices.includes(index), onchange }),
  );
  const getCheckedIndices = () => checkboxes.flatMap((checkbox, index) => (checkbox.checked ? [index] : []));
  const submitWords = () => validateCards([song]) && submitChoice(getCheckedIndices());
  const submitButton = h("button", { type: "button", class: "primary", onclick: submitWords });

  function updateControls() {
    const checkedCount = getCheckedIndices().length;
    replaceChildren(hint, getDisabledReason([song]));
    replaceChildren(submitButton, checkedCount ? `Next (${checkedCount} marked)` : "No word fits");
    submitButton.setAttribute("aria-disabled", Boolean(getDisabledReason([song])));
  }
  updateControls();

  const labelsByCategory = new Map(question.options.map(({ category }) => [category, []]));
  question.options.forEach(({ name, category }, index) =>
    labelsByCategory.get(category).push(h("label", {}, checkboxes[index], name)),
  );
  const element = h(
    "section",
    { class: "question word-form" },
    h("h1", { tabindex: -1 }, prompt),
    h("div", { class: "subject" }, song.content, song.playButton),
    [...labelsByCategory].map(([category, labels]) => h("fieldset", {}, h("legend", {}, category || "Words"), labels)),
    hint,
    h("div", { class: "actions" }, createSkipButton("Skip this song", submitChoice), submitButton),
    h("p", { class: "keys quiet" }, "A plays the song. Tab and Space mark words, and N goes on."),
  );
  const keyHandlers = { a: () => song.togglePlayback(), n: submitWords, s: () => submitChoice(null) };
  return { element, keyHandlers, cards: [song] };
}
