import { drawChart } from "./chart.js";
import { element, fillTable, find, meter, swatch } from "./view.js";
import { bytes, count, duration, exact, latency, percent } from "./view.js";

/** @typedef {import("./status.js").Range} Range */
/** @typedef {import("./status.js").Shard} Shard */
/** @typedef {import("./status.js").Status} Status */

const SLOT_COUNT = 16384;
const REFRESH_MS = 1000;
const PATIENCE_MS = 5000;
const LISTED_ROWS = 6;
const PALETTE = ["#6b93ff", "#3ecfb2", "#b48cff", "#ffb454", "#ff85b3", "#5cc8f5", "#b5d95b"];
const IDLE = { per_second: 0, errors_per_second: 0, median: 0, p99: 0 };

/** @param {number} id */
const colourOf = (id) => PALETTE[id] || `hsl(${(id * 137.5) % 360} 70% 68%)`;
/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);
/** @param {Range[]} ranges */
const slotCount = (ranges) => sum(ranges.map(([first, last]) => last - first + 1));

/**
 * @param {string} text
 * @param {string} tone
 */
function showState(text, tone) {
  find("#state").textContent = text;
  find("#state").className = `badge ${tone}`;
}

/** @param {Status} status */
function showHeader(status) {
  const down = status.shards.filter((shard) => !shard.healthy).length;
  if (status.not_ready) showState(`Not ready: ${status.not_ready}`, "bad");
  else if (down > 0) showState(`${down} of ${status.shards.length} shards down`, "bad");
  else if (status.move || status.planned_slots > 0) showState("Resharding", "warn");
  else showState("Healthy", "good");
  find("#about").textContent = [
    status.cluster ? "Cluster" : "Plain shards",
    `epoch ${status.epoch}`,
    `up ${duration(status.uptime)}`,
    `version ${status.version}`,
  ].join(" · ");
}

/** @param {Status} status */
function showTiles(status) {
  const pace = status.history[status.history.length - 1] || IDLE;
  const figures = status.shards.flatMap((shard) => shard.figures || []);
  const tiles = [
    ["Requests a second", count(pace.per_second)],
    ["Errors a second", count(pace.errors_per_second)],
    ["99th percentile", latency(pace.p99)],
    ["Clients", exact(status.clients)],
    ["Keys", count(sum(figures.map((shard) => shard.keys)))],
    ["Shard memory", bytes(sum(figures.map((shard) => shard.used_bytes)))],
    ["Proxy buffers", bytes(status.buffer_bytes)],
  ];
  find("#tiles").replaceChildren(
    ...tiles.map(([name, figure]) =>
      element("div", "card", element("span", "muted", name), element("strong", "", figure)),
    ),
  );
}

/**
 * @param {Range} range
 * @param {string} className
 * @param {string} colour
 * @param {string} name
 */
function segment([first, last], className, colour, name) {
  const made = element("div", className);
  made.style.left = `${(first / SLOT_COUNT) * 100}%`;
  made.style.width = `${((last - first + 1) / SLOT_COUNT) * 100}%`;
  made.style.background = colour;
  made.title = `${first}-${last}: ${name}`;
  return made;
}

/** @param {Shard} shard */
function ownedSegments(shard) {
  const pixelsPerSlot = find("#slots").clientWidth / SLOT_COUNT;
  return shard.slots.map((range) => {
    const made = segment(range, shard.healthy ? "" : "down", colourOf(shard.id), shard.name);
    const pixels = slotCount([range]) * pixelsPerSlot;
    made.classList.toggle("wide", pixels > 8);
    if (pixels > 8 * shard.name.length) made.textContent = shard.name;
    return made;
  });
}

/** @param {Status} status */
function showSlots({ shards, move, planned_slots, moved_slots }) {
  find("#slots").replaceChildren(...shards.flatMap(ownedSegments));
  find("#move").replaceChildren();
  if (move) {
    const nameOf = (/** @type {number} */ id) =>
      (shards.find((shard) => shard.id === id) || { name: `shard ${id}` }).name;
    const [source, target] = [nameOf(move.source), nameOf(move.target)];
    find("#slots").append(
      ...move.slots.map((range) => segment(range, "moving", colourOf(move.target), "moving")),
      ...move.held.map((range) => segment(range, "held", "none", "held")),
    );
    find("#move").append(`Moving ${exact(slotCount(move.slots))} slots: ${source} → ${target}`);
  }
  find("#plan").hidden = planned_slots === 0;
  find("#plan progress").setAttribute("max", String(planned_slots));
  find("#plan progress").setAttribute("value", String(moved_slots));
  find("#plan span").textContent = `${exact(moved_slots)} of ${exact(planned_slots)} slots moved`;
}

