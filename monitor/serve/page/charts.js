// The two charts, as settings for uPlot.

import { BASES, basisOf, failsFit } from "./basis.js";
import { byId, fill } from "./dom.js";
import { asSentence, moment, percent, seconds } from "./words.js";

const FONT = '12px system-ui, "Liberation Sans", sans-serif';
const STRIP_PIXELS = 7;
const NO_POINTS = { show: false };
const TIME_TICKS = [
  [86400 * 365, "{YYYY}", null, null, null, null, null, null, 1],
  [86400 * 28, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
];

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const axis = (more) => ({
  stroke: colour("quiet"), font: FONT, ticks: { show: false },
  grid: { stroke: colour("line"), width: 1 }, ...more,
});
const shareAxis = () =>
  axis({ size: 54, values: (_, ticks) => ticks.map((tick) => `${+(tick * 100).toPrecision(6)}%`) });
const shareScale = { range: (_, low, high) => [0, Math.min(1.02, (high || 0.01) * 1.1)] };
const share = (_, value) => (value == null ? "" : percent(value));
const noValue = () => "";

// A point without neighbours has no line to show it.
function lonePoints(plot, series) {
  const values = plot.data[series];
  return [...values.keys()].filter(
    (at) => values[at] != null && values[at - 1] == null && values[at + 1] == null,
  );
}

class Chart {
  constructor(id, height) {
    this.box = byId(id);
    this.height = height;
    new ResizeObserver(() => {
      if (this.plot && this.plot.width !== this.box.clientWidth) this.plot.setSize(this.size());
    }).observe(this.box);
  }

  size() {
    const width = this.box.clientWidth;
    return { width, height: Math.min(this.height, Math.max(200, width * 0.62)) };
  }

  // New data for the same subject keeps the reader's zoom and hidden series.
  show(subject, options, data) {
    const key = JSON.stringify([subject, colour("text")]);
    if (this.plot && key === this.key) {
      const { min, max } = this.plot.scales.x;
      const zoomed = min > this.plot.data[0][0] || max < this.plot.data[0].at(-1);
      this.plot.setData(data, !zoomed);
      if (zoomed) this.plot.redraw();
      return;
    }
    this.clear();
    this.key = key;
    this.plot = new uPlot({ ...this.size(), ...options }, data, this.box);
  }

  clear() {
    this.plot?.destroy();
    this.plot = null;
  }
}

const historyChart = new Chart("history", 290);
const scoreChart = new Chart("scores", 270);

// A missing window breaks the line: unknown is not a straight line either.
function withGaps(rows, spacing) {
  const points = [];
  for (const row of rows) {
    const time = seconds(row.window_end);
    const last = points.at(-1)?.time;
    if (time - last > spacing) points.push({ time: last + spacing });
    points.push({ ...row, time });
  }
  return points;
}

// Reaches to the neighbouring points, so that a short or brand-new alert still has a width.
function alertMarks(times, alerts, spacing) {
  const spans = alerts.map((alert) => [
    seconds(alert.fired_at), alert.resolved_at ? seconds(alert.resolved_at) : Infinity,
  ]);
  const reach = (at) => (at === times.length - 2 ? 2 : 1) * spacing;
  return times.map((time, at) =>
    (spans.some(([from, to]) => time > from - reach(at) && time < to + spacing) ? 1 : null));
}

// A strip along the top of the chart, over each window that has a value in the series.
const strip = (spacing) => (plot, series) => {
  const path = new Path2D();
  const x = (time) => Math.round(plot.valToPos(time, "x", true));
  const { left, top, width } = plot.bbox;
  plot.data[0].forEach((time, at) => {
    const [from, to] = [Math.max(x(time - spacing / 2), left), Math.min(x(time + spacing / 2), left + width)];
    if (plot.data[series][at] != null && to > from) path.rect(from, top, to - from, STRIP_PIXELS * uPlot.pxRatio);
  });
  return { fill: path };
};

function showPointed(plot) {
  const point = historyChart.points[plot.cursor.idx];
  const said = [basisOf(point)?.sentence, point?.note && asSentence(point.note)].filter(Boolean);
  fill(byId("history-point"), said.length ? `The estimate at ${moment(point.time)}. ${said.join(" ")}` : "");
}

export function showHistory(subject, rows, alerts, spacing, confidence) {
  if (!rows.length) {
    fill(byId("history-point"));
    return historyChart.clear();
  }
  const points = historyChart.points = withGaps(rows, spacing);
  const column = (pick) => points.map((point, at) => pick(point, at) ?? null);
  const times = column((point) => point.time);
  const data = [
    times,
    column((point) => (point.final ? point.prevalence : null)),
    column((point, at) => (!point.final || points[at + 1]?.final === false ? point.prevalence : null)),
    column((point) => point.upper),
    column((point) => point.lower),
    column((point) => point.naive),
    column((point) => (failsFit(point) ? point.prevalence : null)),
    alertMarks(times, alerts, spacing),
    ...Object.keys(BASES).map((basis) => column((point) => (point.basis === basis ? 1 : null))),
  ];
  const bases = Object.values(BASES);
  const markers = ["", "accent", "bar", "band", "", "naive", "bad", "alert", ...bases.map((basis) => basis.colour)];
  const dots = (name, size) => ({ show: false, filter: lonePoints, size, fill: colour(name) });
  const bounds = (plot, upper, _, at) =>
    (upper == null ? "" : `${percent(plot.data[4][at])} – ${percent(upper)}`);
  historyChart.show(subject, {
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "UTC"),
    padding: [8, 14, 0, 0],
    cursor: { y: false, points: { show: false } },
    scales: {
      x: { range: (_, low, high) => (times.length > 1 ? [low, high] : [times[0] - spacing, times[0] + spacing]) },
      y: shareScale,
      marks: { range: [0, 1] },
    },
    axes: [axis({ values: TIME_TICKS, space: 70, size: 42, grid: { show: false } }), shareAxis()],
    bands: [{ series: [3, 4], fill: colour("band") }],
    legend: { markers: { width: 0, fill: (_, at) => colour(markers[at]) } },
    hooks: { setLegend: [showPointed] },
    series: [
      { label: "Window to", class: "unlisted" },
      {
        label: "Estimate", stroke: colour("accent"), width: 2, points: dots("accent", 6),
        value: (plot, value, _, at) => (at == null ? "" : `${share(plot, value ?? plot.data[2][at])} at ${moment(plot.data[0][at])}`),
      },
      { label: "Not final yet", stroke: colour("accent"), width: 2, dash: [2, 4], points: dots("bar", 6), value: noValue },
      { label: `${+(confidence * 100).toFixed(2)}% interval`, width: 0, points: NO_POINTS, value: bounds },
      { label: "Lower", class: "unlisted", width: 0, points: NO_POINTS },
      { label: "Naive count", stroke: colour("naive"), width: 1.25, points: dots("naive", 5), value: share },
      {
        label: "Fit failed", paths: () => null, value: noValue,
        points: { show: true, size: 5, width: 0, fill: colour("bad"), stroke: colour("bad") },
      },
      { label: "Alert firing", scale: "marks", width: 0, fill: colour("alert"), points: NO_POINTS, value: noValue },
      ...bases.map((basis) => ({
        label: basis.legend, scale: "marks", width: 0, fill: colour(basis.colour),
        paths: strip(spacing), points: NO_POINTS, value: noValue,
      })),
    ],
  }, data);
}

