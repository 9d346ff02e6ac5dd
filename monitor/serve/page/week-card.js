// The chosen series against the week before. The daemon judges what has changed, and what may be chance.

import { address, choose } from "./address.js";
import { inBackground } from "./background.js";
import { badge, byId, element, fill, notice, prose } from "./dom.js";
import { asTime } from "./range.js";
import { seriesQuery } from "./series.js";
import { showWeekSegments } from "./week-segments.js";
import { age, ago, asSentence, confidenceOf, counted, date, dates, moment, momentOf, percentsApart, seconds, signedPoints, within } from "./words.js";

const DAY = 86400;
const WEEK = 7 * DAY;
const MONDAY = 4 * DAY; // the first after the epoch
const SEGMENTS = 8; // of each field
const MAX_AGE_SECONDS = 900;
const REST_MS = 30000;
const DIRECTIONS = { up: ["warn", "Up"], down: ["warn", "Down"], unclear: ["", "No clear change"] };

// The spans end where a `unit` does, so that every open page asks the same question all day.
const KINDS = {
  days: { name: "Last 7 days", unit: DAY, times: (end) => ({ since: asTime(end - WEEK), until: asTime(end) }) },
  calendar: { name: "Monday to Sunday", unit: WEEK, times: (end) => ({ period: "week", until: asTime(end) }) },
};

let showAgain;
const readComparison = inBackground("compare", REST_MS, () => showAgain());

const startOf = (kind, time) => Math.floor((time - MONDAY) / kind.unit) * kind.unit + MONDAY;

function spanWords(since, until) {
  const [start, end] = [since, until].map(seconds);
  return start % DAY || end % DAY ? `${moment(start)} – ${moment(end)}` : dates(start, end - DAY);
}

const figure = (name, value, below) =>
  element("div", {}, element("dt", {}, name), element("dd", {}, ...value), element("dd", { class: "quiet" }, below));

function figures(monitor, whole, direction) {
  const [now, before] = percentsApart(whole.prevalence, whole.against);
  const [size, lower, upper] = signedPoints(whole.difference, whole.difference_lower, whole.difference_upper);
  return [
    figure(spanWords(whole.against_since, whole.against_until), [before], counted(whole.against_events, "event")),
    figure(spanWords(whole.since, whole.until), [now], counted(whole.events, "event")),
    figure("Difference", [`${size} points `, badge(...DIRECTIONS[direction])], `${confidenceOf(monitor)} interval ${lower} to ${upper}`),
  ];
}

function doubts(kind, summary, error) {
  const isOld = age(summary.until) > kind.unit + DAY;
  return [
    error && notice("warn", "This comparison could not be renewed.", asSentence(error.message)),
    isOld && notice("warn", "This is not the past week.", `It is the last that has final windows, and ended ${ago(summary.until)}.`),
    summary.incomplete && notice("warn", "One of the weeks is incomplete.", "It is compared as far as it goes, so a weekly rhythm can pass for a change."),
  ].filter(Boolean);
}

function remarks(summary, whole, computedAt) {
  const ownLabels = whole.basis === "labels" && !whole.assumes_alike;
  return [
    ownLabels && "This rests on each week's own labels, so it need not assume that the classifier errs alike in both.",
    ...summary.remarks.slice(1), // The first gives the spans.
    whole.difference == null && `The weeks are ${spanWords(whole.since, whole.until)} and ${spanWords(whole.against_since, whole.against_until)}.`,
    `Compared by ${whole.quantifier} on ${momentOf(computedAt)} UTC.`,
  ].filter(Boolean).map((text) => element("li", {}, ...prose(text)));
}

function showWords(text, isBusy = false) {
  for (const id of ["week-figures", "week-doubts", "week-remarks"]) fill(byId(id));
  showWeekSegments(null, []);
  fill(byId("week-sentence"), element("span", { class: "pending" }, ...prose(text)));
  byId("week-card").setAttribute("aria-busy", isBusy);
}

function showComparison(monitor, kind, answer, error) {
  const [summary] = answer.monitors;
  if (!summary) return showWords(answer.sentence);
  const whole = answer.rows.find((row) => row.field == null);
  const isKnown = whole.difference != null;
  fill(byId("week-sentence"), ...prose(summary.sentence));
  fill(byId("week-figures"), ...(isKnown ? figures(monitor, whole, summary.classes[0].direction) : []));
  fill(byId("week-doubts"), ...doubts(kind, { ...summary, incomplete: summary.incomplete && isKnown }, error));
  showWeekSegments(whole, isKnown ? answer.rows.filter((row) => row.contribution != null && row.field != null) : []);
  fill(byId("week-remarks"), ...remarks(summary, whole, answer.computed_at));
  byId("week-card").setAttribute("aria-busy", false);
}

function showKind(monitor, view, kind) {
  const series = seriesQuery(monitor, view);
  const first = seconds(monitor.first_window_end) - monitor.step_seconds;
  const end = startOf(kind, seconds(monitor.final_window_end));
  const hasEarlierWeek = first < end - WEEK;
  const { answer, error } = readComparison(
    [series, kind.name],
    hasEarlierWeek && !monitor.offline ? { ...series, ...kind.times(end), limit: SEGMENTS, max_age: MAX_AGE_SECONDS } : null,
    monitor.last_evaluation,
  );
  if (!hasEarlierWeek) {
    showWords(`There is too little history: it begins on ${date(first)}, and the final windows must reach `
      + `${date(startOf(kind, first) + kind.unit + WEEK)}. \`prevmon compare\` takes shorter spans.`);
  } else if (answer) showComparison(monitor, kind, answer, error);
  else if (monitor.offline) showWords("The daemon is offline, so there is no comparison.");
  else if (error?.status === 400) showWords(`There is no comparison. ${asSentence(error.message)}`);
  else if (error) showWords(`The comparison could not be loaded. ${asSentence(error.message)} This page keeps trying.`);
  else showWords("Comparing…", true);
}

export function show(monitor, view) {
  const chosen = address().get("week") === "calendar" ? "calendar" : "days";
  showAgain = () => {
    byId("week-card").hidden = !monitor.last_window_end;
    if (!monitor.last_window_end) return;
    fill(byId("week-title"), `Against last week: ${view.class}${within(view.segment)}`);
    fill(byId("week-kinds"), ...Object.entries(KINDS).map(([value, { name }]) =>
      element("button", { value, "aria-pressed": value === chosen }, name)));
    showKind(monitor, view, KINDS[chosen]);
  };
  showAgain();
}

byId("week-kinds").addEventListener("click", ({ target }) => {
  if (target.value) choose({ week: target.value === "days" ? null : target.value });
});
