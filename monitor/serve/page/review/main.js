// The review page: takes answers, and keeps in step with the daemon one request at a time.

import { byId, element, fill } from "../dom.js";
import { count } from "../words.js";
import { holder, request, setToken } from "./client.js";
import { Estimate } from "./estimate.js";
import { showAnswers, showEvent } from "./event.js";
import { classCodes, interpret } from "./keys.js";
import { isOutage, showNoAudit, showPanel, showRefusal, showTroubles } from "./obstacles.js";
import * as outbox from "./outbox.js";
import { Queue } from "./queue.js";

const POLL_MS = 5000;
// For a while after an answer, the amended estimate is looked for more often.
const EAGER_POLL_MS = 1000;
const EAGER_FOR_MS = 15000;
// A tab that is left open stops renewing its hold, so that its events go to other reviewers.
const AWAY_AFTER_MS = 300000;
const DOUBLE_CLICK_MS = 300;
const REVIEWER_KEY = "prevmon-reviewer";

const address = () => new URLSearchParams(location.hash.slice(1) || location.search);
const estimate = new Estimate();
let monitor = address().get("monitor");
let asked = address().get("class");
let audit, queue, failure, timer;
let stuck = new Map();
let refused = [];
let typed = "";
let lastAnswer = -Infinity;
let lastSeen = performance.now();
let syncing = false;
let behind = false; // Something has happened that the running exchange does not cover.

// A link may carry the token after its #, which is sent to no server. It leaves the address at once.
function takeTokenFromAddress() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  if (!wanted.has("token")) return;
  setToken(wanted.get("token"));
  wanted.delete("token");
  history.replaceState(null, "", `${location.pathname}${location.search}#${wanted}`);
}

async function fetchAudit() {
  const wanted = (queue ?? new Queue()).beginRefill(audit?.progress.waiting);
  const away = performance.now() - lastSeen > AWAY_AFTER_MS;
  const limit = away ? Number(!queue?.current) : wanted;
  try {
    return await request("audit", { monitor, class: asked, holder, limit });
  } catch (error) {
    if (monitor || !error.problem?.monitors) throw error;
    [monitor] = error.problem.monitors;
    return fetchAudit();
  }
}

async function exchange() {
  stuck = await outbox.send((problem) => refused.push(problem));
  const fresh = await fetchAudit();
  // Before the first event shows, so that "when you began" is from before the first answer.
  if (!audit) await estimate.load(fresh);
  const first = !audit;
  ({ monitor, class: asked } = audit = fresh);
  queue ??= new Queue(monitor, asked);
  queue.refill(audit);
  failure = null;
  if (first || behind) return;
  show();
  await estimate.load(audit);
}

async function sync() {
  behind = true;
  if (syncing) return;
  syncing = true;
  clearTimeout(timer);
  while (behind) {
    behind = false;
    await exchange().catch((error) => { failure = error; });
    syncing = behind;
    show();
  }
  const eager = performance.now() - lastAnswer < EAGER_FOR_MS;
  if (!document.hidden || outbox.unsent().length) timer = setTimeout(sync, eager ? EAGER_POLL_MS : POLL_MS);
}

function showBadge(tone, text) {
  byId("saving").className = `badge ${tone}`;
  fill(byId("saving"), text);
}

function showProgress(unsent) {
  const { labelled, cannot_tell: unclear } = audit.progress;
  const pending = unsent.reduce((sum, row) => sum + (row.withdraw ? -1 : 1), 0);
  const waiting = Math.max(queue.events.length, audit.progress.waiting - pending);
  const done = queue.answered.length;
  Object.assign(byId("progress"), { max: done + waiting || 1, value: waiting ? done : done || 1 });
  fill(byId("progress-words"), `${count(done)} answered here, ${count(waiting)} waiting`);
  fill(byId("progress-totals"), `In all: ${count(labelled)} labelled, ${count(unclear)} “cannot tell”.`);
}

