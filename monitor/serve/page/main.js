// Polls the API and shows the monitor, segment, class and range that the address names.

import { Refusal, get, hasToken, setToken } from "./api.js";
import { showHistory, showScores } from "./charts.js";
import { showClasses } from "./classes.js";
import { badge, byId, element, fill, notice } from "./dom.js";
import { showLabels } from "./labels.js";
import { healthNotices, showAlerts, showSources } from "./lists.js";
import { showRules } from "./rules.js";
import { showSegments } from "./segments.js";
import { showSummary } from "./summary.js";
import { seconds, span } from "./words.js";

const POLL_MS = 5000;
const RECENT_ALERTS = 100;
const MOST_ALERTS = 20000;
const MOST_POINTS = 2500;
const RANGES = { "1h": 3600, "6h": 21600, "1d": 86400, "7d": 604800, "30d": 2592000, "1y": 31536000, All: Infinity };
const SELECTS = ["segment", "class", "quantifier"];

const answers = new Map();
let latestUpdate = 0;
let timer;

const address = () => new URLSearchParams(location.hash.slice(1));
const linkWith = (changes) => `#${new URLSearchParams({ ...Object.fromEntries(address()), ...changes })}`;
const among = (choices, wanted, otherwise) => (choices.includes(wanted) ? wanted : otherwise);
const isBinary = (monitor) => monitor.classes.length === 2 && !monitor.multi_label;

// Asks again only when the question, or what the answer depends on, has changed.
async function ask(name, path, parameters, dependsOn) {
  const key = JSON.stringify([parameters, dependsOn]);
  if (answers.get(name)?.key === key) return answers.get(name).answer;
  const answer = await get(path, parameters).catch((error) => {
    if (error.status === 404) return null;
    throw error;
  });
  answers.set(name, { key, answer });
  return answer;
}

function viewOf(monitor) {
  const wanted = address();
  const length = seconds(monitor.last_window_end) - seconds(monitor.first_window_end);
  const ranges = Object.keys(RANGES).filter(
    (name) => name === "All" || (RANGES[name] >= 6 * monitor.step_seconds && RANGES[name] < length));
  const roomy = ranges.find((name) => RANGES[name] >= Math.max(48 * monitor.size_seconds, 1000 * monitor.step_seconds));
  const range = among(ranges, wanted.get("range"), roomy ?? "All");
  const shown = Math.min(length, RANGES[range]);
  return {
    segment: wanted.get("segment") ?? "all",
    class: among(monitor.classes, wanted.get("class"), monitor.classes[isBinary(monitor) ? 1 : 0]),
    quantifier: among(monitor.quantifiers, wanted.get("quantifier"), monitor.quantifiers[0]),
    ranges,
    range,
    since: shown >= 0 ? new Date((seconds(monitor.last_window_end) - shown) * 1000).toISOString() : null,
    spacing: monitor.step_seconds * Math.max(1, Math.ceil(shown / monitor.step_seconds / MOST_POINTS) || 1),
  };
}

// Whatever cannot be had is left out, and the first reason is returned with the rest.
async function load(monitor, view) {
  const data = { current: [], classes: [], history: [], recent: [], marked: [], firing: [], rules: [], scores: null, error: null };
  const attempt = (promise, keep) => promise.then(keep, (error) => { data.error ??= error; });
  const name = { monitor: monitor.name };
  const series = { ...name, quantifier: view.quantifier, class: view.class };
  const evaluation = [monitor.last_evaluation, monitor.last_window_end, monitor.firing_alerts];
  const requests = [
    attempt(ask("firing", "alerts", { ...name, firing: true, limit: MOST_ALERTS }, evaluation), (got) => { data.firing = got.alerts; }),
    attempt(ask("recent", "alerts", { ...name, since: view.since, limit: RECENT_ALERTS }, evaluation), (got) => { data.recent = got.alerts; }),
    attempt(ask("rules", "rules", { ...name, segment: view.segment }, evaluation), (got) => { data.rules = got.rules; }),
  ];
  if (monitor.last_window_end) {
    // Until a window is final, the one that is nearest to it stands in.
    const first = { since: monitor.first_window_end, until: monitor.first_window_end };
    const newest = (key, which) => (monitor.final_window_end
      ? ask(key, "current", which, evaluation)
      : ask(key, "history", { ...which, ...first }, evaluation));
    const charted = { ...series, segment: view.segment, since: view.since, every: `${view.spacing}s` };
    const marked = { ...name, segment: view.segment, since: view.since };
    requests.push(
      attempt(newest("current", series), (got) => { data.current = got.rows; }),
      attempt(ask("marked", "alerts", marked, evaluation), (got) => { data.marked = got.alerts; }),
      attempt(ask("history", "history", charted, evaluation), (got) => { data.history = got.rows; }),
    );
    if (monitor.multi_label) {
      const everyClass = { ...name, quantifier: view.quantifier, segment: view.segment };
      requests.push(attempt(newest("classes", everyClass), (got) => { data.classes = got.rows; }));
    }
  }
  await Promise.all(requests);
  data.row = data.current.find((row) => row.segment === view.segment);
  if (data.row) {
    const window = { ...name, class: view.class, segment: view.segment, window_end: data.row.window_end };
    await attempt(ask("scores", "scores", window, data.row), (got) => { data.scores = got; });
  }
  return data;
}

