// Alerts, sources and the daemon's own health.

import { badge, byId, element, fill, line, notice, prose } from "./dom.js";
import { ago, asSentence, backlog, count, counted, moment, seconds } from "./words.js";

const ALERTS_SHOWN = 50;

const aside = (text) => element("span", { class: "quiet end" }, text);

// What the reader opened or closed stays so across updates.
const chosenOpen = new Map();
byId("alerts").addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details) chosenOpen.set(details.dataset.id, !details.open);
});

export function showAlerts(firing, recent, withClass) {
  const alerts = [...firing, ...recent.filter((alert) => alert.resolved_at)];
  const items = alerts.slice(0, ALERTS_SHOWN).map((alert, at) => {
    // A misfit's message advises labelling, which may be what ended it.
    const open = chosenOpen.get(alert.id) ?? (!alert.resolved_at || (at === 0 && alert.kind !== "misfit"));
    const ending = alert.resolution && `Resolved ${moment(seconds(alert.resolved_at))}. ${alert.resolution}`;
    return element("li", {}, element("details", { "data-id": alert.id, open: open ? "" : null },
      element("summary", { class: "line" },
        alert.resolved_at ? badge("", "Resolved") : badge("warn", "Firing"),
        element("strong", {}, alert.alert),
        element("span", {}, withClass && alert.class ? `${alert.class} in ${alert.segment}` : alert.segment),
        aside(moment(seconds(alert.fired_at)))),
      ...[alert.message, ending].filter(Boolean).map((text) => element("p", { class: "quiet" }, ...prose(text)))));
  });
  const note = (text) => items.push(element("li", { class: "quiet" }, ...prose(text)));
  if (!alerts.length) note("No alert fires, and none has in this time range.");
  if (alerts.length > ALERTS_SHOWN) note("`prevmon alerts` lists the rest.");
  fill(byId("alerts"), ...items);
}

export function showSources({ sources, label_sources: ofLabels }) {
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

export function healthNotices(status, monitor) {
  const sources = monitor ? [...monitor.sources, ...monitor.label_sources] : [];
  const down = sources.filter((source) => source.up === false && source.error);
  const progress = monitor?.evaluation_progress;
  return [
    !status.database_up && notice("bad", "The database is away.", "Ingest waits, and resumes by itself."),
    status.stalled && notice("bad", "The daemon has stalled.", asSentence(status.stalled)),
    status.failing && notice("bad", "The estimates are not being renewed.", asSentence(status.failing)),
    status.clock_doubt && notice("warn", "The clock is in doubt.", asSentence(status.clock_doubt)),
    status.reload_error && notice("warn", "The last reload was refused, so the old configuration is in force.", status.reload_error),
    ...down.map((source) => notice("bad", `Source ${source.name} is down.`, source.error)),
    progress != null && !monitor.final_window_end && notice("warn", "Catching up.", `${Math.floor(progress * 100)}% of the windows are estimated.`),
  ].filter(Boolean);
}
