// The links to the monitors, the badge, and the notices of what is wrong. The daemon decides that.

import { linkTo } from "./address.js";
import { badge, byId, element, fill, notice } from "./dom.js";
import { hasOverview } from "./series.js";

const TONES = { error: "bad", warning: "warn", info: "" };
const PHONE = matchMedia("(max-width: 560px)");

export const OVERVIEW = Symbol("chosen in place of a monitor");

// The worst problem comes first.
const condition = ([worst]) => (worst ? [TONES[worst.severity], worst.label] : ["good", "Live"]);

export const conditionBadge = (problems) => badge(...condition(problems));

// Unless `areFresh`, nothing is said of them. The page's own badge speaks for the chosen one.
export function showMonitorLinks(monitors, chosen, areFresh) {
  const most = PHONE.matches ? 2 : 6; // beyond that, the overview leads to the others
  const linked = monitors.filter((monitor) => monitors.length <= most || monitor === chosen);
  const unlinked = areFresh ? monitors.filter((monitor) => !linked.includes(monitor)) : [];
  const troubled = unlinked.filter((monitor) => !monitor.live || monitor.firing_alerts).length;
  const overview = element("a", { href: "#", "data-id": "overview", "aria-current": chosen === OVERVIEW ? "page" : null },
    "Overview", troubled ? badge("warn", `${troubled} to look at`) : null);
  fill(byId("monitors"), hasOverview(monitors) ? overview : null, ...linked.map((monitor) => element(
    "a",
    { href: linkTo({ monitor: monitor.name }), title: monitor.name, "aria-current": monitor === chosen ? "page" : null },
    element("span", { class: "name" }, monitor.name),
    areFresh && monitor !== chosen && !monitor.live ? conditionBadge(monitor.problems) : null,
    areFresh && monitor.firing_alerts ? badge("warn", `${monitor.firing_alerts} firing`) : null,
  )));
}

export function showPulse(tone, text, problems = []) {
  byId("pulse").className = `badge ${tone}`;
  fill(byId("pulse"), text);
  fill(byId("notices"), ...problems.map(({ severity, title, detail }) => notice(TONES[severity], title, detail)));
}

export const showProblems = (problems) => showPulse(...condition(problems), problems);

// For all monitors together. The notices are the daemon's own, since the overview gives the others.
export function showOverallPulse({ monitors, problems }) {
  const notLive = monitors.filter((monitor) => !monitor.live);
  const worst = Object.keys(TONES).find((severity) => notLive.some((monitor) => monitor.problems[0].severity === severity));
  if (!worst || problems[0]?.severity === worst) showProblems(problems);
  else if (monitors.length === 1) showProblems(monitors[0].problems);
  else showPulse(TONES[worst], `${notLive.length} of ${monitors.length} not live`, problems);
}
