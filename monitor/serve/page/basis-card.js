// Under the headline: what its number rests on, and the one step that would improve it. The daemon chooses that.

import { linkWith } from "./address.js";
import { inBackground } from "./background.js";
import { basisBadge, basisOf } from "./basis.js";
import { byId, element, fill, prose } from "./dom.js";
import { reviewLink } from "./labels.js";
import { seriesQuery } from "./series.js";

let showAgain;
const readStep = inBackground("next-step", 0, () => showAgain());

function wayThere(monitor, view, step) {
  if (step.action === "review") return element("a", { href: reviewLink(monitor, view) }, "Open the review page");
  return step.quantifier && element("a", { href: linkWith({ quantifier: step.quantifier }) }, `Show ${step.quantifier}`);
}

function stepWords(monitor, view, row) {
  const series = seriesQuery(monitor, view);
  const { answer: step, error } = readStep(
    [series, basisOf(row)?.name],
    monitor.offline ? null : { ...series, window_end: row.window_end },
    [row, monitor.labels, monitor.has_ids, monitor.quantifiers],
  );
  if (!step) return [element("span", { class: "quiet" }, error || monitor.offline ? "The advice could not be loaded." : "Loading…")];
  return [element("strong", {}, step.title), " ", ...prose(step.detail), " ", wayThere(monitor, view, step)];
}

export function show(monitor, view, { row }) {
  showAgain = () => {
    byId("basis").hidden = !row;
    if (!row) return;
    const basis = basisOf(row);
    byId("rests-on").parentElement.hidden = !basis;
    if (basis) fill(byId("rests-on"), basisBadge(row), " ", basis.sentence);
    fill(byId("next-step-title"), basis ? "What would improve it" : "What would give an estimate");
    fill(byId("next-step"), ...stepWords(monitor, view, row));
  };
  showAgain();
}
