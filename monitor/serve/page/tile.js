// One monitor or label in the overview.

import { linkTo } from "./address.js";
import { basisBadge, isDoubtful } from "./basis.js";
import { badge, element } from "./dom.js";
import { lastEstimate, smallChart } from "./small-chart.js";
import { ago, count, interval, moment, momentOf, percent, percents, span } from "./words.js";

const drawings = new WeakMap(); // by chart, since most polls bring no new one

function drawing({ chart, row }, instead) {
  if (chart && !drawings.has(chart)) drawings.set(chart, smallChart(chart));
  const drawn = chart && drawings.get(chart);
  if (drawn) return drawn.cloneNode(true);
  const empty = row?.prevalence == null ? "No estimates to draw" : "No chart yet"; // it can lag its figure
  return element("p", { class: "no-chart quiet" }, chart ? empty : instead);
}

// The figure, and the line under it that dates it.
function figureOf({ monitor, row, chart }, isOld, offline) {
  if (row?.prevalence == null) {
    const last = lastEstimate(chart);
    const why = monitor.last_window_end ? "No window is final yet" : "No window yet";
    const when = row ? `In the ${span(monitor.size_seconds)} to ${momentOf(row.window_end)}` : why;
    return [[element("span", { class: "none" }, "No estimate")], last ? `The last was ${percent(last.rate)}, on ${moment(last.end)}` : when];
  }
  const end = momentOf(row.window_end);
  const range = element("span", { class: "quiet" }, interval(row));
  const old = `As of ${end}${offline ? "" : `, ${ago(row.window_end)}`}`;
  return [[element("strong", {}, percents(row)[0]), range, basisBadge(row)], isOld ? old : `In the ${span(monitor.size_seconds)} to ${end}`];
}

const inWords = (reasons) => reasons.map((each) => each.text).join(" ");

function condition({ reasons: [first] }, offline) {
  if (offline) return badge("", "Offline");
  return first ? badge(first.tone, first.label) : badge("good", "Live");
}

// `entry` is one of GET /overview with its `monitor`'s status, `reasons` and `chart`. `noChart` says why that is missing.
export function tile(entry, noChart, offline) {
  const { monitor, row, reasons } = entry;
  const isOld = offline || monitor.problems.some((problem) => problem.outdates);
  const isOneOfMany = !monitor.multi_label && monitor.classes.length > 2;
  const subject = `${entry.class}${isOneOfMany ? ` (1 of ${count(monitor.classes.length)} classes)` : ""}`;
  const [name, detail] = monitor.multi_label ? [entry.class, monitor.name] : [monitor.name, subject];
  const [figure, dating] = figureOf(entry, isOld, offline);
  const marks = ["card tile", isOld && "old", isDoubtful(row) && "doubtful"];
  return element("li", { class: marks.filter(Boolean).join(" "), "data-tone": offline ? null : reasons[0]?.tone },
    element("div", { class: "tile-head" },
      element("a", { href: linkTo({ monitor: monitor.name, class: entry.class }), "data-id": entry.id, title: `${monitor.name}: ${subject}. ${inWords(reasons)}`.trim() },
        element("strong", {}, name), " ",
        element("span", { class: "quiet" }, detail === name ? null : detail)),
      condition(entry, offline)),
    element("p", { class: "figure" }, ...figure),
    element("p", { class: "dating quiet" }, dating),
    drawing(entry, noChart),
    reasons.length ? element("p", { class: "why" }, inWords(reasons)) : null);
}
