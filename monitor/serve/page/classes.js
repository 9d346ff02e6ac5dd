// A multi-label monitor's classes side by side, so that none is out of sight.

import { byId, element, fill } from "./dom.js";
import { FIGURES } from "./segments.js";

const table = byId("by-class");
const wide = (column) => (column.wide ? "wide" : null);

table.tHead.append(element("tr", {},
  ...[{ title: "Class" }, ...FIGURES].map((column) => element("th", { scope: "col", class: wide(column) }, column.title))));

// `rows` and `firing` are those of the chosen segment.
export function showClasses(rows, view, firing, linkTo) {
  byId("by-class-card").hidden = !rows.length;
  fill(byId("by-class-title"), view.segment === "all" ? "Classes" : `Classes in ${view.segment}`);
  fill(table.tBodies[0], ...rows.map((row) => {
    const shown = { ...row, link: linkTo(row.class), firing: firing.filter((alert) => alert.class === row.class).length };
    return element("tr", { class: row.class === view.class ? "chosen" : null },
      element("td", {}, element("a", { href: shown.link }, row.class)),
      ...FIGURES.map((column) => element("td", { class: wide(column) }, column.cell(shown))));
  }));
}
