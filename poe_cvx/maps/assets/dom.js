// DOM helpers. All markup is built here, so strings from the data are never parsed as HTML.

/**
 * Hyperscript: create an element. `on…` attributes are event listeners; null and false attributes and children are
 * omitted.
 */
export function h(tag, attributes = {}, ...children) {
  const element = ["svg", "path", "circle", "ellipse", "g", "image", "rect", "text"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return replaceChildren(element, children);
}

export function replaceChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const createSwatch = (colour) => h("i", { class: "swatch", style: { background: colour } });

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

/** Wrap an async function so that a call's promise settles only if no later call has been made. */
export function discardStaleResults(asyncFunction) {
  let callCount = 0;
  return (...args) =>
    new Promise((resolve, reject) => {
      const callId = ++callCount;
      const guardIfLatest = (settle) => (result) => callId === callCount && settle(result);
      Promise.resolve(asyncFunction(...args)).then(guardIfLatest(resolve), guardIfLatest(reject));
    });
}
