// What fills the page, and how its cards show that they are not fresh.

import { showCards } from "./cards.js";
import * as controls from "./controls.js";
import { byId } from "./dom.js";
import { rangeOf } from "./range.js";
import { seriesOf } from "./series.js";
import { showInstead } from "./summary.js";

const SCREENS = ["sign-in", "overview", "monitor", "missing", "metrics"];

let shown = null; // the last cards that were loaded

const choiceOf = (monitor) => JSON.stringify([monitor.name, seriesOf(monitor)]);

export const viewOf = (monitor) => ({ ...seriesOf(monitor), ...rangeOf(monitor) });

// Whether the cards hold the series that the address names.
export const hasCardsFor = (monitor) => shown?.choice === choiceOf(monitor);

export const isOn = (screen) => !byId(screen).hidden;

export function showScreen(id) {
  for (const each of SCREENS) byId(each).hidden = each !== id;
}

// The style sheet greys cards that are `outdated`, blanks those `loading` and hides those `withheld`.
function showMonitor(freshness) {
  showScreen("monitor");
  byId("monitor").className = freshness;
  byId("monitor").setAttribute("aria-busy", freshness === "loading");
}

export function showFresh(monitor, view, data) {
  shown = { choice: choiceOf(monitor), monitor, view, data };
  showMonitor("");
  showCards(monitor, view, data);
}

// `problem` says why they cannot be renewed.
export function showOutdated(problem) {
  showMonitor("outdated");
  showCards({ ...shown.monitor, problems: [problem], offline: true }, shown.view, shown.data);
}

// Keeps the menus, and takes away every figure.
export function showWithout(freshness, monitor, title, text) {
  showMonitor(freshness);
  controls.show(monitor, viewOf(monitor), shown?.monitor.name === monitor.name ? shown.data : {});
  showInstead(title, text);
}