// A bin is "LOW to HIGH" with two classes, and "CLASS: LOW to HIGH" with more.
function binTicks(bins) {
  const parts = bins.map((label) => label.match(/^(?:(.*): )?(\S+) to (\S+)$/s));
  const names = parts.map(([, name]) => name);
  let ticks;
  if (names[0] === undefined) {
    const texts = [...parts.map(([, , low]) => low), parts.at(-1)[3]];
    ticks = { title: "Score", texts, places: texts.map((_, at) => at - 0.5) };
  } else {
    const classes = [...new Set(names)];
    ticks = {
      title: "Predicted class, by rising score",
      texts: classes.map((name) => (name.length > 12 ? `${name.slice(0, 11)}…` : name)),
      places: classes.map((name) => (names.indexOf(name) + names.lastIndexOf(name)) / 2),
    };
  }
  return { ...ticks, width: 6.5 * Math.max(...ticks.texts.map((text) => text.length)) + 4 };
}

export function showScores(scores, classIndex, className) {
  if (!scores) return scoreChart.clear();
  const { bins, observed, by_class: byClass } = scores;
  const mixture = bins.map((_, at) => byClass.reduce((sum, shares) => sum + shares[at], 0));
  const ticks = binTicks(bins);
  const inBin = (_, value, __, at) => (value == null ? "" : `${percent(value)} in ${bins[at]}`);
  scoreChart.show([bins, className], {
    padding: [8, 12, 0, 0],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: { x: { time: false, range: [-0.5, bins.length - 0.5] }, y: shareScale },
    axes: [
      axis({
        grid: { show: false },
        size: 24,
        label: ticks.title,
        labelFont: FONT,
        labelSize: 20,
        splits: () => ticks.places,
        values: (plot) => {
          const every = Math.ceil((ticks.texts.length * ticks.width) / (plot.width - 70));
          return ticks.texts.map((text, at) => (at % every ? null : text));
        },
      }),
      shareAxis(),
    ],
    legend: { markers: { width: 0, fill: (_, at) => colour(["", "bar", "text", "warn-line"][at]) } },
    series: [
      { label: "Scores", class: "unlisted" },
      { label: "This window", fill: colour("bar"), width: 0, paths: uPlot.paths.bars({ size: [0.85] }), points: NO_POINTS, value: inBin },
      { label: "Fitted mixture", stroke: colour("text"), width: 1.5, points: { show: true, size: 6, fill: colour("text") }, value: share },
      { label: `of which ${className}`, stroke: colour("warn-line"), width: 1.5, dash: [5, 4], points: NO_POINTS, value: share },
    ],
  }, [[...bins.keys()], observed, mixture, byClass[classIndex]]);
}
