// The learning curve, as an SVG chart.

import { h } from "../maps/dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [420, 220, 48, 390, 12, 180];

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** Plot accuracy and its standard error against the number of training answers, with a line at chance accuracy. */
export function createCurveChart({ answers, accuracy, error }, chanceAccuracy) {
  const lowerLimits = accuracy.map((value, index) => value - error[index]);
  const yMin = Math.floor(10 * Math.min(chanceAccuracy - 0.01, ...lowerLimits)) / 10;
  const scaleX = (index) => LEFT + 20 + ((RIGHT - LEFT - 20) * index) / (answers.length - 1);
  const scaleY = (value) => BOTTOM - ((BOTTOM - TOP) * (value - yMin)) / (1 - yMin);
  const createLabel = (text, [x, y], anchor) => h("text", { x, y, "text-anchor": anchor }, text);
  const createRule = (value, className) => h("path", { class: className, d: `M${LEFT} ${scaleY(value)}H${RIGHT}` });
  const yTicks = [0, 0.2, 0.4, 0.6, 0.8, 1].filter((value) => value >= yMin);
  return h(
    "svg",
    { class: "curve", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Learning curve" },
    yTicks.map((value) => [
      createRule(value, "grid"),
      createLabel(formatPercent(value), [LEFT - 6, scaleY(value) + 4], "end"),
    ]),
    createRule(chanceAccuracy, "chance"),
    h("path", { class: "line", d: `M${accuracy.map((value, index) => `${scaleX(index)} ${scaleY(value)}`).join("L")}` }),
    accuracy.map((value, index) => [
      h("path", { class: "line", d: `M${scaleX(index)} ${scaleY(lowerLimits[index])}V${scaleY(value + error[index])}` }),
      h("circle", { cx: scaleX(index), cy: scaleY(value), r: 3.5 }),
      createLabel(answers[index].toLocaleString("en"), [scaleX(index), BOTTOM + 16], "middle"),
    ]),
    createLabel("answers learned from", [(LEFT + RIGHT) / 2, HEIGHT - 4], "middle"),
  );
}
