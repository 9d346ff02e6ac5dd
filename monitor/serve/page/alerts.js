// The card of alerts: the chosen segment's first, and then the others with links to theirs.

import { linkWith } from "./address.js";
import { aside, badge, byId, element, fill, prose } from "./dom.js";
import { ask } from "./loading.js";
import { inSegment, isBinary, ofClass, ofSeries } from "./series.js";
import { count, momentOf } from "./words.js";

const SHOWN_AT_FIRST = 50; // in each group
const RECENT_ALERTS = 100;
const MOST_ALERTS = 20000;

const chosenOpen = new Map(); // What the reader opened or closed stays so across updates.
const shownOf = new Map(); // How many of each group the reader has asked for.
let showAgain;

export function requests(monitor, { segment, since }) {
  const alerts = (slot, parameters) => ask(slot, monitor, "alerts", parameters).then((got) => got.alerts);
  const recent = { since, limit: RECENT_ALERTS };
  return {
    firing: alerts("firing", { firing: true, limit: MOST_ALERTS }),
    recent: alerts("recent", recent),
    recentHere: alerts("recent here", { ...recent, segment }), // or many elsewhere would crowd them out
  };
}

// A message is written once, so its "latest window" is that of the day that it fired.
export const datedMessage = (alert) => `Fired on ${momentOf(alert.fired_at)} UTC. At that time: ${alert.message}`;

function place(monitor, view, alert) {
  const isOfAnother = !ofClass(monitor, view)(alert) && monitor.classes.includes(alert.class);
  const text = alert.class && !isBinary(monitor) ? `${alert.class} in ${alert.segment}` : alert.segment;
  if (inSegment(view)(alert) && !isOfAnother) return element("span", {}, text);
  return element("a", { href: linkWith({ segment: alert.segment, ...(isOfAnother && { class: alert.class }) }) }, text);
}

function item(monitor, view, alert, isFirst) {
  // A misfit's message advises labelling, which may be what ended it.
  const isTelling = alert.resolved_at ? isFirst && alert.kind !== "misfit" : isFirst || ofSeries(monitor, view)(alert);
  const ending = alert.resolved_at && `Resolved on ${momentOf(alert.resolved_at)} UTC. ${alert.resolution ?? ""}`;
  return element("li", {}, element("details", { "data-id": alert.id, open: (chosenOpen.get(alert.id) ?? isTelling) ? "" : null },
    element("summary", { class: "line" },
      alert.resolved_at ? badge("", "Resolved") : badge("warn", "Firing"),
      element("strong", {}, alert.alert),
      place(monitor, view, alert),
      aside(momentOf(alert.fired_at))),
    ...[datedMessage(alert), ending].filter(Boolean).map((text) => element("p", { class: "quiet" }, ...prose(text)))));
}

const note = (text) => element("li", { class: "quiet" }, ...prose(text));
const heading = (text) => element("li", { class: "group" }, text);
const resolved = (alerts) => alerts.filter((alert) => alert.resolved_at);

function items(monitor, view, { firing, recent, recentHere }) {
  if (!firing || !recent || !recentHere) return [note("The alerts could not be loaded.")];
  const group = (name, alerts, isFirst) => {
    const limit = shownOf.get(name) ?? SHOWN_AT_FIRST;
    const more = alerts.length - limit;
    return [
      ...alerts.slice(0, limit).map((alert, at) => item(monitor, view, alert, isFirst && at === 0)),
      more > 0 ? element("li", {}, element("button", { value: name }, `Show more: ${count(more)} left`)) : null,
    ];
  };
  const isChosen = ofClass(monitor, view);
  const here = firing.filter(inSegment(view)).sort((one, other) => isChosen(other) - isChosen(one));
  const elsewhere = (alerts) => alerts.filter((alert) => !inSegment(view)(alert));
  const rest = recent.length < RECENT_ALERTS ? null : note("`prevmon alerts` lists the older ones too.");
  if (view.segment === "all") {
    const ended = new Map(resolved([...recentHere, ...recent]).map((alert) => [alert.id, alert]));
    const alerts = [...here, ...elsewhere(firing), ...ended.values()];
    return alerts.length ? [...group("all", alerts, true), rest] : [note("No alert fires, and none has in this time range.")];
  }
  const own = [...here, ...resolved(recentHere)];
  const others = elsewhere([...firing, ...resolved(recent)]);
  return [
    heading(`In ${view.segment}`),
    ...(own.length ? group("own", own, true) : [note("No alert fires here, and none has in this time range.")]),
    others.length ? heading(`Elsewhere: ${count(firing.length - here.length)} firing`) : null,
    ...group("others", others, false),
    rest,
  ];
}

export function show(monitor, view, data) {
  showAgain = () => fill(byId("alerts"), ...items(monitor, view, data));
  showAgain();
}

byId("alerts").addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (target.closest("a")) {
    byId("alerts").scrollTo({ top: 0 });
  } else if (details) {
    chosenOpen.set(details.dataset.id, !details.open);
  } else if (target.matches("button")) {
    shownOf.set(target.value, 4 * (shownOf.get(target.value) ?? SHOWN_AT_FIRST));
    showAgain();
  }
});
