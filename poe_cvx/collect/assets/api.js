// The client of the survey's JSON API. URLs are relative, so that it works under any path prefix.

const TIMEOUT_MS = 15_000;

/** Send a GET, or a POST if there is a body. A thrown error has the HTTP `status`, or 0 for a network failure. */
export async function callApi(endpoint, token, body) {
  let response, result;
  try {
    response = await fetch(`api/${endpoint}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout?.(TIMEOUT_MS),
    });
    result = await response.json();
  } catch {
    throw Object.assign(new Error("The survey does not answer. Trying again…"), { status: 0 });
  }
  if (!response.ok) throw Object.assign(new Error(result.error), { status: response.status });
  return result;
}

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Show `text` in the page's alert element, or clear it. */
export function setNotice(text = "") {
  const notice = document.getElementById("notice");
  if (notice.textContent !== text) notice.textContent = text;
}
