// What each rule could see in the chosen segment, so that a blind rule is not taken for a calm stream.

import { badge, byId, element, fill, line, prose } from "./dom.js";
import { ask } from "./loading.js";
import { ofSeries } from "./series.js";
import { points, span, within } from "./words.js";

const STATES = {
  watching: ["good", "Watching"],
  warming_up: ["warn", "Warming up"],
  blind: ["bad", "Blind"],
  unknown: ["", "Not known"],
};
const NOT_EVALUATING = ["database_away", "stalled", "evaluation_failing"];
const CYCLES = { 86400: "a daily cycle", 604800: "a weekly cycle" };

function explain(rule) {
  if (rule.state === "unknown") return "It has not been evaluated here yet.";
  if (rule.blind) return rule.blind;
  if (rule.smallest_move == null) return "";
  if (rule.smallest_move === 0) return `The share of ${rule.class} is already where it fires.`;
  const season = rule.season_seconds;
  const cycle = season ? ` It allows for ${CYCLES[season] ?? `a cycle that repeats every ${span(season)}`}.` : "";
  return `It would see ${rule.class} move by ${points(rule.smallest_move)} or more, if that lasts.${cycle}`;
}

export const requests = (monitor, view) => ({
  rules: ask("rules", monitor, "rules", { segment: view.segment }).then((got) => got.rules.filter(ofSeries(monitor, view))),
});

export function show(monitor, { segment }, { rules }) {
  fill(byId("rules-title"), `What the rules can see${within(segment)}`);
  const isPaused = monitor.offline || monitor.problems.some(({ kind }) => NOT_EVALUATING.includes(kind));
  const items = (rules ?? []).map((rule) => element("li", {}, line(
    badge(...STATES[isPaused ? "unknown" : rule.state]),
    element("strong", {}, rule.alert),
    element("span", {}, ...prose(explain(rule))),
  )));
  fill(byId("rules"), ...(items.length ? items : [element("li", { class: "quiet" }, rules ? "No rule watches this." : "The rules could not be loaded.")]));
}
