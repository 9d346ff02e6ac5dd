// Zooming the history by drag, pinch, button or key. Each only changes the address, which fetches the detail.

import { address, choose } from "./address.js";
import { byId } from "./dom.js";
import { chart, setBounds } from "./history-chart.js";
import { NO_ZOOM, asTime, wholeHistory, zoomOf } from "./range.js";

const FEWEST_STEPS = 4;
const SHORTEST_DRAG_PIXELS = 8; // less is a tap
const KEYS = { "+": "in", "=": "in", "-": "out", ArrowLeft: "earlier", ArrowRight: "later", Escape: "reset" };
// The new bounds, as shares of the present ones.
const MOVES = { in: [0.25, 0.75], out: [-0.5, 1.5], earlier: [-0.5, 0.5], later: [0.5, 1.5] };

const box = byId("history");
const buttons = byId("zoom");
const pointers = new Map(); // by id: where each went down and where it is, as shares of the chart's width
let shown; // the monitor, and the bounds of its chart

const between = ([from, to], shares) => shares.map((share) => from + share * (to - from));

// The nearest bounds that lie on windows' ends, within the history.
function fitted([from, to]) {
  const step = shown.monitor.step_seconds;
  const [first, last] = wholeHistory(shown.monitor);
  const snap = (time) => Math.round(time / step) * step;
  const length = Math.min(last - first, Math.max(FEWEST_STEPS * step, snap(to - from)));
  const start = Math.max(first, Math.min(last - length, snap((from + to - length) / 2)));
  return [start, start + length];
}

function zoomTo(wanted) {
  const [from, to] = fitted(wanted);
  if (from === to) return setBounds(shown.bounds);
  setBounds(shown.bounds = [from, to]);
  const isWhole = String(shown.bounds) === String(wholeHistory(shown.monitor));
  choose(isWhole ? { range: "All", ...NO_ZOOM } : { from: asTime(from), to: asTime(to) });
}

function isPossible(move) {
  if (move === "reset") return address().has("from") || address().has("to");
  const [from, to] = fitted(between(shown.bounds, MOVES[move]));
  return from < to && String([from, to]) !== String(shown.bounds);
}

function make(move) {
  if (!shown || !isPossible(move)) return;
  if (move === "reset") choose(NO_ZOOM);
  else zoomTo(between(shown.bounds, MOVES[move]));
}

export function showZoom(monitor, bounds) {
  // A key may have been pressed again while this was loading.
  shown = { monitor, bounds: zoomOf(address()) ?? bounds };
  // A button that was `disabled` would lose the focus.
  for (const button of buttons.children) button.setAttribute("aria-disabled", !isPossible(button.value));
}

function placeOf(event) {
  const { left, width } = chart.plot.over.getBoundingClientRect();
  return Math.max(0, Math.min(1, (event.clientX - left) / width));
}

function select(from, to) {
  const { clientWidth: width, clientHeight: height } = chart.plot.over;
  chart.plot.setSelect({ left: from * width, width: (to - from) * width, top: 0, height }, false);
}

// What the gesture so far asks for, as shares of the bounds. Null if it is too slight.
function asked() {
  const [one, other] = pointers.values();
  const isSlight = (a, b) => Math.abs(a - b) * chart.plot.over.clientWidth < SHORTEST_DRAG_PIXELS;
  if (!other) return isSlight(one.down, one.now) ? null : [one.down, one.now].sort((a, b) => a - b);
  // In a pinch, the time under each finger stays under it.
  const scale = (other.down - one.down) / (other.now - one.now);
  if (isSlight(one.down, other.down) || isSlight(one.now, other.now) || scale < 0) return null;
  return [0, 1].map((edge) => one.down + (edge - one.now) * scale);
}

function endGesture(event) {
  if (!pointers.has(event.pointerId)) return;
  const shares = chart.plot && event.type === "pointerup" && asked();
  pointers.clear();
  if (chart.plot) select(0, 0);
  if (shares) zoomTo(between(shown.bounds, shares));
  else setBounds(shown.bounds);
}

box.addEventListener("pointerdown", (event) => {
  if (event.button || pointers.size === 2 || !chart.plot?.over.contains(event.target)) return;
  for (const pointer of pointers.values()) pointer.down = pointer.now;
  pointers.set(event.pointerId, { down: placeOf(event), now: placeOf(event) });
});
addEventListener("pointermove", (event) => {
  if (!pointers.has(event.pointerId) || !chart.plot) return;
  pointers.get(event.pointerId).now = placeOf(event);
  const shares = asked();
  select(...(shares && pointers.size === 1 ? shares : [0, 0]));
  if (shares && pointers.size === 2) setBounds(between(shown.bounds, shares));
});
addEventListener("pointerup", endGesture);
addEventListener("pointercancel", endGesture);
box.addEventListener("dblclick", (event) => {
  if (chart.plot?.over.contains(event.target)) make("reset");
});
box.addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  make(KEYS[event.key]);
});
buttons.addEventListener("click", (event) => {
  if (event.target.value) make(event.target.value);
});
