// The links to the monitors, the badge, and the notices about the daemon's health.

import { linkTo } from "./address.js";
import { badge, byId, element, fill, notice } from "./dom.js";
import { asSentence } from "./words.js";

export function showMonitorLinks(monitors, chosen) {
  fill(byId("monitors"), ...monitors.map((monitor) => element(
    "a",
    { href: linkTo({ monitor: monitor.name }), "aria-current": monitor === chosen ? "page" : null },
    monitor.name,
    monitor.firing_alerts ? badge("warn", `${monitor.firing_alerts} firing`) : null,
  )));
}

export function showPulse(tone, text, ...notices) {
  byId("pulse").className = `badge ${tone}`;
  fill(byId("pulse"), text);
  fill(byId("notices"), ...notices);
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
