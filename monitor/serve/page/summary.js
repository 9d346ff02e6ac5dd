// The current rate in plain words, and how far to trust it.

import { datedMessage } from "./alerts.js";
import { fitBadge, isDoubtful } from "./basis.js";
import { badge, byId, element, fill, notice, prose } from "./dom.js";
import { conditionBadge } from "./header.js";
import { ofSeries } from "./series.js";
import { ago, amount, asSentence, confidenceOf, count, counted, momentOf, percent, percents, span, within } from "./words.js";

const FIRING_SHOWN = 2;

const isWeighted = (row) => row.volume != null && row.volume !== row.events;

// Why there is no window to speak of, as a title and a sentence.
function withoutWindow(monitor, view, segments) {
  const row = segments?.find(({ segment }) => segment === view.segment);
  const where = within(view.segment);
  if (!monitor.last_window_end) {
    const counts = monitor.sources.some((source) => source.events > 0);
    const refused = monitor.sources.some((source) => Object.keys(source.rejects).length);
    if (counts) return ["Estimating", "Events have arrived. The first estimate follows the next evaluation."];
    if (refused) return ["No events yet", "Every record so far was refused. `prevmon rejects` shows why."];
    return ["No events yet", "This page fills in by itself once a source gives its first events."];
  }
  if (!segments) return ["Not available", "The estimate could not be loaded. This page keeps trying."];
  if (!row && segments[0]?.partial) {
    return ["Not available", `The newest window has no events${where}, and earlier ones need the database.`];
  }
  if (row?.state === "starting") return ["No estimate yet", `The events${where} are in windows that are not final yet.`];
  if (row?.state === "stopped" && view.segment !== "all") return ["No estimate", `None is stored for ${view.segment}.`];
  return ["No estimate", `There is nothing from ${view.quantifier} for the newest window${where} yet.`];
}

function headline(monitor, view, row) {
  const where = within(view.segment);
  const end = `${momentOf(row.window_end)} UTC`;
  const events = `${counted(row.events, "event")}${where} in the ${span(monitor.size_seconds)} to ${end}`;
  const open = row.final ? "" : " This window is not final: more events may arrive.";
  if (row.prevalence == null) {
    return [["No estimate"], `${events}. ${row.note ? asSentence(row.note) : ""}${open}`];
  }
  const [rate, lower, upper] = percents(row);
  const range = row.lower == null ? "" : ` The ${confidenceOf(monitor)} interval runs from ${lower} to ${upper}.`;
  return [
    [element("strong", {}, rate), " ", element("span", {}, view.class)],
    `An estimated ${rate} of the ${events} were ${view.class}${isWeighted(row) ? ", by weight" : ""}.`
    + `${range}${open}`,
  ];
}

// The line above a figure that may not be of the present. The notices say why in full.
function caveat({ problems, offline }, row) {
  const outdating = problems.filter((problem) => problem.outdates);
  const isEarlier = row.state !== "current" && row.prevalence != null;
  if (!outdating.length && !isEarlier) return [];
  const age = offline ? `${momentOf(row.window_end)} UTC` : ago(row.window_end);
  const newer = row.state === "no_estimate" && isEarlier
    ? ` The newest window has none. ${row.last_window_note ? asSentence(row.last_window_note) : ""}` : "";
  return [
    outdating.length ? conditionBadge(outdating) : badge("warn", "Earlier estimate"),
    ` Last known figure, from ${age}.${newer}`,
  ];
}

// What the scores' fit means depends on what the estimate rests on.
function fitNotice(row) {
  const misfit = `About ${percent(row.misfit)} of the scores are unlike any mixture of the reference's classes.`;
  if (row.basis === "hedged") {
    // Its note has the misfit that the hedge goes by. The window's own would be a second figure for the same thing.
    const cause = row.fit_failed ? "The fit check fails" : "Recent windows, taken together, do not fit the reference";
    return notice("warn", `${cause}, so go by the interval more than the number.`, row.note ? asSentence(row.note) : "");
  }
  if (!row.fit_failed) return null;
  if (row.basis === "labels") return notice("", "The fit check fails, and the labels correct for that.", misfit);
  return notice("bad", "The fit check fails, so an estimate without labels may be far off.", misfit);
}

// Where the notice of the fit gives today's facts, a misfit's older message is left to the card of alerts.
function alertNotice(alert, row) {
  const isSaid = alert.kind === "misfit" && row && (row.basis === "labels" || fitNotice(row));
  const text = isSaid ? `Fired on ${momentOf(alert.fired_at)} UTC.` : datedMessage(alert);
  return notice("warn", `Alert firing: ${alert.alert}.`, text);
}

function warnings(monitor, row, firing, rules) {
  const shown = [row && fitNotice(row)];
  if (row?.note && row.prevalence != null && row.basis !== "hedged") shown.push(notice("", "Note.", asSentence(row.note)));
  if (monitor.no_fit_check) {
    const risk = row?.basis === "labels"
      ? "Only the labels can show a change in the classifier's behaviour."
      : "A change in the classifier's behaviour would look like a change in the rate.";
    shown.push(notice("", "No fit check is possible.", `${asSentence(monitor.no_fit_check)} ${risk}`));
  }
  // Without an estimate or a fit check, the summary says so already.
  for (const rule of row?.prevalence == null ? [] : rules) {
    if (rule.state === "blind" && !(rule.kind === "misfit" && monitor.no_fit_check)) {
      shown.push(notice("warn", `The rule ${rule.alert} is blind.`, rule.blind));
    }
  }
  shown.push(...firing.slice(0, FIRING_SHOWN).map((alert) => alertNotice(alert, row)));
  const more = firing.length - FIRING_SHOWN;
  if (more > 0) shown.push(notice("warn", `${counted(more, "more alert")} firing here.`, "See the list below."));
  return shown;
}

// `row` is the chosen segment's last estimate, or else its last window.
export const requests = (monitor, view, earlier) => ({
  row: earlier.segments.then((rows) => rows.find((row) => row.segment === view.segment && row.window_end)),
});

// Words in place of every figure.
export function showInstead(title, sentence) {
  for (const id of ["caveat", "facts", "warnings"]) fill(byId(id));
  fill(byId("rate"), title);
  fill(byId("sentence"), ...prose(sentence));
}

function showFigures(monitor, view, row) {
  const [rate, sentence] = headline(monitor, view, row);
  const doubt = caveat(monitor, row);
  fill(byId("caveat"), ...doubt);
  fill(byId("rate"), ...rate);
  byId("rate").classList.toggle("doubtful", isDoubtful(row));
  byId("rate").classList.toggle("old", doubt.length > 0);
  fill(byId("sentence"), ...prose(sentence));
  const facts = [
    ["Naive count", percent(row.naive), "The share that the classifier put in this class, uncorrected"],
    ["Events", count(row.events)],
    ...(isWeighted(row) ? [["Volume", amount(row.volume), "The sum of the events' weights"]] : []),
    ...(row.labels ? [["Labels", count(row.labels)]] : []),
    ["Fit check", fitBadge(row), row.fit_pvalue == null ? null : `p = ${row.fit_pvalue.toPrecision(2)}`],
  ];
  fill(byId("facts"), ...facts.map(([name, value, title]) =>
    element("div", { title }, element("dt", {}, name), element("dd", {}, value))));
}

export function show(monitor, view, { row, segments, firing = [], rules = [] }) {
  if (row) showFigures(monitor, view, row);
  else showInstead(...withoutWindow(monitor, view, segments));
  fill(byId("warnings"), ...warnings(monitor, row, firing.filter(ofSeries(monitor, view)), rules));
}
