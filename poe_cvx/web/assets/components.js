// UI components shared by several views.
import { h } from "../maps/dom.js";
import { createSoundButton, createThumbnail } from "../maps/media.js";
import { addPathPrefix, buildUrl } from "./api.js";

const COLOURS = ["#2f6db5", "#ee8a1d", "#2c9a5b", "#d6404e", "#8a5fc4", "#19b0bd", "#e377c2", "#8c5a3c"];
const ICONS = {
  play: "M4 2l10 6-10 6z",
  pause: "M3 2h4v12H3zM9 2h4v12H9z",
  next: "M2 2l9 6-9 6zM12 2h2v12h-2z",
  previous: "M14 2L5 8l9 6zM2 2h2v12H2z",
};

export const getPaletteColour = (index) => COLOURS[index % COLOURS.length];

/** Return white or black, whichever has the higher WCAG contrast ratio on `background`, a colour as #rrggbb. */
export function getContrastingColour(background) {
  const [red, green, blue] = background
    .match(/\w\w/g)
    .map((digits) => parseInt(digits, 16) / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
  const offsetLuminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  return 1.05 / offsetLuminance > offsetLuminance / 0.05 ? "white" : "black";
}

export const capitaliseText = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const formatPercent = (fraction, digits = 0) => `${(100 * fraction).toFixed(digits)}%`;

export const createIcon = (name) =>
  h("svg", { class: `icon ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));

export const createErrorAlert = (error) =>
  h("p", { class: "error", role: "alert" }, capitaliseText(error.message), /[.?]$/.test(error.message) ? "" : ".");

export const createEmptyState = (...children) => h("p", { class: "empty" }, children);

export const createArtistLink = (id, name) => h("a", { href: buildUrl("/artist", { id }) }, name);

/** Return an API item with prefixed media URLs, for `createThumbnail` and `createSoundButton`. */
export const resolveMediaUrls = (item) => ({
  ...item,
  picture: addPathPrefix(item.picture),
  sound: addPathPrefix(item.sound),
});

/** Return a list entry: the item's play button, a link with its thumbnail and name, and its group. */
export function createItemEntry(item) {
  const media = resolveMediaUrls(item);
  const link = createArtistLink(item.id, [createThumbnail(media), item.name]);
  return [createSoundButton(media), link, " ", h("small", { class: "quiet" }, item.group)];
}

/** Return a link whose URL is recomputed by `getUrl` on activation. */
export function createDynamicLink(attributes, getUrl, ...children) {
  const refreshHref = ({ currentTarget }) => (currentTarget.href = getUrl());
  return h("a", { ...attributes, href: getUrl(), onclick: refreshHref, onpointerdown: refreshHref }, children);
}

/** Return links to the previous and next pages, which preserve the other query parameters. */
export function createPager({ page, pages }) {
  const createPageLink = (pageNumber, text) => {
    const query = new URLSearchParams(location.search);
    query.set("page", pageNumber);
    return h("a", { class: "button", href: `${location.pathname}?${query}` }, text);
  };
  if (pages === 0 || (pages === 1 && page === 1)) return null;
  return h(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    page > 1 && createPageLink(Math.min(page - 1, pages), "Previous"),
    h(
      "span",
      { class: "quiet" },
      page > pages ? `The last page is ${pages}` : `Page ${page} of ${pages.toLocaleString("en")}`,
    ),
    page < pages && createPageLink(page + 1, "Next"),
  );
}
