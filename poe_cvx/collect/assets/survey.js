// The participant's page: the welcome form, the questions and the completion page.

import { formatCount, h, replaceChildren } from "../maps/dom.js";
import { setNotice, sleep } from "./api.js";
import { MEDIA_ERROR_EVENT, stopActiveAudio } from "./cards.js";
import { createCompareView } from "./compare-view.js";
import { createRoundView, renderRoundResult } from "./game-view.js";
import { callWithRetry, getQuestionKey, linkIds, resetSession } from "./session.js";
import { createWordsView } from "./words-view.js";

const DEBOUNCE_MS = 250; // a faster answer is treated as the second click of a double click
const POLL_MS = 500;
const MEDIA_RETRY_MS = 1500;
const MAX_MISSED_ROUNDS = 2; // after more, the game pauses for this player

const [header, main] = ["header", "main"].map((tag) => document.querySelector(tag));
const survey = await callWithRetry("survey");
const isGame = survey.question === "game";
const createView = { words: createWordsView, game: createRoundView }[survey.question] ?? createCompareView;
let viewsByQuestionKey = new Map(); // the current question and the prefetched next one
let currentView = { keyHandlers: {} };
let isSubmitting = false;
let missedRoundCount = 0;
let mediaRetryTimer;

addEventListener("keydown", (event) => {
  const handler = currentView.keyHandlers[event.key.toLowerCase()];
  if (!handler || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  handler();
});

// The server replaces a question whose file is lost. After a network failure, the same question is loaded again.
addEventListener(MEDIA_ERROR_EVENT, scheduleMediaRetry);
const hasFailedMedia = (view) => view.cards?.some((card) => card.hasFailed);

function scheduleMediaRetry() {
  clearTimeout(mediaRetryTimer);
  mediaRetryTimer = setTimeout(() => hasFailedMedia(currentView) && handleErrors(refreshState), MEDIA_RETRY_MS);
}

/** Fetch and render the state, unless an answer that was submitted meanwhile makes it stale. */
async function refreshState() {
  const viewBeforeRequest = currentView;
  const state = await callWithRetry("state");
  if (!isSubmitting && currentView === viewBeforeRequest) renderState(state);
}

function showView(view) {
  if (view === currentView) return;
  currentView.close?.();
  stopActiveAudio();
  currentView = Object.assign(view, { displayTime: view.startTime ?? performance.now() });
  replaceChildren(main, view.element);
  view.open?.();
  scrollTo(0, 0);
  main.querySelector("h1").focus({ preventScroll: true });
}

const createPage = (title, ...content) => ({
  element: h("section", { class: "page" }, h("h1", { tabindex: -1 }, title), content),
  keyHandlers: {},
});
const createParagraphs = (text) => text.split(/\n\s*\n/).map((paragraph) => h("p", { class: "prose" }, paragraph));
const createButton = (text, onclick) => h("button", { type: "button", class: "primary", onclick }, text);

function getOrCreateView(question) {
  const view = viewsByQuestionKey.get(getQuestionKey(question));
  if (view && !hasFailedMedia(view)) return view;
  return createView(question, survey.prompt, (choice) => submitAnswer(question.id, choice));
}

function renderState(state) {
  const progressText = `${Math.min(state.answered, state.total)} of ${state.total}`;
  const score = isGame && h("span", {}, `${formatCount(state.points, "point")} · ${state.players} playing`);
  const progressBar = h("progress", { max: state.total, value: state.answered, "aria-label": "Progress" });
  replaceChildren(header, progressBar, h("span", {}, progressText), score);
  if (state.done) return showView(createCompletionPage(state));
  viewsByQuestionKey = new Map(state.questions.map((question) => [getQuestionKey(question), getOrCreateView(question)]));
  const [view] = viewsByQuestionKey.values();
  if (view && view !== currentView && isGame) missedRoundCount += 1;
  showView(view ?? waitingPage);
  if (view?.resultContainer) replaceChildren(view.resultContainer, renderRoundResult(state.last));
}

async function submitAnswer(questionId, choice) {
  const milliseconds = Math.round(performance.now() - currentView.displayTime);
  if (isSubmitting || milliseconds < DEBOUNCE_MS) return;
  [isSubmitting, missedRoundCount] = [true, 0];
  main.setAttribute("aria-busy", true);
  const body = { question: questionId, choice, milliseconds };
  await handleErrors(async () => renderState(await callWithRetry("answer", body)));
  main.removeAttribute("aria-busy");
  isSubmitting = false;
}

/** Run `action`. After a rejected answer the question stays, with the error, unless it is no longer open (409). */
async function handleErrors(action) {
  try {
    await action();
  } catch (error) {
    if (error.status === 401) await showWelcomePage();
    else if (error.status === 409 && viewsByQuestionKey.size)
      await handleErrors(async () => renderState(await callWithRetry("state")));
    else setNotice(error.message);
  }
}

/** Render `state`. In the game, keep polling until the player finishes or is idle. */
async function runSession(state) {
  renderState(state);
  for (missedRoundCount = 0; isGame && currentView.element.matches(".game, .waiting"); ) {
    if (missedRoundCount > MAX_MISSED_ROUNDS) return showPausedPage();
    await sleep(POLL_MS);
    await handleErrors(refreshState);
  }
}

const waitingPage = createPage("Waiting for the others…", h("p", {}, "The next round starts when this one ends."));
waitingPage.element.classList.add("waiting");

/** Browsers block autoplay until a user gesture, so resuming the game requires a click. */
function showPausedPage() {
  function resumeGame() {
    showView(waitingPage);
    return handleErrors(async () => runSession(await callWithRetry("state")));
  }
  viewsByQuestionKey = new Map();
  showView(createPage("The game is paused", createButton("Play on", resumeGame)));
}

/** Show the instructions and the consent form, or instead the reason why this link cannot join. */
async function showWelcomePage() {
  viewsByQuestionKey = new Map();
  replaceChildren(header);
  try {
    await callWithRetry("eligibility", linkIds);
  } catch (error) {
    return showView(createPage("You cannot start this survey", h("p", {}, error.message)));
  }
  const consentCheckbox = Boolean(survey.consent) && h("input", { type: "checkbox", required: true });
  async function joinSurvey(event) {
    event.preventDefault();
    if (isSubmitting) return;
    isSubmitting = true;
    await handleErrors(async () =>
      runSession(await callWithRetry("join", linkIds).finally(() => (isSubmitting = false))),
    );
  }
  const unit = { words: "song", game: "round" }[survey.question] ?? "question";
  const rules = isGame ? " Everybody hears the same clip, and you score by agreeing with the others." : "";
  const form = h(
    "form",
    { onsubmit: joinSurvey },
    consentCheckbox && [
      h("h2", {}, "Consent"),
      createParagraphs(survey.consent),
      h("label", {}, consentCheckbox, "I agree to take part"),
    ],
    h("button", { class: "primary" }, "Start"),
  );
  const summary = h("p", {}, `${formatCount(survey.total, unit)}: “${survey.prompt}”${rules}`);
  const instructions = survey.instructions && createParagraphs(survey.instructions);
  showView(createPage(isGame ? "Listen Game" : "Welcome", instructions, summary, form));
}

const createCompletionPage = (state) =>
  createPage(
    "Thank you",
    isGame && h("p", { class: "total" }, `You scored ${formatCount(state.points, "point")}`),
    state.last && [h("h2", {}, "The last round"), renderRoundResult(state.last)],
    h("p", {}, "Your answers are saved. Your completion code is"),
    h("p", { class: "code" }, state.done.code),
    state.done.url && h("a", { class: "primary", href: state.done.url }, "Return to finish"),
    h("p", { class: "quiet" }, `To have your answers deleted, give the researcher your id: ${state.participant}`),
    !linkIds.participant && h("button", { type: "button", onclick: resetSession }, "Start again as another person"),
  );

await handleErrors(async () => {
  const state = await callWithRetry("state");
  if (isGame && !state.done) showPausedPage();
  else renderState(state);
});
