// A monitor's classes side by side, so that none is out of sight.

import { linkWith } from "./address.js";
import { byId, element, fill } from "./dom.js";
import { caption, columnsBy, heading, tableRow } from "./figures.js";
import { within } from "./words.js";

const COLUMNS = columnsBy("Class", "class");
const table = byId("by-class");

table.tHead.append(element("tr", {}, ...COLUMNS.map((column) => heading(column, column.title))));

// `rows` and `firing` are those of the chosen segment.
export function showClasses(monitor, view, rows, firing) {
  byId("by-class-card").hidden = !rows.length;
  if (!rows.length) return;
  fill(byId("by-class-title"), `Classes${within(view.segment)}`);
  fill(byId("by-class-note"), caption(monitor, view, rows));
  fill(table.tBodies[0], ...rows.map((row) => {
    const more = { link: linkWith({ class: row.class }), firing: firing.filter((alert) => alert.class === row.class).length };
    return tableRow(COLUMNS, { ...row, ...more }, row.class === view.class);
  }));
}
