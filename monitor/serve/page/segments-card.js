// The cards that set the chosen series beside others: the segments, and the classes unless one is the rest of the other.

import { showClasses } from "./classes.js";
import { ask, askNewest } from "./loading.js";
import { showSegments } from "./segments.js";
import { inSegment, isBinary, ofClass } from "./series.js";

async function everyPage(slot, monitor, parameters) {
  const pages = [];
  do {
    pages.push(await ask(`${slot} ${pages.length}`, monitor, "segments", { ...parameters, cursor: pages.at(-1)?.next }));
  } while (pages.at(-1).next);
  return pages.flatMap((page) => page.segments);
}

// The daemon knows the newest window without its database. Those rows are marked `partial`.
async function lastEstimates(slot, monitor, parameters) {
  if (!monitor.last_window_end) return [];
  return everyPage(slot, monitor, parameters).catch(async (error) => {
    if (error.status && error.status !== 503) throw error;
    return (await askNewest(slot, monitor, parameters)).map((row) => ({
      ...row,
      state: row.prevalence == null ? "no_estimate" : "current",
      last_window_end: row.window_end,
      last_window_note: row.note,
      partial: true,
    }));
  });
}

// Asked for alone, the chosen segment is searched further back for its last estimate.
async function segmentsOf(monitor, view) {
  const series = { quantifier: view.quantifier, class: view.class };
  const rows = await lastEstimates("segments", monitor, series);
  const chosen = rows.findIndex((row) => row.segment === view.segment && row.searched_since);
  if (chosen >= 0) [rows[chosen]] = await lastEstimates("segment", monitor, { ...series, segment: view.segment });
  return rows;
}

export function requests(monitor, view) {
  const { quantifier, segment } = view;
  return {
    // One row of GET /segments for each segment. The menu, the summary and the chart use them too.
    segments: segmentsOf(monitor, view),
    classes: isBinary(monitor) ? [] : lastEstimates("classes", monitor, { quantifier, segment }),
  };
}

export function show(monitor, view, { segments = [], classes = [], firing = [] }) {
  showClasses(monitor, view, classes, firing.filter(inSegment(view)));
  showSegments(monitor, view, segments, monitor.multi_label ? firing.filter(ofClass(monitor, view)) : firing);
}
