// The segments behind a week's change. Some segment always contributes most, so only findings are listed unasked.

import { linkWith } from "./address.js";
import { badge, byId, element, fill } from "./dom.js";
import { alignedPoints, percent, percentsApart } from "./words.js";

const FINDINGS = { rate: "Its rate moved", mix: "Its traffic moved", both: "Rate and traffic moved" };
const PARTS = ["from_rate", "from_mix", "contribution"];
const TITLES = ["Segment", "Its rate", "Its share of traffic", "From rate", "From mix", "Contribution"];

let showsOthers = false;
let showAgain;

byId("week-segments").tHead.append(element("tr", {}, ...TITLES.map((title) => element("th", { scope: "col" }, title))));

const move = (before, now) =>
  (before == null || now == null ? [percent(before), percent(now)] : percentsApart(before, now)).join(" → ");

function nameOf(row) {
  if (row.segment === `${row.field}:rest`) return element("span", {}, `In no segment of ${row.field}`);
  return element("a", { href: linkWith({ segment: row.segment }) }, row.segment);
}

const tableRow = (isFinding, name, ...cells) => element("tr", { class: isFinding ? null : "old" },
  element("td", {}, ...name), ...cells.map((cell, at) => element("td", { "data-title": TITLES[at + 1] }, cell)));

// With what the unlisted ones contribute, so that the column adds up to the difference.
function fieldRows(whole, field, listed, inPoints) {
  const rest = whole.difference - listed.reduce((sum, row) => sum + row.contribution, 0);
  const rows = listed.map((row) => tableRow(
    row.finding,
    [nameOf(row), " ", row.finding ? badge("warn", FINDINGS[row.finding]) : badge("", "Does not stand out")],
    move(row.against, row.prevalence),
    move(row.against_share, row.share),
    ...PARTS.map((part) => inPoints(row[part])),
  ));
  const hasRest = rows.length && Math.abs(rest) > 1e-9;
  return hasRest ? [...rows, tableRow(false, [`The rest of ${field}`], "", "", "", "", inPoints(rest))] : rows;
}

// `rows` are those of GET /compare that have a contribution.
export function showWeekSegments(whole, rows) {
  showAgain = () => {
    const findings = rows.filter((row) => row.finding);
    const listed = showsOthers ? [...findings, ...rows.filter((row) => !row.finding)] : findings;
    const inPoints = alignedPoints(rows.flatMap((row) => PARTS.map((part) => row[part])));
    const fields = [...new Set(listed.map((row) => row.field))];
    byId("week-behind").hidden = !rows.length;
    byId("week-segments").hidden = !listed.length;
    fill(byId("week-segments").tBodies[0], ...fields.flatMap((field) =>
      fieldRows(whole, field, listed.filter((row) => row.field === field), inPoints)));
    fill(byId("week-key"), [
      !findings.length && "No segment stands out by more than chance would give.",
      listed.length && "Contributions are in points: from a change in the segment's own rate, and from one in its share of the traffic (the mix).",
      listed.length > findings.length && "The order of those that do not stand out may be chance.",
    ].filter(Boolean).join(" "));
    byId("week-others").hidden = findings.length === rows.length;
    byId("week-others").setAttribute("aria-expanded", showsOthers);
    fill(byId("week-others"), `${showsOthers ? "Hide" : "Show"} segments that do not stand out`);
  };
  showAgain();
}

byId("week-others").addEventListener("click", () => {
  showsOthers = !showsOthers;
  showAgain();
});
