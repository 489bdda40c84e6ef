// Builds elements and formats figures. Text goes in only as text nodes, since keys come from clients.

/** @typedef {Node | string} Content */

/**
 * @param {string} tag
 * @param {string} className
 * @param {Content[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} selector
 * @param {ParentNode | null} within
 */
export function find(selector, within = document) {
  const found = within && within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} colour */
export function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

/**
 * A figure, followed by a bar that is filled to `share`.
 * @param {string} figure
 * @param {number} share
 * @param {string} colour
 */
export function meter(figure, share, colour) {
  const fill = element("span", "");
  fill.style.width = `${Math.min(share, 1) * 100}%`;
  fill.style.background = colour;
  return element("span", "", figure, element("span", "meter", fill));
}

/**
 * @param {string} selector
 * @param {string[]} headings
 * @param {Content[][]} rows
 * @param {string} whenEmpty
 */
export function fillTable(selector, headings, rows, whenEmpty) {
  const row = (/** @type {string} */ tag, /** @type {Content[]} */ cells) =>
    element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const body = rows.length > 0 ? rows : [[element("span", "muted", whenEmpty)]];
  find(selector).replaceChildren(row("th", headings), ...body.map((cells) => row("td", cells)));
}

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let unit = 0;
  while (value >= 999.5 && unit < units.length - 1) {
    value /= step;
    unit += 1;
  }
  return `${Number(value.toPrecision(value < 1 ? 2 : 3))}${units[unit]}`;
}

/** @param {number} value */
export const exact = (value) => value.toLocaleString("en");
/** @param {number} value */
export const count = (value) => scaled(value, 1000, ["", "k", "M", "G"]);
/** @param {number} value */
export const bytes = (value) => scaled(value, 1024, [" B", " KB", " MB", " GB", " TB"]);
/** @param {number} seconds */
export const latency = (seconds) =>
  seconds > 0 ? scaled(seconds * 1e6, 1000, [" µs", " ms", " s"]) : "–";
/** @param {number} share */
export const percent = (share) => (Number.isFinite(share) ? `${Math.round(share * 100)}%` : "–");

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}
