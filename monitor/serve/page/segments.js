// The sortable table of segments.

import { BASES, basisBadge } from "./basis.js";
import { badge, byId, element, fill } from "./dom.js";
import { fitBadge } from "./summary.js";
import { count, interval, percent } from "./words.js";

const SHOWN_AT_FIRST = 15;
const breakable = (name) => name.split(/(?<=[=,])/).flatMap((piece) => [piece, element("wbr")]);
const weakness = (row) => (row.basis ? Object.keys(BASES).indexOf(row.basis) : null);
// The mark leads to the segment, whose summary gives the note in full.
const estimate = (row) => element("span", {},
  row.note ? element("a", { href: row.link, title: row.note, class: "noted" }, "note") : null,
  element("strong", {}, percent(row.prevalence)));
export const FIGURES = [
  { title: "Estimate", key: (row) => row.prevalence, cell: estimate },
  { title: "Interval", wide: true, key: (row) => row.lower, cell: interval },
  { title: "Naive count", wide: true, key: (row) => row.naive, cell: (row) => percent(row.naive) },
  { title: "Events", wide: true, key: (row) => row.events, cell: (row) => count(row.events) },
  { title: "Basis", key: weakness, cell: basisBadge },
  { title: "Fit", key: (row) => (row.fit_pvalue == null ? null : 1 - row.fit_pvalue + row.misfit), cell: fitBadge },
  { title: "Alerts", key: (row) => row.firing, cell: (row) => (row.firing ? badge("warn", row.firing, element("span", { class: "wide" }, " firing")) : "–") },
];
const COLUMNS = [
  { title: "Segment", key: (row) => row.segment, cell: (row) => element("a", { href: row.link }, ...breakable(row.segment)) },
  ...FIGURES,
];

const table = byId("segments");
const names = new Intl.Collator("en", { numeric: true });
const state = { rows: [], chosen: null, column: COLUMNS[4], descending: true, showAll: false };

// Unknown values come last in both directions.
function compare(one, other) {
  const [a, b] = [state.column.key(one), state.column.key(other)];
  if (a == null || b == null) return (a == null) - (b == null);
  return (typeof a === "string" ? names.compare(a, b) : a - b) * (state.descending ? -1 : 1);
}

function render() {
  const wanted = byId("search").value.toLowerCase();
  const rows = state.rows.filter((row) => row.segment.toLowerCase().includes(wanted)).sort(compare);
  const shown = state.showAll ? rows : rows.slice(0, SHOWN_AT_FIRST);
  fill(table.tBodies[0], ...shown.map((row) =>
    element("tr", { class: row.segment === state.chosen ? "chosen" : null },
      ...COLUMNS.map((column) => element("td", { class: column.wide ? "wide" : null }, column.cell(row))))));
  for (const column of COLUMNS) {
    const order = state.descending ? "descending" : "ascending";
    column.header.setAttribute("aria-sort", column === state.column ? order : "none");
  }
  byId("search").hidden = state.rows.length <= SHOWN_AT_FIRST && !wanted;
  byId("more").hidden = rows.length <= SHOWN_AT_FIRST;
  fill(byId("more"), state.showAll ? "Show fewer" : `Show all ${count(rows.length)}`);
}

for (const column of COLUMNS) {
  column.header = element("th", { scope: "col", class: column.wide ? "wide" : null }, element("button", {}, column.title));
  column.header.addEventListener("click", () => {
    state.descending = column === state.column ? !state.descending : column !== COLUMNS[0];
    state.column = column;
    render();
  });
}
table.tHead.append(element("tr", {}, ...COLUMNS.map((column) => column.header)));
table.tBodies[0].addEventListener("click", (event) => {
  if (event.target.closest("a")) scrollTo({ top: 0, behavior: "smooth" });
});
byId("search").addEventListener("input", render);
byId("more").addEventListener("click", () => {
  state.showAll = !state.showAll;
  render();
});

export function showSegments(rows, chosen, firing, linkTo) {
  const counts = new Map();
  for (const { segment } of firing) counts.set(segment, (counts.get(segment) ?? 0) + 1);
  state.rows = rows.map((row) => ({ ...row, firing: counts.get(row.segment) ?? 0, link: linkTo(row.segment) }));
  state.chosen = chosen;
  byId("segments-card").hidden = !rows.some((row) => row.segment !== "all");
  render();
}
