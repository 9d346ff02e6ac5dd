// What has become of the labels that were given by id, and how to get more.

import { byId, element, fill, line, prose } from "./dom.js";
import { count, counted } from "./words.js";

const waitingEvents = (number) => `${counted(number, "event")} ${number === 1 ? "waits" : "wait"}`;

// For an estimate that does not rest on labels. Whoever has given some is not asked to begin.
export function labelAdvice({ labels, has_ids: hasIds }, row) {
  const renew = "or renew the reference.";
  if (row.labels) return `It does not rest on this window's ${counted(row.labels, "label")}: a note says why, unless this quantifier uses none.`;
  if (labels.waiting) return `${waitingEvents(labels.waiting)} on the review page: label there, ${renew}`;
  if (labels.audited + labels.joined) return `None of the labels so far is of this window's events. Label recent ones, ${renew}`;
  if (hasIds) return `Label a sample with \`prevmon audit\`, ${renew}`;
  return 'To label a sample with `prevmon audit`, the events need an id: set fields.id, to "@place" if they have none, '
    + "and read the stored ones again with `prevmon replay`. Or renew the reference.";
}

export function show({ name, labels, label_sources: sources, multi_label: multiLabel }, view) {
  const examples = labels.unmatched_ids.map((id) => JSON.stringify(id)).join(", ");
  const items = [
    [labels.audited, "from audits"],
    [labels.joined, "joined to their events"],
    [labels.model_labelled, "of those in use are model-labelled"],
    [labels.cannot_tell, "answered with “cannot tell”"],
    [labels.immature, "held back until their events are older (complete_after)"],
    [labels.on_event, "not used: their events came with labels"],
    [labels.unmatched, "with no matching event yet", `Such as ${examples}.`],
    [labels.expired, "never matched an event", ...prose("`prevmon rejects --reason unmatched_label` lists them.")],
  ].filter(([number]) => number).map(([number, text, ...detail]) => element("li", {},
    line(element("strong", {}, count(number)), element("span", {}, text)),
    detail.length ? element("p", { class: "quiet" }, ...detail) : null));
  byId("labels-card").hidden = !(items.length || labels.waiting || sources.length);
  fill(byId("labels"), ...(items.length ? items : [element("li", { class: "quiet" }, "None has come yet.")]));
  byId("review").hidden = !labels.waiting;
  byId("review").href = `review#${new URLSearchParams({ monitor: name, ...(multiLabel && { class: view.class }) })}`;
  fill(byId("review"), `Review: ${waitingEvents(labels.waiting)} for a label`);
}
