// The researcher's page. The secret is in the URL fragment, which browsers do not send to the server.

import { formatCount, h, replaceChildren } from "../maps/dom.js";
import { MapExplorer } from "../maps/explorer.js";
import { callApi, setNotice, sleep } from "./api.js";
import { createCurveChart, formatPercent } from "./curve.js";

const POLL_MS = 3000;
const MAX_LISTED_PARTICIPANTS = 200;
const CHOSEN_BY_LABELS = {
  model: "chosen by the model",
  random: "random",
  held_out: "held out",
  repeat: "repeated",
  least_heard: "least heard song",
  replay: "against recorded answers",
};

const panels = Object.fromEntries(["totals", "curve", "map", "participants", "latest"].map((name) => [name, h("div")]));
const searchInput = h("input", {
  type: "search",
  placeholder: "Find an id or a code",
  "aria-label": "Find a participant",
});
const createSection = (title, ...content) => h("section", {}, h("h2", {}, title), content);
const createNote = (text) => h("p", { class: "quiet" }, text);
/** Columns whose heading is null are omitted. */
const createTable = (headings, rows) =>
  h(
    "div",
    { class: "table-scroller", tabindex: 0 },
    h(
      "table",
      {},
      h("tr", {}, headings.map((heading) => heading && h("th", {}, heading))),
      rows.map((row) => h("tr", {}, row.map((cell, index) => headings[index] && h("td", {}, cell)))),
    ),
  );
const getSecret = () => decodeURIComponent(location.hash.slice(1));
let progress;

/** Re-render a panel only if its `dependencies` have changed and the user is not interacting with it. */
function updatePanel(panel, dependencies, renderContent, isInUse = false) {
  const renderKey = JSON.stringify(dependencies);
  if (panel.renderKey === renderKey || isInUse) return;
  const scrollLeft = panel.querySelector(".table-scroller")?.scrollLeft;
  replaceChildren(panel, renderContent()).renderKey = renderKey;
  panel.querySelector(".table-scroller")?.scrollTo(scrollLeft, 0);
}

function renderTotals() {
  const createStatistic = (value, label) => h("div", {}, h("strong", {}, value.toLocaleString("en")), label);
  const createCount = (value, noun) => createStatistic(value, value === 1 ? noun : `${noun}s`);
  const sumField = (field) => progress.participants.reduce((total, participant) => total + participant[field], 0);
  const breakdown = Object.entries(progress.chosen_by).map(([key, count]) => `${CHOSEN_BY_LABELS[key]}: ${count}`);
  return [
    h(
      "div",
      { class: "statistics" },
      createCount(sumField("answers"), "answer"),
      createStatistic(sumField("skipped"), "skipped"),
      createCount(progress.participants.length, "participant"),
      createStatistic(sumField("finished"), "finished"),
      progress.review
        ? createCount(progress.refits, "refit")
        : createStatistic(progress.subjects, `of ${formatCount(progress.items, "song")} heard`),
    ),
    createNote(breakdown.join(" · ")),
  ];
}

function renderCurve() {
  const { curve } = progress.review;
  if (!curve) return createNote("The curve needs about 60 answers, some of them held out.");
  const chanceAccuracy = progress.question === "odd" ? 1 / 3 : 0.5;
  const [accuracy, error] = [curve.accuracy.at(-1), curve.error.at(-1)];
  const testSize = formatCount(curve.tested, progress.question === "pick" ? "held-out comparison" : "held-out answer");
  const text = `The model predicts ${formatPercent(accuracy)} ± ${formatPercent(error)} of ${testSize}`;
  return [
    h("p", {}, `${text}; guessing (dashed) gets ${formatPercent(chanceAccuracy)}.`),
    createCurveChart(curve, chanceAccuracy),
  ];
}

function renderMap() {
  const { map } = progress.review;
  if (!map) return createNote("The map appears after the first answers.");
  const explorer = new MapExplorer(map, { neighbours: (index) => map.neighbours[index] });
  return [createNote(`A rough fit of ${formatCount(progress.review.answers, "answer")}.`), explorer.element];
}

