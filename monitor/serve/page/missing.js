// A link to a name that does not exist, and the ways on from it.

import { address, linkTo, linkWith } from "./address.js";
import { byId, element, fill } from "./dom.js";
import { monitorOf, seriesOf } from "./series.js";

const instead = (kind, name, known) => ({ kind, name, links: known.map((each) => [each, linkWith({ [kind]: each })]) });

// Only the daemon knows the segments, so it is asked about those: see `missingSegment`.
export function missingName(status) {
  const monitor = monitorOf(status);
  if (!monitor) {
    const links = status.monitors.map(({ name }) => [name, linkTo({ monitor: name })]);
    return { kind: "monitor", name: address().get("monitor"), links };
  }
  const view = seriesOf(monitor);
  if (!monitor.classes.includes(view.class)) return instead("class", view.class, monitor.classes);
  if (!monitor.quantifiers.includes(view.quantifier)) return instead("quantifier", view.quantifier, monitor.quantifiers);
  return null;
}

export const missingSegment = (name) => instead("segment", name, ["all"]);

export function showMissing({ kind, name, links }, monitor) {
  fill(byId("missing-title"), `There is no ${kind} named “${name}”${monitor ? ` in ${monitor.name}` : ""}.`);
  fill(byId("missing-why"), kind === "segment"
    ? "No stored event belongs to it. The whole stream's page lists every segment:"
    : "It may have been renamed or removed since this link was made. These exist:");
  fill(byId("missing-links"), ...links.map(([text, href]) => element("li", {}, element("a", { href }, text))));
}
