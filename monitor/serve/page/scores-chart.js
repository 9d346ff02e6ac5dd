// The chart of a window's scores against the fitted mixture.

import { Chart, FONT, NO_POINTS, axis, colour, share, shareAxis, upTo } from "./charts.js";
import { percent } from "./words.js";

const scoreChart = new Chart("scores", 270);

const shortened = (name, most) => (name.length > most ? `${name.slice(0, most - 1)}…` : name);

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
      texts: classes.map((name) => shortened(name, 12)),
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
    padding: [8, Math.max(12, ticks.width / 2), 0, 0],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: { x: { time: false, range: [-0.5, bins.length - 0.5] }, y: { range: (_, __, high) => upTo(high) } },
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
      { label: `of which ${shortened(className, 20)}`, stroke: colour("warn-line"), width: 1.5, dash: [5, 4], points: NO_POINTS, value: share },
    ],
  }, [[...bins.keys()], observed, mixture, byClass[classIndex]]);
}