function showControls(monitor, view, current) {
  const segments = [...new Set(["all", ...current.map((row) => row.segment), view.segment])];
  const choices = { segment: segments, class: monitor.classes, quantifier: monitor.quantifiers };
  for (const name of SELECTS) {
    fill(byId(name), ...choices[name].map((value) => element("option", { value }, value)));
    byId(name).value = view[name];
    byId(name).parentElement.hidden = choices[name].length < 2;
  }
  fill(byId("ranges"), ...view.ranges.map((name) =>
    element("button", { value: name, "aria-pressed": name === view.range }, name)));
  byId("ranges").hidden = view.ranges.length < 2;
}

function scoresNote(monitor, { row, scores }) {
  if (monitor.no_fit_check) return "No fit check is possible for this monitor, so agreement here proves nothing.";
  if (!scores) return "There is nothing to compare until the window has an estimate.";
  const part = scores.part ? `These are the events of ${scores.part}, the window's largest part. ` : "";
  return part + (row.fit_failed
    ? "The window's scores stray from the mixture by more than chance: the classifier no longer behaves as it did on the reference."
    : "While the classifier behaves as it did on the reference, the bars follow the line.");
}

function showMonitor(whole, view, data) {
  // Each class of a multi-label monitor has its own fit check and labels.
  const monitor = { ...whole, ...(whole.multi_label && whole.by_class[view.class]) };
  const inSegment = (alert) => alert.segment === view.segment;
  const ofClass = (alert) => !alert.class || alert.class === view.class || isBinary(monitor);
  const concerns = (alert) => inSegment(alert) && ofClass(alert);
  const rules = data.rules.filter(concerns);
  showControls(monitor, view, data.current);
  showSummary(monitor, view, data, data.firing.filter(concerns), rules);
  showClasses(data.classes, view, data.firing.filter(inSegment), (name) => linkWith({ class: name }));

  byId("history-card").hidden = byId("scores-card").hidden = !monitor.last_window_end;
  fill(byId("history-title"), `Share of ${view.class} over time`);
  const subject = [monitor.name, view.segment, view.class, view.quantifier, view.range, data.history.length > 1];
  showHistory(subject, data.history, data.marked.filter(concerns), view.spacing, monitor.confidence);
  const thinned = view.spacing > monitor.step_seconds ? " Choose a shorter range to see every window." : "";
  const strip = data.history.some((row) => row.basis) ? " The strip on top shows what each rests on." : "";
  fill(byId("history-note"), data.history.length
    ? `A point every ${span(view.spacing)}, for the ${span(monitor.size_seconds)} before it.${strip}${thinned}`
    : "There are no windows in this time range.");

  showScores(data.scores, monitor.multi_label ? 1 : monitor.classes.indexOf(view.class), view.class);
  fill(byId("scores-note"), scoresNote(monitor, data));
  showAlerts(data.firing, data.recent, monitor.multi_label);
  showRules(rules, view.segment);
  showLabels(monitor, view);
  const firing = monitor.multi_label ? data.firing.filter(ofClass) : data.firing;
  showSegments(data.current, view.segment, firing, (segment) => linkWith({ segment }));
  showSources(monitor);
}

function showMonitorLinks(monitors, chosen) {
  fill(byId("monitors"), ...monitors.map((monitor) => element(
    "a",
    { href: `#${new URLSearchParams({ monitor: monitor.name })}`, "aria-current": monitor === chosen ? "page" : null },
    monitor.name,
    monitor.firing_alerts ? badge("warn", `${monitor.firing_alerts} firing`) : null,
  )));
}

function showPulse(tone, text, ...notices) {
  byId("pulse").className = `badge ${tone}`;
  fill(byId("pulse"), text);
  fill(byId("notices"), ...notices);
}

function showFailure(error) {
  if (error.status === 401) {
    byId("monitor").hidden = true;
    byId("sign-in").hidden = false;
    fill(byId("token-error"), hasToken() ? "That is not the token." : "");
    showPulse("", "Locked");
  } else {
    const why = error instanceof Refusal ? `It says: ${error.message}.` : "What is shown may be out of date.";
    showPulse("bad", "Offline", notice("bad", "The daemon does not answer.", `${why} This page keeps trying.`));
  }
}

async function update() {
  clearTimeout(timer);
  const thisUpdate = ++latestUpdate;
  let status;
  try {
    status = await get("monitors");
  } catch (error) {
    if (thisUpdate === latestUpdate) showFailure(error);
  }
  const wanted = address().get("monitor");
  const monitor = status?.monitors.find(({ name }) => name === wanted) ?? status?.monitors[0];
  const view = monitor && viewOf(monitor);
  const data = monitor && await load(monitor, view);
  if (thisUpdate !== latestUpdate) return;
  if (!document.hidden) timer = setTimeout(update, POLL_MS);
  if (!status) return;

  byId("sign-in").hidden = true;
  byId("monitor").hidden = !monitor;
  document.title = `${monitor ? `${monitor.name} · ` : ""}prevalence-monitor`;
  fill(byId("version"), `Version ${status.version}`);
  showMonitorLinks(status.monitors, monitor);
  const notices = healthNotices(status, monitor);
  if (data?.error && status.database_up) notices.push(notice("warn", "Part of this page is missing:", data.error.message));
  if (notices.length) showPulse("warn", "Needs attention", ...notices);
  else showPulse(status.ready ? "good" : "", status.ready ? "Live" : "Starting");
  if (monitor) showMonitor(monitor, view, data);
}

for (const name of SELECTS) {
  byId(name).addEventListener("change", (event) => { location.hash = linkWith({ [name]: event.target.value }); });
}
byId("ranges").addEventListener("click", (event) => {
  if (event.target.value) location.hash = linkWith({ range: event.target.value });
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  byId("token").value = "";
  update();
});
addEventListener("hashchange", update);
document.addEventListener("visibilitychange", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
update();
