import { MapExplorer } from "./explorer.js";

const mapData = JSON.parse(document.getElementById("data").textContent);
const explorer = new MapExplorer(mapData, {
  neighbours: (index) => mapData.neighbours[index],
  getLayout: mapData.layouts.neighbours && ((name) => mapData.layouts[name]),
  capturesScroll: !frameElement,
});
addEventListener("keydown", (event) => explorer.handleEscape(event)); // also when nothing has the focus
document.querySelector("main").append(explorer.element);
if (frameElement) {
  // In a report's iframe, which takes the height of its content so that it never scrolls.
  const root = document.documentElement;
  root.classList.add("embedded");
  new ResizeObserver(() => (frameElement.style.height = `${root.offsetHeight + 1}px`)).observe(root);
}
if (mapData.near.length) {
  await explorer.selectItem(mapData.near[0]);
  const indices = mapData.near.flatMap((index) => [index, ...mapData.neighbours[index]]);
  explorer.plot.fitToPoints(indices.map((index) => explorer.points[index]));
}
