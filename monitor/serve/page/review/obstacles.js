// What keeps the reviewer from working, and what to do about it.

import { byId, element, fill, notice } from "../dom.js";
import { asSentence, counted } from "../words.js";
import { hasToken } from "./client.js";
import * as outbox from "./outbox.js";

const WRITE_TOKEN = '[server]\nwrite_token = "${PREVMON_WRITE_TOKEN}"';
const STANDING_AUDIT = '[[monitor]]\nfields = { id = "message_id" }\n\n[monitor.labels]\nbudget = 50\nevery = "1d"\nshow = ["text"]';
const PANELS = ["unlock", "dead-end", "desk"];
const REFUSALS_SHOWN = 3;

// Trying again may mend these. A proxy in front of a stopped daemon answers 502 or 404.
export const isOutage = (error) => Boolean(error) && ![400, 401, 403].includes(error.status);

export function showPanel(name) {
  const opens = name && byId(name).hidden;
  for (const panel of PANELS) byId(panel).hidden = panel !== name;
  // Above the event, a notice that comes or goes would move the buttons under the finger.
  const place = document.querySelector(name === "desk" ? "aside" : "main");
  if (byId("troubles").parentElement !== place) place.prepend(byId("troubles"));
  if (opens) byId(name === "unlock" ? "write-token" : "event").focus({ preventScroll: true });
}

function showDeadEnd(title, text, last) {
  fill(byId("dead-end"), element("h1", {}, title), element("p", {}, text), last);
  showPanel("dead-end");
}

export const showNoAudit = (monitor) => showDeadEnd(
  "No audit is set up",
  `Monitor ${monitor} draws no events to be labelled. Give it an id and a budget, and reload the daemon:`,
  element("pre", {}, STANDING_AUDIT),
);

// Returns the word for the badge.
export function showRefusal({ status, problem, message }) {
  if (status === 401 || problem.reason === "read_only") {
    const wrong = status === 401 ? "That is not the write token." : "That token only reads. Enter the write token.";
    fill(byId("unlock-error"), hasToken() ? wrong : "");
    showPanel("unlock");
    return "Locked";
  }
  if (problem.reason === "no_write_token") {
    const text = "This daemon has no write token, so it takes no labels. Give it a long random one, and restart it:";
    showDeadEnd("Reviewing is switched off", text, element("pre", {}, WRITE_TOKEN));
    return "Off";
  }
  showDeadEnd("The daemon refuses", asSentence(message), element("a", { href: "review" }, "Start again"));
  return "Refused";
}

function withButton(paragraph, text, attributes) {
  paragraph.append(element("button", attributes, text));
  return paragraph;
}

export function showTroubles(error, stuck, refused) {
  const unsent = outbox.unsent();
  const where = outbox.isDurable() ? "kept in this browser" : "kept only while this tab is open, as the browser's storage is full";
  const kept = unsent.length ? ` ${counted(unsent.length, "answer")} to send, ${where}.` : "";
  const notices = [];
  if (isOutage(error)) {
    const why = error.status ? ` It says: ${error.message}.` : "";
    notices.push(notice("bad", "The daemon does not answer.", `This page keeps trying.${why}${kept}`));
  } else if (error && kept) {
    notices.push(notice("warn", "Not sent yet.", kept));
  }
  for (const [monitor, why] of stuck) {
    const title = `The daemon does not take the answers for ${monitor} that this browser keeps.`;
    notices.push(withButton(notice("warn", title, asSentence(why)), "Discard them", { name: "discard", value: monitor }));
  }
  if (refused.length) {
    const reasons = refused.slice(-REFUSALS_SHOWN).map(({ id, detail }) => `${id}: ${asSentence(detail)}`);
    notices.push(withButton(notice("bad", `${counted(refused.length, "answer")} refused.`, reasons.join(" ")), "Dismiss", { name: "dismiss" }));
  }
  fill(byId("troubles"), ...notices);
}
