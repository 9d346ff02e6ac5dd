// The columns that the tables of segments and of classes share. A row is one of GET /segments, with `link` and `firing`.

import { BASES, basisBadge, fitBadge } from "./basis.js";
import { badge, element } from "./dom.js";
import { asSentence, count, interval, momentOf, percent, percents, span } from "./words.js";

export const STATES = { current: "Current", no_estimate: "No estimate now", starting: "Starting", stopped: "Stopped" };

const weakness = (row) => (row.basis ? Object.keys(BASES).indexOf(row.basis) : null);
// The mark leads to the segment, whose summary gives the note in full.
const estimate = (row) => element("span", {},
  row.note && row.prevalence != null ? element("a", { href: row.link, title: row.note, class: "noted" }, "note") : null,
  element("strong", {}, percents(row)[0]));

const FIGURES = [
  { title: "Estimate", key: (row) => row.prevalence, cell: estimate },
  { title: "Interval", wide: true, key: (row) => row.lower, cell: interval },
  { title: "Naive count", wide: true, key: (row) => row.naive, cell: (row) => percent(row.naive) },
  { title: "Events", wide: true, key: (row) => row.events, cell: (row) => (row.events == null ? "–" : count(row.events)) },
  { title: "Basis", key: weakness, cell: basisBadge, fitBadge },
  {
    title: "Fit",
    key: (row) => (row.fit_pvalue == null ? null : 1 - row.fit_pvalue + row.misfit),
    cell: (row) => (row.prevalence == null ? "–" : fitBadge(row)),
  },
  { title: "Alerts", key: (row) => row.firing, cell: (row) => (row.firing ? badge("warn", row.firing, element("span", { class: "wide" }, " firing")) : "–") },
];

// When the figures of a row that is not current are from, or why it has none.
function dating(row) {
  if (row.prevalence != null) return `Last estimate ${momentOf(row.window_end)}`;
  if (row.state === "starting") return "Its first window is not final yet";
  if (!row.last_window_end) return `Last events by ${momentOf(row.last_events_by)}. Its windows are no longer stored`;
  if (row.searched_since) return `None since ${momentOf(row.searched_since)} or earlier`;
  return row.state === "stopped" ? `Last events by ${momentOf(row.last_events_by)}, with no estimate` : row.last_window_note;
}

function stateOf(row) {
  if (row.state === "current") return null;
  const title = row.state === "no_estimate" && row.last_window_note ? asSentence(row.last_window_note) : null;
  return element("div", { class: "state quiet", title }, badge(row.state === "stopped" ? "warn" : "", STATES[row.state]), " ", dating(row));
}

// The first column links to the row's `field`.
export const columnsBy = (title, field) => [
  {
    title,
    key: (row) => row[field],
    cell: (row) => element("div", {}, element("a", { href: row.link }, row[field]), stateOf(row)),
  },
  ...FIGURES,
];

export const heading = (column, ...content) => element("th", { scope: "col", class: column.wide ? "wide" : null }, ...content);

export function tableRow(columns, row, isChosen) {
  const marks = [isChosen && "chosen", row.state !== "current" && "old"].filter(Boolean).join(" ");
  return element("tr", { class: marks || null },
    ...columns.map((column) => element("td", { class: column.wide ? "wide" : null }, column.cell(row))));
}

// Which quantifier and window a table's figures are of.
export function caption(monitor, view, rows) {
  const newest = rows.find((row) => row.state === "current");
  const end = newest?.window_end ?? monitor.final_window_end ?? monitor.first_window_end;
  const open = monitor.final_window_end ? "" : ", which is not final yet";
  const unless = rows.some((row) => row.state !== "current") ? ", unless a row says otherwise" : "";
  return `By ${view.quantifier}, in the ${span(monitor.size_seconds)} to ${momentOf(end)} UTC${open}${unless}.`;
}
