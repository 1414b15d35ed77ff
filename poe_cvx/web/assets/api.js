// The JSON API client, and the page's URLs.

const PATH_PREFIX = new URL("..", import.meta.url).pathname.slice(0, -1); // the application's mount point

/** Return the current view's path, without the prefix. */
export const getCurrentPath = () => location.pathname.slice(PATH_PREFIX.length);

/** Return the current query parameters, without `page` if it is not a valid page number. */
export function getCurrentQuery() {
  const query = new URLSearchParams(location.search);
  if (!/^[1-9]\d{0,6}$/.test(query.get("page"))) query.delete("page");
  return query;
}

/** Return the prefixed URL of `path` with a query string. Empty values are omitted; an array repeats its key. */
export function buildUrl(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const query = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return PATH_PREFIX + (query ? `${path}?${query}` : path);
}

async function fetchJson(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("the server does not answer; check that poe-cvx serve is still running");
  });
  if (response.ok) return response.json();
  const { error, ...details } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `the server refused that: ${response.statusText}`), details);
}

export const getJson = (endpoint, parameters) => fetchJson(buildUrl(`/api/${endpoint}`, parameters));

export const postJson = (endpoint, body) =>
  fetchJson(buildUrl(`/api/${endpoint}`), {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

export const putFile = (endpoint, file) => fetchJson(buildUrl(`/api/${endpoint}`), { method: "PUT", body: file });

/** Prefix a path from an API response. Null is passed through. */
export const addPathPrefix = (path) => path && PATH_PREFIX + path;

/** The response of /api/about: `songs`, `artists` or both. It is populated before the first view renders. */
export const serverInfo = {};

/** Navigate to `url` with the client-side router. With `state`, even the current URL gets a new history entry. */
export function navigateTo(url, state = null) {
  if (state || new URL(url, location).href !== location.href) history.pushState(state, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}
