import { duration, find, swatch } from "./view.js";

/** @typedef {{name: string, colour: string, values: number[]}} Series */

const MARGIN = { left: 52, top: 8, bottom: 20 };
const SPANS = [30, 60, 120, 180, 240, 300];

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} text
 */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/**
 * The least round number that is at least `value`, and whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 3, 4, 6, 8].find((digit) => digit * power >= value) || 10);
}

/**
 * Draws lines over time, with their legend.
 * @param {string} selector
 * @param {number[]} ages of the points in seconds, the oldest first
 * @param {Series[]} series
 * @param {(value: number) => string} format
 */
export function drawChart(selector, ages, series, format) {
  const frame = find(selector);
  const right = frame.clientWidth - 1;
  const bottom = frame.clientHeight - MARGIN.bottom;
  const span = SPANS.find((seconds) => seconds >= (ages[0] || 0)) || ages[0];
  const top = roundUp(Math.max(...series.flatMap((line) => line.values), 0) || 1);
  const x = (/** @type {number} */ age) => right - ((right - MARGIN.left) * age) / span;
  const y = (/** @type {number} */ value) => bottom - ((bottom - MARGIN.top) * value) / top;

  const svg = shape("svg", { role: "img" });
  for (const value of [0, top / 2, top]) {
    const label = { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" };
    svg.append(
      shape("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", label, value > 0 ? format(value) : "0"),
    );
  }
  svg.append(
    shape("text", { x: MARGIN.left, y: bottom + 17 }, `${duration(span)} ago`),
    shape("text", { x: right, y: bottom + 17, "text-anchor": "end" }, "now"),
  );
  for (const { colour, values } of ages.length > 0 ? series : []) {
    const points = values.map((value, i) => `${x(ages[i])},${y(value)}`).join(" ");
    const floor = `${x(ages[ages.length - 1])},${bottom} ${x(ages[0])},${bottom}`;
    svg.append(
      shape("polygon", { points: `${points} ${floor}`, fill: colour }),
      shape("polyline", { points, stroke: colour }),
    );
  }
  frame.replaceChildren(svg);
  find(".legend", frame.parentElement).replaceChildren(
    ...series.flatMap(({ name, colour }) => [swatch(colour), name]),
  );
}
