// The card with the chart of the chosen series over time.

import { byId, fill } from "./dom.js";
import { showHistory } from "./history-chart.js";
import { ask } from "./loading.js";
import { asTime, boundsOf, showRanges } from "./range.js";
import { seriesQuery } from "./series.js";
import { count, moment, momentOf, span, within } from "./words.js";
import { showZoom } from "./zoom.js";

const MOST_UNTHINNED = 2500;
// A bucket is about two pixels on a desktop. A year is too costly to read again after every evaluation.
const THINNED = { buckets: 500, max_age: 60 };

let shownRange;

const rangeKey = (view) => String(view.zoom ?? view.range);

async function load(monitor, view, segments) {
  // `all` never stops before the monitor does, so its chart need not wait for the segments.
  const rows = view.segment === "all" ? [] : await segments.catch(() => []);
  const row = rows.find(({ segment }) => segment === view.segment);
  const bounds = boundsOf(monitor, view, row);
  const [since, until] = bounds.map(asTime);
  const isLong = (bounds[1] - bounds[0]) / monitor.step_seconds >= MOST_UNTHINNED;
  const detail = isLong ? THINNED : { buckets: MOST_UNTHINNED };
  const series = await ask("history", monitor, "series", { ...seriesQuery(monitor, view), since, until, ...detail });
  return { series, bounds, row };
}

export function requests(monitor, view, earlier) {
  // Until the answer comes, the chart lacks the detail or the ends of the new range.
  byId("history").setAttribute("aria-busy", rangeKey(view) !== shownRange);
  return monitor.last_window_end ? { history: load(monitor, view, earlier.segments) } : {};
}

function note(monitor, view, { series, bounds, row }) {
  if (!series) return "The history could not be loaded.";
  const { rows, windows, bucket_seconds: bucket } = series;
  const old = row?.prevalence != null && row.state !== "current";
  return [
    view.unreadableZoom && "The address has no zoom that can be read: from and to take times such as 2026-01-31T12:00Z, in that order.",
    view.zoom && `Zoomed to ${moment(bounds[0])} – ${moment(bounds[1])}.`,
    !windows && "There are no windows in this time range.",
    old && `This segment's last estimate is of ${momentOf(row.window_end)}.`,
    windows && (rows.length < windows
      ? `Of ${count(windows)} windows, it shows the lowest and highest in every ${span(bucket)}. Drag across the chart to see more.`
      : `A point every ${span(monitor.step_seconds)}, for the ${span(monitor.size_seconds)} before it.`),
    rows.some(({ basis }) => basis) && "The strip on top shows what each rests on.",
  ].filter(Boolean).join(" ");
}

export function show(monitor, view, { history }) {
  byId("history-card").hidden = !monitor.last_window_end;
  if (!monitor.last_window_end) return;
  const { series, bounds = boundsOf(monitor, view) } = history ?? {};
  fill(byId("history-title"), `Share of ${view.class}${within(view.segment)} over time`);
  shownRange = rangeKey(view);
  byId("history").setAttribute("aria-busy", false);
  showRanges(view);
  showZoom(monitor, bounds);
  showHistory(monitor, series, bounds);
  fill(byId("history-note"), note(monitor, view, history ?? {}));
}
