// Every monitor and label at a glance, with those that need attention first.

import { address } from "./address.js";
import { PROMPT_SECONDS, get } from "./api.js";
import { byUrgency, needsAttention, reasonsOf } from "./attention.js";
import { inBackground } from "./background.js";
import { byId, fill } from "./dom.js";
import { hasOverview } from "./series.js";
import { tile } from "./tile.js";
import { count, counted, momentOf } from "./words.js";

const CHARTS_REST_MS = 10000;
const SEARCH_FROM = 10; // tiles

const list = byId("tiles");
let shown = null; // the last status and overview that were loaded, and whether the daemon has gone offline since
let order = []; // the tiles' ids, as they stand
const readCharts = inBackground("overview/charts", CHARTS_REST_MS, () => draw());

// An address with any choice is a link to one monitor.
export const wantsOverview = (status) => hasOverview(status.monitors) && !address().toString();

export const loadOverview = () => get("overview", {}, PROMPT_SECONDS);

function entriesOf({ status, overview, offline }) {
  const monitors = new Map(status.monitors.map((monitor) => [monitor.name, monitor]));
  const version = [overview.entries.map((entry) => [entry.class, entry.row, entry.firing.length]), status.database_up];
  const { answer, error } = readCharts(null, offline || !status.database_up ? null : {}, version);
  const charts = new Map(answer?.charts.map((chart) => [JSON.stringify([chart.monitor, chart.class]), chart]));
  // A reload may come between the two answers.
  const entries = overview.entries.filter((entry) => monitors.has(entry.monitor)).map((entry) => {
    const monitor = monitors.get(entry.monitor);
    const id = JSON.stringify([monitor.name, monitor.multi_label && entry.class]);
    return { ...entry, id, monitor, reasons: reasonsOf(monitor, entry), chart: charts.get(JSON.stringify([monitor.name, entry.class])) };
  });
  return { entries: entries.sort((one, other) => byUrgency(one.reasons, other.reasons)), error };
}

function headline(entries, { status, offline }) {
  if (offline) return `As last seen on ${momentOf(status.now)} UTC`;
  const needy = entries.filter((entry) => needsAttention(entry.reasons)).length;
  if (needy) return `${count(needy)} of ${count(entries.length)} ${needy === 1 ? "needs" : "need"} attention`;
  const unready = entries.filter((entry) => entry.reasons.length).length;
  return unready ? `${count(unready)} of ${count(entries.length)} ${unready === 1 ? "is" : "are"} not live yet` : "Nothing needs attention";
}

function scope({ monitors }, hasOldCharts) {
  const labels = monitors.reduce((sum, monitor) => sum + (monitor.multi_label ? monitor.classes.length : 0), 0);
  return `${counted(monitors.length, "monitor")}${labels ? `, with ${counted(labels, "label")}` : ""}. `
    + `Figures are of the whole stream, and each chart has its own scale.${hasOldCharts ? " The charts cannot be renewed now." : ""}`;
}

// Tiles keep their places while the pointer or the focus is among them. New ones go last.
function inPlace(entries) {
  const places = new Map(list.matches(":hover, :focus-within") ? order.map((id, at) => [id, at]) : []);
  const placed = [...entries].sort((one, other) => (places.get(one.id) ?? places.size) - (places.get(other.id) ?? places.size));
  order = placed.map((entry) => entry.id);
  byId("resort").classList.toggle("unneeded", placed.every((entry, at) => entry === entries[at]));
  return placed;
}

function draw() {
  if (!shown || byId("overview").hidden) return;
  const { status, offline } = shown;
  const { entries, error } = entriesOf(shown);
  const cannotLoad = offline || error || !status.database_up;
  const noChart = cannotLoad ? `No chart${status.database_up ? " could be loaded" : " while the database is away"}` : "Loading…";
  byId("tile-search").hidden = entries.length < SEARCH_FROM;
  const sought = byId("tile-search").hidden ? "" : byId("tile-search").value.trim();
  const found = inPlace(entries).filter((entry) => `${entry.monitor.name} ${entry.class}`.toLowerCase().includes(sought.toLowerCase()));
  byId("overview").className = offline ? "outdated" : "";
  fill(byId("overview-title"), headline(entries, shown));
  fill(byId("overview-note"), scope(status, cannotLoad && entries.some((entry) => entry.chart)));
  fill(list, ...found.map((entry) => tile(entry, noChart, offline)));
  fill(byId("no-tiles"), found.length ? null : `No monitor or label has “${sought}” in its name.`);
}

export function showOverview(status, overview) {
  shown = { status, overview, offline: false };
  draw();
}

// Nothing is shown if it has never been loaded.
export function showOverviewOffline() {
  byId("overview").hidden = !shown;
  shown &&= { ...shown, offline: true };
  draw();
}

byId("tile-search").addEventListener("input", draw);
byId("resort").addEventListener("click", () => {
  order = [];
  draw();
});
