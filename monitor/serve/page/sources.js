// The card of sources.

import { aside, badge, byId, element, fill, line } from "./dom.js";
import { conditionBadge } from "./header.js";
import { ago, backlog, count, counted, momentOf } from "./words.js";

// Green says that it can be read and gives events. Being quiet is no fault in a source of labels.
function state(source, { problems, offline }) {
  const problem = problems.filter((each) => each.source === source.name);
  if (offline) return badge("", "Not known");
  if (!source.up) return source.error ? badge("bad", "Down") : badge("", "Starting");
  if (problem.length) return conditionBadge(problem);
  if (problems.some(({ kind }) => kind === "database_away")) return badge("", "Waiting");
  if (source.missing) return badge("", "No file yet");
  return source.quiet ? badge("", "Quiet") : badge("good", "Up");
}

export function show(monitor) {
  const { sources, label_sources: ofLabels } = monitor;
  const when = (time) => (monitor.offline ? `on ${momentOf(time)}` : ago(time));
  fill(byId("sources"), ...[...sources, ...ofLabels].map((source) => {
    const rejects = Object.entries(source.rejects);
    const refused = rejects.reduce((sum, [, number]) => sum + number, 0);
    const reasons = rejects.map(([reason, number]) => `${reason} ${count(number)}`).join(", ");
    const facts = [
      ofLabels.includes(source) ? counted(source.labels, "label") : counted(source.events, "event"),
      refused ? `${counted(refused, "reject")} (${reasons})` : "no rejects",
      source.backlog ? `${backlog(source.backlog, source.backlog_unit)} unread` : null,
      source.gaps ? counted(source.gaps, "gap") : null,
    ];
    return element("li", {},
      line(
        state(source, monitor),
        element("strong", {}, source.name),
        element("span", {}, facts.filter(Boolean).join(" · ")),
        source.last_arrival ? aside(`last event arrived ${when(source.last_arrival)}`) : null,
      ),
      source.error ? element("p", { class: "bad-text" }, source.error) : null);
  }));
}
