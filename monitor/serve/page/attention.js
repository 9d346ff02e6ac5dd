// Why an entry of the overview needs attention, from the daemon's problems, alerts and estimate.

import { failsFit } from "./basis.js";
import { counted, momentOf } from "./words.js";

// The most urgent first. Up to `doubt`, someone should look.
const RANKS = { error: 0, alert: 1, warning: 2, doubt: 3, info: 4, none: 5 };
const TONES = { error: "bad", alert: "warn", warning: "warn", doubt: "warn", info: "" };
const AS_PROBLEMS = ["stale", "rejects"]; // for the whole stream, the monitor's problems say these

const reason = (kind, label, text) => ({ rank: RANKS[kind], tone: TONES[kind], label, text });

function ofAlert({ alert, segment, segments, fired_at: firedAt }) {
  const others = segments > 1 ? ` and ${counted(segments - 1, "more segment")}` : "";
  const where = segment === "all" ? `the whole stream${others.replace("more ", "")}` : `${segment}${others}`;
  return reason("alert", "Alert", `The rule ${alert} has been firing since ${momentOf(firedAt)}, for ${where}.`);
}

function ofEstimate(row) {
  if (row?.basis === "hedged") return reason("doubt", "Doubtful", "The classifier no longer behaves as on the reference, so go by the interval.");
  return failsFit(row) ? reason("doubt", "Doubtful", "The fit check fails, so this may be far off.") : null;
}

// The most urgent first.
export function reasonsOf(monitor, { row, firing, blind }) {
  const isSaid = (rule) => !monitor.live && AS_PROBLEMS.includes(rule.kind) && rule.segment === "all";
  return [
    ...monitor.problems.map(({ severity, label, title }) => reason(severity, label, title)),
    ...firing.filter((rule) => !isSaid(rule)).map(ofAlert),
    ofEstimate(row),
    ...(row?.prevalence == null ? [] : blind).map((name) => reason("doubt", "Blind", `The rule ${name} cannot fire now.`)),
  ].filter(Boolean).sort((one, other) => one.rank - other.rank);
}

export const needsAttention = ([first]) => first?.rank <= RANKS.doubt;

// For sorting. Later reasons break ties, as when a problem of the daemon's is the first of all.
export function byUrgency(one, other) {
  for (let at = 0; at < Math.max(one.length, other.length); at++) {
    const difference = (one[at]?.rank ?? RANKS.none) - (other[at]?.rank ?? RANKS.none);
    if (difference) return difference;
  }
  return 0;
}
