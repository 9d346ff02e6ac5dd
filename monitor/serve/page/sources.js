// The card of sources.

import { aside, badge, byId, element, fill, line } from "./dom.js";
import { ago, backlog, count, counted } from "./words.js";

export function show({ sources, label_sources: ofLabels }) {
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
    const state = source.up == null ? badge("", "Starting") : source.up ? badge("good", "Up") : badge("bad", "Down");
    return element("li", {},
      line(
        state,
        element("strong", {}, source.name),
        element("span", {}, facts.filter(Boolean).join(" · ")),
        source.last_arrival ? aside(`last event arrived ${ago(source.last_arrival)}`) : null,
      ),
      source.error ? element("p", { class: "bad-text" }, source.error) : null);
  }));
}
