// The table of segments, which can be sorted, searched and narrowed to one state.

import { linkWith } from "./address.js";
import { byId, element, fill } from "./dom.js";
import { STATES, caption, columnsBy, heading, tableRow } from "./figures.js";
import { count, counted } from "./words.js";

const SHOWN_AT_FIRST = 15;
const MORE_AT_ONCE = 100; // laying out a thousand rows at once would freeze the page
const COLUMNS = columnsBy("Segment", "segment");

const table = byId("segments");
const search = byId("search");
const names = new Intl.Collator("en", { numeric: true });
const shown = { monitor: null, rows: [], chosen: null };
// What the reader has asked for. The order and the search also hold for the next monitor.
const asked = { column: COLUMNS.find(({ title }) => title === "Events"), descending: true, state: "", rows: SHOWN_AT_FIRST };

// Unknown values come last in both directions.
function compare(one, other) {
  const [a, b] = [asked.column.key(one), asked.column.key(other)];
  if (a == null || b == null) return (a == null) - (b == null);
  return (typeof a === "string" ? names.compare(a, b) : a - b) * (asked.descending ? -1 : 1);
}

function matching() {
  const words = search.value.toLowerCase().split(/\s+/);
  return shown.rows.filter((row) => words.every((word) => row.segment.toLowerCase().includes(word)));
}

function showStates(rows) {
  const present = Object.keys(STATES).filter((state) => state === asked.state || shown.rows.some((row) => row.state === state));
  const button = (value, name, number) => element("button", { value, "aria-pressed": value === asked.state }, `${name} ${count(number)}`);
  fill(byId("states"), button("", "All", rows.length),
    ...present.map((state) => button(state, STATES[state], rows.filter((row) => row.state === state).length)));
  byId("states").hidden = present.length < 2 && !asked.state;
}

function whyEmpty() {
  const wanted = search.value.trim();
  const tests = [wanted && `has “${wanted}” in its name`, asked.state && `is marked “${STATES[asked.state]}”`].filter(Boolean);
  return [
    `None of the ${counted(shown.rows.length, "segment")} of ${shown.monitor} ${tests.join(" and ")}. `,
    element("button", {}, wanted ? "Clear the search" : "Show every segment"),
  ];
}

function render() {
  const found = matching();
  const rows = found.filter((row) => !asked.state || row.state === asked.state).sort(compare);
  fill(table.tBodies[0], ...rows.slice(0, asked.rows).map((row) =>
    tableRow(COLUMNS, { ...row, link: linkWith({ segment: row.segment }) }, row.segment === shown.chosen)));
  for (const column of COLUMNS) {
    const order = asked.descending ? "descending" : "ascending";
    column.header.setAttribute("aria-sort", column === asked.column ? order : "none");
  }
  showStates(found);
  fill(byId("no-segments"), ...(rows.length ? [] : whyEmpty()));
  if (search.value || shown.rows.length > SHOWN_AT_FIRST) search.hidden = false;
  else if (document.activeElement !== search) search.hidden = true;

  const left = rows.length - asked.rows;
  byId("more").hidden = rows.length <= SHOWN_AT_FIRST;
  byId("more").value = left > 0 ? asked.rows + MORE_AT_ONCE : SHOWN_AT_FIRST;
  const more = left > MORE_AT_ONCE ? `Show ${MORE_AT_ONCE} more of ${count(rows.length)}` : `Show all ${count(rows.length)}`;
  fill(byId("more"), left > 0 ? more : "Show fewer");
}

function ask(changes) {
  Object.assign(asked, { rows: SHOWN_AT_FIRST }, changes);
  render();
}

for (const column of COLUMNS) {
  column.header = heading(column, element("button", {}, column.title));
  column.header.addEventListener("click", () =>
    ask({ column, descending: column === asked.column ? !asked.descending : column !== COLUMNS[0], rows: asked.rows }));
}
table.tHead.append(element("tr", {}, ...COLUMNS.map((column) => column.header)));
search.addEventListener("input", () => ask({}));
byId("more").addEventListener("click", () => ask({ rows: Number(byId("more").value) }));
byId("states").addEventListener("click", (event) => {
  if (event.target.matches("button")) ask({ state: event.target.value });
});
byId("no-segments").addEventListener("click", (event) => {
  if (!event.target.matches("button")) return;
  search.value = "";
  search.focus();
  ask({ state: "" });
});

export function showSegments(monitor, view, rows, firing) {
  byId("segments-card").hidden = !rows.some((row) => row.segment !== "all");
  if (byId("segments-card").hidden) return;
  if (monitor.name !== shown.monitor) Object.assign(asked, { state: "", rows: SHOWN_AT_FIRST });
  const counts = new Map();
  for (const { segment } of firing) counts.set(segment, (counts.get(segment) ?? 0) + 1);
  shown.monitor = monitor.name;
  shown.chosen = view.segment;
  shown.rows = rows.map((row) => ({ ...row, firing: counts.get(row.segment) ?? 0 }));
  const partial = rows[0].partial ? " Segments that have stopped could not be loaded." : "";
  fill(byId("segments-title"), `Share of ${view.class} by segment`);
  fill(byId("segments-note"), caption(monitor, view, rows) + partial);
  render();
}
