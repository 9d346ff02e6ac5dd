// The card with the summary's window's scores against the fitted mixture.

import { showScores } from "./scores-chart.js";
import { byId, fill } from "./dom.js";
import { ask } from "./loading.js";
import { momentOf } from "./words.js";

export const requests = (monitor, view, earlier) => ({
  scores: earlier.row.then((row) =>
    (row?.prevalence == null ? null : ask("scores", monitor, "scores", { class: view.class, segment: view.segment, window_end: row.window_end }))),
});

function note(monitor, row, scores) {
  if (monitor.no_fit_check) return "No fit check is possible for this monitor, so agreement here proves nothing.";
  if (scores === undefined && row?.window_end) return "The scores could not be loaded.";
  if (!scores && row?.prevalence != null) return "This window's scores are no longer stored.";
  if (!scores) return "There is nothing to compare until the window has an estimate.";
  const part = scores.part ? `These are the events of ${scores.part}, the window's largest part. ` : "";
  const dated = row.state === "current" ? "" : `This is the window to ${momentOf(row.window_end)}. `;
  return dated + part + (row.fit_failed
    ? "The window's scores stray from the mixture by more than chance: the classifier no longer behaves as it did on the reference."
    : "While the classifier behaves as it did on the reference, the bars follow the line.");
}

export function show(monitor, view, { row, scores }) {
  byId("scores-card").hidden = !monitor.last_window_end;
  showScores(scores, monitor.multi_label ? 1 : monitor.classes.indexOf(view.class), view.class);
  fill(byId("scores-note"), note(monitor, row, scores));
}