function renderParticipants() {
  const judgesByName = new Map(progress.review?.judges?.map((judge) => [judge.judge, judge]));
  const isFlagged = ({ name }) => judgesByName.get(name)?.flagged ?? false;
  const query = searchInput.value.trim().toLowerCase();
  const matches = progress.participants.filter(({ name, code }) => `${name} ${code}`.toLowerCase().includes(query));
  matches.sort((a, b) => Number(isFlagged(b)) - Number(isFlagged(a)));
  const rows = matches.slice(0, MAX_LISTED_PARTICIPANTS).map((participant) => [
    [participant.name, isFlagged(participant) ? h("span", { class: "badge" }, "flagged") : null],
    participant.study,
    participant.answers,
    participant.skipped,
    participant.seconds?.toFixed(1),
    participant.repeated ? `${participant.consistent} of ${participant.repeated}` : "",
    judgesByName.has(participant.name) ? formatPercent(judgesByName.get(participant.name).reliability) : "",
    participant.points,
    participant.code,
    h(
      "button",
      { class: "link", "aria-label": `Delete ${participant.name}`, onclick: () => deleteParticipant(participant) },
      "Delete",
    ),
  ]);
  const reviewHeadings = progress.review ? ["Same on repeats", "Reliability"] : [null, null];
  const studyHeading = progress.participants.some(({ study }) => study) ? "Study" : null;
  const headings = ["Id", studyHeading, "Answers", "Skipped", "Mean seconds", ...reviewHeadings];
  return [
    createTable([...headings, progress.question === "game" ? "Points" : null, "Code", " "], rows),
    matches.length > MAX_LISTED_PARTICIPANTS &&
      createNote(`${MAX_LISTED_PARTICIPANTS} of ${matches.length} are listed.`),
    progress.review ? createNote("A flagged judge agrees with the others no better than a coin, which has 50%.") : null,
  ];
}

const renderItem = ({ name, image }) => (image ? h("img", { src: image, alt: name, title: name }) : name);
const renderItems = (items, separator) => items.map((item, index) => [index ? separator : null, renderItem(item)]);

function renderLatestAnswers() {
  const rows = progress.latest.map(({ name, subject, options, choice, chosen_by, milliseconds }) => {
    const selectedOptions = choice?.map((index) => options[index]);
    const answer = choice ? renderItems(selectedOptions, progress.question === "game" ? ", not " : ", ") : "(skipped)";
    const question = [subject && renderItem(subject)];
    if (progress.review) question.push(subject && ": ", renderItems(options, " / "));
    return [name, question, answer, (milliseconds / 1000).toFixed(1), CHOSEN_BY_LABELS[chosen_by]];
  });
  return createTable(["Id", "Question", "Answer", "Seconds", "Why asked"], rows);
}

async function deleteParticipant({ name, study, answers, other_answers }) {
  const scopeNote = other_answers
    ? ` This keeps their ${formatCount(other_answers, "answer")} in other surveys; collect --forget erases those too.`
    : "";
  if (!confirm(`Delete ${name} and their ${formatCount(answers, "answer")}? This cannot be undone.${scopeNote}`)) return;
  await refreshPage(() => callApi("researcher/forget", getSecret(), { participant: name, study }));
}

async function refreshPage(beforeRefresh = () => {}) {
  try {
    await beforeRefresh();
    progress = await callApi("researcher/progress", getSecret());
  } catch (error) {
    const unauthorizedMessage =
      "This page needs its secret. Open the whole address that poe-cvx collect printed when it last started.";
    return setNotice(error.status === 401 ? unauthorizedMessage : error.message);
  }
  setNotice(progress.problems.join("\n"));
  if (!panels.totals.isConnected) {
    const modelSections = progress.review
      ? [createSection("Learning curve", panels.curve), createSection("Map", panels.map)]
      : [];
    const tableSections = [
      createSection("Participants", searchInput, panels.participants),
      createSection("Latest answers", panels.latest),
    ];
    replaceChildren(document.querySelector("main"), panels.totals, modelSections, tableSections);
  }
  replaceChildren(panels.totals, renderTotals());
  updatePanel(panels.participants, [progress.participants, progress.reviews, searchInput.value], renderParticipants);
  updatePanel(panels.latest, progress.latest, renderLatestAnswers);
  if (!progress.review) return;
  updatePanel(panels.curve, progress.reviews, renderCurve);
  const isMapInUse = panels.map.querySelector(".explorer:is(:hover, :has(input:focus, select:focus))");
  updatePanel(panels.map, progress.reviews, renderMap, isMapInUse);
}

replaceChildren(document.querySelector("header"), h("h1", {}, "Survey progress"));
searchInput.addEventListener("input", () => replaceChildren(panels.participants, renderParticipants()));
for (;;) {
  if (!document.hidden) await refreshPage();
  await sleep(POLL_MS);
}
