// The range of time that the address names, and its buttons. `from` and `to` are a zoom, and go before `range`.

import { address, choose } from "./address.js";
import { byId, element, fill } from "./dom.js";
import { seconds } from "./words.js";

const RANGES = { "1h": 3600, "6h": 21600, "1d": 86400, "7d": 604800, "30d": 2592000, "1y": 31536000, All: Infinity };
const TIME = /^[1-9]\d{3}-\d\d-\d\d(T\d\d:\d\d(:\d\d)?Z)?$/; // a browser would take other forms as local time
const SILENCE_SHOWN = 0.25; // of a range, after a segment's last estimate

export const NO_ZOOM = { from: null, to: null };
export const asTime = (epoch) => new Date(epoch * 1000).toISOString().replace(".000", "");

// Two times in seconds, or null.
export function zoomOf(wanted) {
  const [from, to] = ["from", "to"].map((key) => (TIME.test(wanted.get(key)) ? seconds(wanted.get(key)) : NaN));
  return from < to ? [from, to] : null;
}

export const wholeHistory = (monitor) => [seconds(monitor.first_window_end), seconds(monitor.last_window_end)];

export function rangeOf(monitor) {
  const wanted = address();
  const [first, last] = wholeHistory(monitor);
  const ranges = Object.keys(RANGES).filter(
    (name) => name === "All" || (RANGES[name] >= 6 * monitor.step_seconds && RANGES[name] < last - first));
  const roomy = ranges.find((name) => RANGES[name] >= Math.max(48 * monitor.size_seconds, 1000 * monitor.step_seconds));
  const range = ranges.includes(wanted.get("range")) ? wanted.get("range") : roomy ?? "All";
  const zoom = zoomOf(wanted);
  return {
    ranges,
    range,
    zoom,
    unreadableZoom: !zoom && (wanted.has("from") || wanted.has("to")),
    since: monitor.last_window_end ? asTime(zoom?.[0] ?? Math.max(first, last - RANGES[range])) : null,
  };
}

// The chart's first and last time. For a segment whose last estimate, `row`, is old, a range counts back from that.
export function boundsOf(monitor, view, row) {
  if (view.zoom) return view.zoom;
  const [first, last] = wholeHistory(monitor);
  if (first === last) return [first - monitor.step_seconds, last + monitor.step_seconds];
  const length = RANGES[view.range];
  const isOutOfSight = ["stopped", "no_estimate"].includes(row?.state) && last - seconds(row.window_end) > length / 2;
  const end = isOutOfSight ? seconds(row.window_end) : last;
  return [Math.max(first, end - length), Math.min(last, end + Math.round(SILENCE_SHOWN * length))];
}

export function showRanges(view) {
  fill(byId("ranges"), ...view.ranges.map((name) =>
    element("button", { value: name, "aria-pressed": !view.zoom && name === view.range }, name)));
  byId("ranges").hidden = view.ranges.length < 2;
}

byId("ranges").addEventListener("click", (event) => {
  if (event.target.value) choose({ range: event.target.value, ...NO_ZOOM });
});
