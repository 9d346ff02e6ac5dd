// An entry of GET /overview/charts as an SVG. The daemon has thinned it, keeping the extremes.

import { element } from "./dom.js";
import { date, dates, moment, percent } from "./words.js";

const [WIDTH, HEIGHT] = [300, 60];
const MARGIN = 2; // so that a line at the top or bottom keeps its whole width

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// Windows with an estimate, cut at each gap.
function runsOf(points) {
  const runs = [[]];
  for (const [end, rate, lower, upper, gapBefore] of points) {
    if (gapBefore || rate == null) runs.push([]);
    if (rate != null) runs.at(-1).push({ end, rate, lower, upper });
  }
  return runs.filter((run) => run.length);
}

function timesOf(first, last) {
  if (first === last) return moment(last);
  return date(first) === date(last) ? `${moment(first)} – ${moment(last).split(", ")[1]}` : dates(first, last);
}

export const lastEstimate = (chart) => chart && runsOf(chart.points).at(-1)?.at(-1);

export function smallChart({ points, alerts }) {
  const runs = runsOf(points);
  if (!runs.length) return null;
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const known = runs.flat();
  const highest = Math.max(...known.map(({ rate }) => rate));
  // A wide interval is cut off, rather than flatten the line.
  const top = Math.min(Math.max(...known.map(({ upper }) => upper)), 2 * highest) || 1;
  const x = (end) => (first === last ? WIDTH / 2 : (WIDTH * (end - first)) / (last - first));
  const y = (rate) => HEIGHT - MARGIN - ((HEIGHT - 2 * MARGIN) * Math.min(rate, top)) / top;
  const along = (run, key) => run.map((point) => `${x(point.end).toFixed(1)} ${y(point[key]).toFixed(1)}`).join("L");
  const svg = shape("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `From ${moment(first)} to ${moment(last)}. The highest estimate is ${percent(highest)}.`,
  });
  svg.append(
    ...alerts.map(([from, to]) => {
      const left = Math.max(x(from), 0);
      return shape("rect", { x: left, width: Math.max(x(to) - left, 1), height: HEIGHT });
    }),
    shape("path", { class: "band", d: runs.map((run) => `M${along(run, "upper")}L${along([...run].reverse(), "lower")}Z`).join("") }),
    shape("path", { class: "rate", d: runs.map((run) => `M${along(run, "rate")}h0`).join("") }), // h0 makes a dot of a lone window
  );
  const caption = element("figcaption", { class: "quiet" },
    element("span", {}, timesOf(first, last)), element("span", {}, `Peak ${percent(highest)}`));
  return element("figure", {}, svg, caption);
}