function showLinks() {
  const addressOf = (name) => `#${new URLSearchParams({ monitor: name })}`;
  const names = new Set([...audit.monitors, monitor]);
  fill(byId("audits"), ...[...names].map((name) =>
    element("a", { href: addressOf(name), "aria-current": name === monitor ? "page" : null }, name)));
  const addressFor = (name) => `#${new URLSearchParams({ monitor, class: name })}`;
  fill(byId("asked"), ...Object.entries(audit.waiting_by_class).map(([name, waiting]) =>
    element("a", { href: addressFor(name), "aria-current": name === asked ? "page" : null }, `${name} (${count(waiting)})`)));
  byId("asked-card").hidden = !asked;
  byId("status-link").href = `.${asked ? addressFor(asked) : addressOf(monitor)}`;
  document.title = `Review ${monitor} · prevalence-monitor`;
}

function show() {
  showTroubles(failure, stuck, refused);
  if (failure && !isOutage(failure)) return showBadge("", showRefusal(failure));
  const unsent = outbox.unsent().filter((row) => row.monitor === monitor);
  if (failure) showBadge("bad", "Offline");
  else if (unsent.length) showBadge("", "Saving");
  else if (refused.length) showBadge("warn", "Not all saved");
  else showBadge("good", lastAnswer > 0 ? "All saved" : "Connected");
  if (!audit) return showPanel(null);

  showLinks();
  if (!audit.budget && !audit.progress.waiting && !Object.values(audit.waiting_by_class).some(Boolean) && !queue.current && !queue.answered.length) return showNoAudit(monitor);
  const codes = classCodes(audit.classes);
  showEvent(queue.current, audit, codes, failure ? "offline" : unsent.length || behind ? "busy" : "idle");
  showAnswers(queue, audit.classes, codes, typed);
  showProgress(queue.unsent);
  estimate.show(audit);
  showPanel("desk");
}

// `answer` is { label }, { cannot_tell: true }, or null to undo.
function give(answer) {
  const reviewer = byId("reviewer").value.trim();
  typed = "";
  if (answer ? queue.current : queue.answered.length) {
    if (answer) queue.answer(answer, reviewer);
    else queue.undo(reviewer);
    lastAnswer = performance.now();
    sync();
  }
  show();
}

const ACTIONS = {
  "cannot-tell": () => give({ cannot_tell: true }),
  undo: () => give(null),
  open: () => byId("event").querySelector("a")?.click(),
};

addEventListener("keydown", (press) => {
  const meant = !byId("desk").hidden && interpret(press, classCodes(audit.classes), typed);
  // A key that is held down must not label events unseen, nor must Enter on a button.
  if (meant || (press.repeat && press.target.matches("button"))) press.preventDefault();
  if (!meant || press.repeat) return;
  if (meant.action) return ACTIONS[meant.action]();
  if ("index" in meant) return give({ label: audit.classes[meant.index] });
  ({ typed } = meant);
  show();
});
byId("answers").addEventListener("click", (click) => {
  const button = click.target.closest("button");
  if (!button) return;
  // Left on the button, the focus would turn a press of the space bar into an answer.
  if (click.detail) byId("event").focus({ preventScroll: true });
  if (click.detail > 1 && performance.now() - lastAnswer < DOUBLE_CLICK_MS) return;
  if (button.id) ACTIONS[button.id]();
  else give({ label: audit.classes[button.value] });
});
byId("troubles").addEventListener("click", ({ target }) => {
  if (target.name === "dismiss") refused = [];
  if (target.name === "discard") outbox.discard(target.value);
  sync();
});
byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("write-token").value.trim());
  byId("write-token").value = "";
  sync();
});
byId("reviewer").value = localStorage.getItem(REVIEWER_KEY) ?? "";
byId("reviewer").addEventListener("change", ({ target }) => localStorage.setItem(REVIEWER_KEY, target.value));
byId("reviewer").addEventListener("keydown", (press) => { if (press.key === "Enter") byId("event").focus(); });
byId("estimate-class").addEventListener("change", () => {
  byId("event").focus({ preventScroll: true });
  show();
});
for (const name of ["keydown", "pointerdown", "pointermove", "focus"]) {
  addEventListener(name, () => { lastSeen = performance.now(); });
}
addEventListener("hashchange", () => {
  takeTokenFromAddress();
  location.reload();
});
addEventListener("online", sync);
document.addEventListener("visibilitychange", sync);
takeTokenFromAddress();
sync();
