// Polls the API and shows the monitor, segment, class and range that the address names.

import { address } from "./address.js";
import { Refusal, get, hasToken, setToken } from "./api.js";
import { loadCards, showCards } from "./cards.js";
import { byId, fill, notice } from "./dom.js";
import { healthNotices, showMonitorLinks, showPulse } from "./header.js";
import { rangeOf } from "./range.js";
import { seriesOf } from "./series.js";

const POLL_MS = 5000;

let latestUpdate = 0;
let timer;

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
  const view = monitor && { ...seriesOf(monitor), ...rangeOf(monitor) };
  const data = monitor && await loadCards(monitor, view);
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
  if (monitor) showCards(monitor, view, data);
}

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
