// The chart of one series over time. It draws an answer of GET /series.

import { BASES, basisOf, failsFit } from "./basis.js";
import { Chart, NO_POINTS, axis, colour, share, shareAxis, upTo } from "./charts.js";
import { byId, fill } from "./dom.js";
import { asSentence, confidenceOf, moment, percent, seconds } from "./words.js";

const TIME_TICKS = [
  [86400 * 365, "{YYYY}", null, null, null, null, null, null, 1],
  [86400 * 28, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
];

const [ESTIMATE, OPEN, UPPER, LOWER, NAIVE] = [1, 2, 3, 4, 5]; // places in uPlot's data
const FIRST_STRETCH = 7;
const STRIP_PIXELS = 7;
const NARROWEST_PIXELS = 2; // so that one window in a year still shows
const MOST_HEADROOM = 5; // times the estimates: an axis any taller would flatten them

// In the order of painting, so that the weakest basis is on top. `lane` gives a top and a height.
const above = ({ top }, pixel) => [top - (STRIP_PIXELS + 3) * pixel, STRIP_PIXELS * pixel];
const STRETCHES = [
  { kind: "alert", legend: "Alert firing", colour: "alert", lane: ({ top, height }) => [top, height] },
  { kind: "gap", legend: "No estimate", colour: "text", lane: ({ top, height }, pixel) => [top + height + pixel, 3 * pixel] },
  ...Object.entries(BASES).map(([kind, basis]) => ({ ...basis, kind, lane: above })),
];

export const chart = new Chart("history", 290);
const drawn = { series: null, points: [], data: [], bounds: [], step: 0 };

// Ticks stand closer on a phone, unless they show seconds.
const tickSpace = (_, __, from, to, pixels) => (pixels < 400 && to - from > 600 ? 46 : 70);
const noValue = () => "";
const known = (values) => values.filter((value) => value != null);

// A point without neighbours has no line to show it.
function lonePoints(plot, series) {
  const values = plot.data[series];
  return [...values.keys()].filter(
    (at) => values[at] != null && values[at - 1] == null && values[at + 1] == null,
  );
}

// A gap breaks the line: unknown is not a straight line either.
function pointsOf(rows, step) {
  return rows.flatMap((row, at) => {
    const point = { ...row, time: seconds(row.window_end) };
    return row.gap_before ? [{ time: seconds(rows[at - 1].window_end) + step }, point] : [point];
  });
}

function columnsOf(points) {
  const column = (pick) => points.map((point, at) => pick(point, at) ?? null);
  return [
    column((point) => point.time),
    column((point) => (point.final ? point.prevalence : null)),
    column((point, at) => (!point.final || points[at + 1]?.final === false ? point.prevalence : null)),
    column((point) => point.upper),
    column((point) => point.lower),
    column((point) => point.naive),
    // The strip marks hedged windows, which come in runs whose dots would bury the line.
    column((point) => (failsFit(point) && point.basis !== "hedged" ? point.prevalence : null)),
    ...STRETCHES.map(() => column(() => null)),
  ];
}

// Every estimate fits. A rare class's naive count, or a few very wide intervals, may not.
function shareRange(plot) {
  const shown = (at) => (plot.series[at].show ? known(plot.data[at]) : []);
  const uppers = shown(UPPER).sort((a, b) => a - b);
  const needed = Math.max(0, ...shown(ESTIMATE), ...shown(OPEN), uppers[uppers.length >> 1] ?? 0);
  const others = [...uppers, ...shown(NAIVE)];
  return upTo(Math.max(needed, ...others.filter((value) => !needed || value <= MOST_HEADROOM * needed)));
}

function showCutOff(plot) {
  const cut = [[NAIVE, "naive count"], [UPPER, "interval"]]
    .map(([at, name]) => [plot.series[at].show ? Math.max(0, ...known(plot.data[at])) : 0, name])
    .filter(([highest]) => highest > plot.scales.y.max);
  fill(byId("history-cut"), cut.map(([highest, name]) => `The ${name} reaches ${percent(highest)}, above the chart.`).join(" "));
}

function paintStretches(plot) {
  const { ctx, bbox } = plot;
  const narrowest = NARROWEST_PIXELS * uPlot.pxRatio;
  const x = (time) => Math.round(plot.valToPos(time, "x", true));
  ctx.save();
  STRETCHES.forEach((stretch, at) => {
    if (!plot.series[FIRST_STRETCH + at].show) return;
    const [top, height] = stretch.lane(bbox, uPlot.pxRatio);
    ctx.beginPath();
    for (const { first, last } of drawn.series.stretches.filter(({ kind }) => kind === stretch.kind)) {
      const from = Math.max(x(seconds(first) - drawn.step / 2), bbox.left);
      const to = Math.min(x(seconds(last) + drawn.step / 2), bbox.left + bbox.width);
      if (to >= from) ctx.rect(from, top, Math.max(to - from, narrowest), height);
    }
    ctx.fillStyle = colour(stretch.colour);
    ctx.fill();
  });
  ctx.restore();
}

function showPointed(plot) {
  const point = drawn.points[plot.cursor.idx];
  const said = [basisOf(point)?.sentence, point?.note && asSentence(point.note)].filter(Boolean);
  const lead = point?.prevalence == null ? "No estimate" : "The estimate";
  fill(byId("history-point"), said.length ? `${lead} at ${moment(point.time)}. ${said.join(" ")}` : "");
}

// The legend explains only what is in the chart.
function trimLegend(plot) {
  const kinds = new Set(drawn.series.stretches.map(({ kind }) => kind));
  plot.root.querySelectorAll(".u-series").forEach((entry, at) => {
    entry.hidden = at < FIRST_STRETCH ? at !== ESTIMATE && !known(plot.data[at]).length : !kinds.has(STRETCHES[at - FIRST_STRETCH].kind);
  });
}

function options(monitor) {
  const markers = ["", "accent", "bar", "band", "", "naive", "bad", ...STRETCHES.map((stretch) => stretch.colour)];
  const dots = (name, size) => ({ show: false, filter: lonePoints, size, fill: colour(name) });
  const bounds = (plot, upper, _, at) =>
    (upper == null ? "" : `${percent(plot.data[LOWER][at])} – ${percent(upper)}`);
  const dated = (plot, final, _, at) => {
    const value = final ?? plot.data[OPEN][at];
    return value == null ? "" : `${percent(value)} at ${moment(plot.data[0][at])}`;
  };
  return {
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "UTC"),
    padding: [STRIP_PIXELS + 5, 28, 0, 0], // on the right, half of the widest tick
    cursor: { y: false, points: { show: false }, drag: { x: false }, bind: { mousedown: () => null, dblclick: () => null } },
    scales: { x: { range: () => drawn.bounds }, y: { range: shareRange } },
    axes: [axis({ values: TIME_TICKS, space: tickSpace, size: 44, gap: 8, grid: { show: false } }), shareAxis()],
    bands: [{ series: [UPPER, LOWER], fill: colour("band") }],
    legend: { markers: { width: 0, fill: (_, at) => colour(markers[at]) } },
    hooks: { setLegend: [showPointed], drawAxes: [paintStretches], draw: [showCutOff, trimLegend] },
    series: [
      { label: "Window to", class: "unlisted" },
      { label: "Estimate", stroke: colour("accent"), width: 2, points: dots("accent", 6), value: dated },
      { label: "Not final yet", stroke: colour("accent"), width: 2, dash: [2, 4], points: dots("bar", 6), value: noValue },
      { label: `${confidenceOf(monitor)} interval`, width: 0, points: NO_POINTS, value: bounds },
      { label: "Lower", class: "unlisted", width: 0, points: NO_POINTS },
      { label: "Naive count", stroke: colour("naive"), width: 1.25, points: dots("naive", 5), value: share },
      {
        label: "Fit failed", paths: () => null, value: noValue,
        points: { show: true, size: 5, width: 0, fill: colour("bad"), stroke: colour("bad") },
      },
      ...STRETCHES.map(({ legend }) => ({ label: legend, paths: () => null, points: NO_POINTS, value: noValue })),
    ],
  };
}

// Shows what is already loaded between two other times.
export function setBounds(bounds) {
  if (String(bounds) === String(drawn.bounds)) return;
  drawn.bounds = bounds;
  chart.plot?.setScale("x", { min: bounds[0], max: bounds[1] });
}

export function showHistory(monitor, series, bounds) {
  if (!series) {
    for (const id of ["history-point", "history-cut"]) fill(byId(id));
    return chart.clear();
  }
  if (series !== drawn.series) {
    // Without any point, uPlot would draw no axes.
    const points = series.rows.length ? pointsOf(series.rows, monitor.step_seconds) : bounds.map((time) => ({ time }));
    Object.assign(drawn, { series, points, data: columnsOf(points), step: monitor.step_seconds });
  }
  setBounds(bounds);
  chart.show([monitor.name, monitor.confidence], options(monitor), drawn.data);
}
