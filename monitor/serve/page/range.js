// The range of time that the address names, and its buttons.

import { address, choose } from "./address.js";
import { byId, element, fill } from "./dom.js";
import { seconds } from "./words.js";

const MOST_POINTS = 2500;
const RANGES = { "1h": 3600, "6h": 21600, "1d": 86400, "7d": 604800, "30d": 2592000, "1y": 31536000, All: Infinity };

export function rangeOf(monitor) {
  const wanted = address().get("range");
  const length = seconds(monitor.last_window_end) - seconds(monitor.first_window_end);
  const ranges = Object.keys(RANGES).filter(
    (name) => name === "All" || (RANGES[name] >= 6 * monitor.step_seconds && RANGES[name] < length));
  const roomy = ranges.find((name) => RANGES[name] >= Math.max(48 * monitor.size_seconds, 1000 * monitor.step_seconds));
  const range = ranges.includes(wanted) ? wanted : roomy ?? "All";
  const shown = Math.min(length, RANGES[range]);
  return {
    ranges,
    range,
    since: shown >= 0 ? new Date((seconds(monitor.last_window_end) - shown) * 1000).toISOString() : null,
    spacing: monitor.step_seconds * Math.max(1, Math.ceil(shown / monitor.step_seconds / MOST_POINTS) || 1),
  };
}

export function showRanges(view) {
  fill(byId("ranges"), ...view.ranges.map((name) =>
    element("button", { value: name, "aria-pressed": name === view.range }, name)));
  byId("ranges").hidden = view.ranges.length < 2;
}

byId("ranges").addEventListener("click", (event) => {
  if (event.target.value) choose({ range: event.target.value });
});
