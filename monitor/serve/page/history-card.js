// The card with the chart of the chosen series over time.

import { showHistory } from "./charts.js";
import { byId, fill } from "./dom.js";
import { ask } from "./loading.js";
import { showRanges } from "./range.js";
import { ofSeries } from "./series.js";
import { span } from "./words.js";

export function requests(monitor, view) {
  if (!monitor.last_window_end) return {};
  const range = { segment: view.segment, since: view.since };
  const charted = { ...range, quantifier: view.quantifier, class: view.class, every: `${view.spacing}s` };
  return {
    marked: ask("marked", monitor, "alerts", range).then((got) => got.alerts),
    history: ask("history", monitor, "history", charted).then((got) => got.rows),
  };
}

export function show(monitor, view, { history = [], marked = [] }) {
  byId("history-card").hidden = !monitor.last_window_end;
  fill(byId("history-title"), `Share of ${view.class} over time`);
  showRanges(view);
  const subject = [monitor.name, view.segment, view.class, view.quantifier, view.range, history.length > 1];
  showHistory(subject, history, marked.filter(ofSeries(monitor, view)), view.spacing, monitor.confidence);
  const thinned = view.spacing > monitor.step_seconds ? " Choose a shorter range to see every window." : "";
  const strip = history.some((row) => row.basis) ? " The strip on top shows what each rests on." : "";
  fill(byId("history-note"), history.length
    ? `A point every ${span(view.spacing)}, for the ${span(monitor.size_seconds)} before it.${strip}${thinned}`
    : "There are no windows in this time range.");
}
