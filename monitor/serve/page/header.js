// The links to the monitors, the badge, and the notices of what is wrong. The daemon decides that.

import { linkTo } from "./address.js";
import { badge, byId, element, fill, notice } from "./dom.js";

const TONES = { error: "bad", warning: "warn", info: "" };

// The worst problem comes first.
const condition = ([worst]) => (worst ? [TONES[worst.severity], worst.label] : ["good", "Live"]);

export const conditionBadge = (problems) => badge(...condition(problems));

// Unless `areFresh`, nothing is said of them. The page's own badge speaks for a lone monitor.
export function showMonitorLinks(monitors, chosen, areFresh) {
  fill(byId("monitors"), ...monitors.map((monitor) => element(
    "a",
    { href: linkTo({ monitor: monitor.name }), "aria-current": monitor === chosen ? "page" : null },
    monitor.name,
    areFresh && monitors.length > 1 && !monitor.live ? conditionBadge(monitor.problems) : null,
    areFresh && monitor.firing_alerts ? badge("warn", `${monitor.firing_alerts} firing`) : null,
  )));
}

export function showPulse(tone, text, problems = []) {
  byId("pulse").className = `badge ${tone}`;
  fill(byId("pulse"), text);
  fill(byId("notices"), ...problems.map(({ severity, title, detail }) => notice(TONES[severity], title, detail)));
}

export const showProblems = (problems) => showPulse(...condition(problems), problems);