/** @param {Status} status */
function showCharts({ history }) {
  const ages = history.map((point) => point.age);
  /** @type {(name: string, colour: string, key: keyof typeof IDLE) => import("./chart.js").Series} */
  const line = (name, colour, key) => ({ name, colour, values: history.map((pace) => pace[key]) });
  const traffic = [
    line("All", "var(--accent)", "per_second"),
    line("Errors", "var(--bad)", "errors_per_second"),
  ];
  const latencies = [line("99th", PALETTE[2], "p99"), line("Median", PALETTE[1], "median")];
  drawChart("#throughput", ages, traffic, count);
  drawChart("#latency", ages, latencies, latency);
}

/**
 * @param {Shard} shard
 * @param {number} fullBytes what fills the memory bar of a shard with no limit of its own
 */
function figureCells({ id, figures }, fullBytes) {
  if (!figures) return Array(6).fill("–");
  const { used_bytes, max_bytes, hits, misses, replicas } = figures;
  const memory = bytes(used_bytes) + (max_bytes > 0 ? ` of ${bytes(max_bytes)}` : "");
  return [
    exact(figures.keys),
    meter(memory, used_bytes / (max_bytes || fullBytes), colourOf(id)),
    percent(figures.cpu_share),
    percent(hits / (hits + misses)),
    count(figures.evictions),
    replicas > 0 ? `${replicas} (lag ${bytes(figures.lag_bytes)})` : "none",
  ];
}

/** @param {Status} status */
function showShards({ shards }) {
  const fullBytes = Math.max(...shards.map(({ figures }) => (figures ? figures.used_bytes : 0)));
  const headings = ["Shards", "State", "Slots", "Requests/s", "99th"];
  const figureHeadings = ["Keys", "Memory", "CPU", "Hit ratio", "Evicted", "Replicas"];
  const rows = shards.map((shard) => [
    element("span", "", swatch(colourOf(shard.id)), shard.name),
    element("span", shard.healthy ? "badge good" : "badge bad", shard.healthy ? "Up" : "Down"),
    exact(slotCount(shard.slots)),
    count(shard.pace.per_second),
    latency(shard.pace.p99),
    ...figureCells(shard, fullBytes),
  ]);
  fillTable("#shards", [...headings, ...figureHeadings], rows, "None yet");
}

/** @param {Status} status */
function showHot({ hot, shards, commands }) {
  const colours = new Map(shards.map((shard) => [shard.name, colourOf(shard.id)]));
  const colour = (/** @type {{shard: string}} */ use) => colours.get(use.shard) || "none";
  const code = (/** @type {string} */ text) =>
    Object.assign(element("code", "", text), { title: text });
  /** @type {typeof fillTable} */
  const fill = (selector, headings, rows, whenEmpty) =>
    fillTable(selector, headings, rows.slice(0, LISTED_ROWS), whenEmpty);

  const keys = hot.keys.map((use) => [
    code(use.key),
    meter(count(use.per_second), use.per_second / hot.keys[0].per_second, colour(use)),
  ]);
  fill("#hot-keys", ["Hot keys", "Uses/s"], keys, "None stands out");
  const slots = hot.slots.map((use) => [
    element("span", "", swatch(colour(use)), String(use.slot)),
    count(use.per_second),
  ]);
  fill("#hot-slots", ["Hot slots", "Uses/s"], slots, "None");
  const paces = commands.map((pace) => [
    code(pace.name.toUpperCase()),
    count(pace.per_second),
    latency(pace.p99),
  ]);
  fill("#commands", ["Commands", "Requests/s", "99th"], paces, "None");
  const big = hot.big_replies.map((reply) => [
    code(`${reply.command.toUpperCase()} ${reply.key}`),
    bytes(reply.bytes),
  ]);
  fill("#big", ["Big replies", "Size"], big, "None of 64 KB or more");
}

async function refresh() {
  const patience = new AbortController();
  setTimeout(() => patience.abort(), PATIENCE_MS);
  try {
    // Built from the origin, since fetch refuses a page's URL that holds a login.
    const url = new URL("api/status", location.origin + location.pathname);
    const response = await fetch(url.href, { signal: patience.signal });
    if (!response.ok) throw new Error(await response.text());
    /** @type {Status} */
    const status = await response.json();
    for (const show of [showHeader, showTiles, showSlots, showCharts, showShards, showHot]) {
      show(status);
    }
    document.body.classList.remove("stale");
  } catch (error) {
    showState(`No answer from the proxy: ${error instanceof Error ? error.message : error}`, "bad");
    document.body.classList.add("stale");
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
