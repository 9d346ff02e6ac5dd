// Polls the daemon and shows what the address names. Nothing old may pass as fresh, or as another choice's.

import { assumeMonitor } from "./address.js";
import { PROMPT_SECONDS, Refusal, abandonRequests, get, hasToken, setToken } from "./api.js";
import { loadCards } from "./cards.js";
import { byId, fill } from "./dom.js";
import { OVERVIEW, showMonitorLinks, showOverallPulse, showProblems, showPulse } from "./header.js";
import { showMetrics, showMetricsLink, wantsMetrics } from "./metrics.js";
import { missingName, missingSegment, showMissing } from "./missing.js";
import { loadOverview, showOverview, showOverviewOffline, wantsOverview } from "./overview.js";
import { hasCardsFor, isOn, showFresh, showOutdated, showScreen, showWithout, viewOf } from "./screens.js";
import { monitorOf } from "./series.js";
import { asSentence, momentOf, setDaemonTime } from "./words.js";

const POLL_MS = 5000;
const ASLEEP_MS = 3 * POLL_MS; // with no poll for that long, the tab was hidden or the machine slept
const FLICKER_MS = 300; // an answer that comes sooner needs no "Loading"

let status = null; // the last answer about the monitors
let failure = null; // why the last poll failed, if it did
let unloaded = []; // the problem of cards that could not be loaded, until they are
let shownAt = 0;
let running = new AbortController();
let timer;

function showOffline() {
  const problem = {
    severity: "error",
    label: "Offline",
    title: status ? `Offline since ${momentOf(status.now)} UTC.` : "Offline.",
    detail: `The daemon does not answer: ${failure.message}. This page keeps trying.`,
    outdates: true,
  };
  showProblems([problem]);
  if (status && wantsOverview(status)) {
    showMonitorLinks(status.monitors, OVERVIEW, false);
    showScreen("overview");
    return showOverviewOffline();
  }
  const monitor = status && monitorOf(status);
  showMonitorLinks(status?.monitors ?? [], monitor, false);
  assumeMonitor(monitor?.name);
  if (!monitor || wantsMetrics() || missingName(status)) showScreen(null);
  else if (hasCardsFor(monitor)) showOutdated(problem);
  else showWithout("withheld", monitor, "Not available", "The daemon is offline, so nothing can be shown for this choice.");
}

function showLocked() {
  status = failure = null;
  const isNew = !isOn("sign-in");
  showScreen("sign-in");
  if (isNew) byId("token").focus();
  fill(byId("token-error"), hasToken() ? "That is not the token." : "");
  showMonitorLinks([]);
  showMetricsLink(true);
  showPulse("", "Locked");
}

// The monitor's problems with those of the segment. Null if there is no such segment.
async function problemsOf(monitor, { segment }) {
  if (segment === "all") return monitor.problems;
  try {
    return (await get("problems", { monitor: monitor.name, segment }, PROMPT_SECONDS)).problems;
  } catch (error) {
    if (error.status === 400) return null;
    throw error;
  }
}

const incomplete = (error) =>
  ({ severity: "warning", label: "Incomplete", title: "Part of this page could not be loaded.", detail: asSentence(error.message) });

// What every screen has, once the daemon has answered.
function showFrame(title, chosen) {
  failure = null;
  setDaemonTime(status.now);
  document.title = `${title ? `${title} · ` : ""}prevalence-monitor`;
  fill(byId("version"), `Version ${status.version}`);
  showMonitorLinks(status.monitors, chosen, chosen !== OVERVIEW); // whose tiles have the badges
  showMetricsLink(hasToken());
}

// `onAnswer` is called once the badge is up to date. Throws if `signal` is aborted meanwhile.
async function refresh(signal, onAnswer) {
  const waitFor = (promise) => promise.finally(() => signal.throwIfAborted());
  status = await waitFor(get("monitors", {}, PROMPT_SECONDS));
  if (wantsOverview(status)) {
    const overview = await waitFor(loadOverview());
    onAnswer();
    assumeMonitor(null);
    showFrame("Overview", OVERVIEW);
    showOverallPulse(status);
    showScreen("overview");
    return showOverview(status, overview);
  }
  const monitor = monitorOf(status);
  assumeMonitor(monitor?.name);
  const view = monitor && viewOf(monitor);
  const problems = monitor ? await waitFor(problemsOf(monitor, view)) : status.problems;
  const missing = missingName(status) ?? (problems ? null : missingSegment(view.segment));

  onAnswer();
  showFrame(monitor?.name, monitor);
  if (!status.monitors.length) {
    showPulse("", "Starting", problems);
    return showScreen(null);
  }
  if (missing) showPulse("", "Not found", status.problems);
  else showProblems([...problems, ...unloaded]);
  if (wantsMetrics()) {
    await waitFor(showMetrics(status));
    return showScreen("metrics");
  }
  if (missing) {
    showMissing(missing, monitor);
    return showScreen("missing");
  }
  const data = await waitFor(loadCards(monitor, view));
  unloaded = data.error && status.database_up ? [incomplete(data.error)] : [];
  showProblems([...problems, ...unloaded]);
  showFresh({ ...monitor, problems }, view, data);
}

// If the page shows another choice, or is from before a sleep, a slow answer must not leave it standing.
function withdrawUnlessCurrent(isAnswered) {
  const monitor = status && (wantsOverview(status) ? OVERVIEW : monitorOf(status));
  const hasCards = monitor && monitor !== OVERVIEW && !wantsMetrics() && !missingName(status);
  const isShown = monitor === OVERVIEW ? isOn("overview") : hasCards && isOn("monitor") && hasCardsFor(monitor);
  if (isShown && Date.now() - shownAt < ASLEEP_MS) return;
  if (!isAnswered) {
    showPulse("", "Connecting");
    showMonitorLinks(status?.monitors ?? [], monitor, false);
  }
  if (hasCards) showWithout("loading", monitor, "Loading…", "");
  else if (isOn("monitor") || isOn("overview")) showScreen(null);
}

async function update() {
  clearTimeout(timer);
  running.abort();
  abandonRequests();
  running = new AbortController();
  const { signal } = running;
  if (failure) showOffline();
  let slow;
  const withdrawIfSlow = (isAnswered) => {
    clearTimeout(slow);
    slow = setTimeout(() => signal.aborted || failure || withdrawUnlessCurrent(isAnswered), FLICKER_MS);
  };
  withdrawIfSlow(false);
  try {
    await refresh(signal, () => withdrawIfSlow(true));
    shownAt = Date.now();
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Refusal)) {
      showPulse("bad", "Broken", [{ severity: "error", title: "This page has failed.", detail: "Reload it." }]);
      showScreen(null);
      throw error;
    }
    failure = error;
    if (error.status === 401) showLocked();
    else showOffline();
  } finally {
    clearTimeout(slow);
    if (!signal.aborted && !document.hidden) timer = setTimeout(update, POLL_MS);
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  byId("token").value = "";
  update();
});
// A link leads to another series, which begins at the top.
addEventListener("click", ({ target }) => {
  if (target.closest("a[href^='#']")) scrollTo({ top: 0 });
});
addEventListener("hashchange", update);
addEventListener("online", update);
document.addEventListener("visibilitychange", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", update);
update();
