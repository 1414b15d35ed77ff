// The participant's session. The page generates and stores a token, so a reload resumes and a retry is idempotent.

import { callApi, setNotice, sleep } from "./api.js";

// Query parameters in lower case: those of Prolific, Mechanical Turk and CloudResearch, and a generic one.
const PARTICIPANT_PARAMETERS = ["prolific_pid", "workerid", "participantid", "participant"];
const STUDY_PARAMETERS = ["study_id", "hitid", "projectid", "study"];
const RETRY_MS = 1500;

// An id has no spaces, so a "+" is literal, as in an email address.
const queryParameters = new Map(
  [...new URLSearchParams(location.search.replaceAll("+", "%2B"))].map(([name, value]) => [name.toLowerCase(), value]),
);
const findParameter = (names) => (names.map((name) => queryParameters.get(name)).find(Boolean) ?? "").trim();
export const linkIds = { participant: findParameter(PARTICIPANT_PARAMETERS), study: findParameter(STUDY_PARAMETERS) };
const storageKey = `poe-cvx ${location.pathname} ${linkIds.participant}${linkIds.study && ` ${linkIds.study}`}`;

/** Return the stored value of `key`, after storing `newValue` if it is given. Return null if storage is blocked. */
function accessStorage(key, newValue) {
  try {
    if (newValue !== undefined) localStorage.setItem(key, newValue);
    return localStorage.getItem(key);
  } catch {
    return null; // the session works, but does not survive a reload
  }
}

function createToken() {
  const newToken = crypto.getRandomValues(new Uint32Array(6)).join("-");
  return accessStorage(storageKey, newToken) ?? newToken;
}
const token = accessStorage(storageKey) ?? createToken();

/** Keep the unsubmitted `choice` of one question across reloads. */
export function saveDraft(question, choice) {
  accessStorage(`${storageKey} draft`, JSON.stringify({ key: getQuestionKey(question), choice }));
}

export function loadDraft(question) {
  const draft = JSON.parse(accessStorage(`${storageKey} draft`));
  return draft?.key === getQuestionKey(question) ? draft.choice : [];
}

/** Return a key that changes if a restart changes the content of a question. */
export const getQuestionKey = ({ id, subject, options }) => JSON.stringify([id, subject, options]);

/** Start a session for another participant in the same browser. */
export function resetSession() {
  createToken();
  location.reload();
}

/** Call the API as this participant, retrying on network failures and on HTTP 429. */
export async function callWithRetry(endpoint, body) {
  for (let isRetry = false; ; isRetry = true) {
    try {
      const result = await callApi(endpoint, token, body);
      if (isRetry || body) setNotice();
      return result;
    } catch (error) {
      if (![0, 429].includes(error.status)) throw error;
      setNotice(error.message);
      await sleep(RETRY_MS);
    }
  }
}
