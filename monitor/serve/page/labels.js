// What has become of the labels that were given by id.

import { byId, element, fill, line, prose } from "./dom.js";
import { count, counted } from "./words.js";

const waitingEvents = (number) => `${counted(number, "event")} ${number === 1 ? "waits" : "wait"}`;

export const reviewLink = ({ name, multi_label: multiLabel }, view) =>
  `review#${new URLSearchParams({ monitor: name, ...(multiLabel && { class: view.class }) })}`;

export function show(monitor, view) {
  const { labels, label_sources: sources } = monitor;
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
  byId("review").href = reviewLink(monitor, view);
  fill(byId("review"), `Review: ${waitingEvents(labels.waiting)} for a label`);
}
