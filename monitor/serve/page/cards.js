// The cards of one monitor.
//
// A card is a module with `show(monitor, view, data)`. If it needs more than the monitor's status,
// its `requests(monitor, view, earlier)` gives promises by name, and may build on those of earlier
// cards. `data` holds every card's answers under those names. One that failed is undefined.

import * as alerts from "./alerts.js";
import * as basis from "./basis-card.js";
import * as controls from "./controls.js";
import * as history from "./history-card.js";
import * as labels from "./labels.js";
import { gather } from "./loading.js";
import * as rules from "./rules.js";
import * as scores from "./scores-card.js";
import * as segments from "./segments-card.js";
import * as sources from "./sources.js";
import * as summary from "./summary.js";
import * as week from "./week-card.js";

const CARDS = [controls, segments, summary, basis, history, week, scores, alerts, rules, labels, sources];

export function loadCards(monitor, view) {
  const requests = {};
  for (const card of CARDS) Object.assign(requests, card.requests?.(monitor, view, requests));
  return gather(requests);
}

export function showCards(whole, view, data) {
  // Each class of a multi-label monitor has its own fit check and labels.
  const monitor = { ...whole, ...whole.by_class[view.class] };
  for (const card of CARDS) card.show(monitor, view, data);
}
