// The card of alerts.

import { aside, badge, byId, element, fill, prose } from "./dom.js";
import { ask } from "./loading.js";
import { moment, seconds } from "./words.js";

const ALERTS_SHOWN = 50;
const RECENT_ALERTS = 100;
const MOST_ALERTS = 20000;

export const requests = (monitor, view) => ({
  firing: ask("firing", monitor, "alerts", { firing: true, limit: MOST_ALERTS }).then((got) => got.alerts),
  recent: ask("recent", monitor, "alerts", { since: view.since, limit: RECENT_ALERTS }).then((got) => got.alerts),
});

// What the reader opened or closed stays so across updates.
const chosenOpen = new Map();
byId("alerts").addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details) chosenOpen.set(details.dataset.id, !details.open);
});

export function show(monitor, view, { firing = [], recent = [] }) {
  const alerts = [...firing, ...recent.filter((alert) => alert.resolved_at)];
  const items = alerts.slice(0, ALERTS_SHOWN).map((alert, at) => {
    // A misfit's message advises labelling, which may be what ended it.
    const open = chosenOpen.get(alert.id) ?? (!alert.resolved_at || (at === 0 && alert.kind !== "misfit"));
    const ending = alert.resolution && `Resolved ${moment(seconds(alert.resolved_at))}. ${alert.resolution}`;
    return element("li", {}, element("details", { "data-id": alert.id, open: open ? "" : null },
      element("summary", { class: "line" },
        alert.resolved_at ? badge("", "Resolved") : badge("warn", "Firing"),
        element("strong", {}, alert.alert),
        element("span", {}, monitor.multi_label && alert.class ? `${alert.class} in ${alert.segment}` : alert.segment),
        aside(moment(seconds(alert.fired_at)))),
      ...[alert.message, ending].filter(Boolean).map((text) => element("p", { class: "quiet" }, ...prose(text)))));
  });
  const note = (text) => items.push(element("li", { class: "quiet" }, ...prose(text)));
  if (!alerts.length) note("No alert fires, and none has in this time range.");
  if (alerts.length > ALERTS_SHOWN) note("`prevmon alerts` lists the rest.");
  fill(byId("alerts"), ...items);
}
