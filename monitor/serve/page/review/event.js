// The event to judge, its answers, and what stands in its place when there is none.

import { byId, element, fill } from "../dom.js";
import { counted, momentOf, span } from "../words.js";

// Indented lines, tables and drawings need characters of one width.
const LAID_OUT = /\n( {2}|\t)|[\u2500-\u259f]/;
const MANY_CLASSES = 9;

let shownId;

function link(address, key) {
  if (!/^https?:\/\//i.test(address)) return element("p", { class: "more quiet" }, address);
  const anchor = element("a", { href: address, target: "_blank", rel: "noopener noreferrer" });
  anchor.append(`Open it at ${anchor.host}`);
  return element("p", { class: "more" }, key && element("kbd", {}, key), anchor);
}

function describe(event, openKey) {
  const fields = Object.entries(event.fields);
  const bare = "Only its id is known here. Reviewers see the fields that labels.show named when the event was read, and labels.link.";
  return [
    element("p", { class: "about quiet" }, element("span", { id: "event-id" }, event.id), element("span", {}, momentOf(event.time))),
    event.link && link(event.link, openKey),
    element("dl", {}, ...fields.flatMap(([name, text]) => [
      element("dt", {}, name),
      element("dd", { class: LAID_OUT.test(text) ? "laid-out" : null }, text),
    ])),
    fields.length || event.link ? null : element("p", { class: "more quiet" }, bare),
  ];
}

function whyNone(audit, connection) {
  const { waiting } = audit.progress;
  if (connection === "offline") return ["No more events in hand", "More come when the daemon answers again."];
  if (connection === "busy") return ["Fetching events…", ""];
  if (waiting) return ["Others have the rest", `Other reviewers hold the ${counted(waiting, "waiting event")}. What they leave comes here.`];
  const other = Object.keys(audit.waiting_by_class).find((name) => audit.waiting_by_class[name]);
  if (other) return [`Nothing is waiting for ${audit.class}`, `Events wait for other classes, such as ${other}: choose one under “Class to judge”.`];
  const next = audit.budget
    ? `Up to ${counted(audit.budget, "event")} are drawn every ${span(audit.every_seconds)} of the stream, and show here by themselves.`
    : "Every exported event has an answer.";
  return ["Nothing is waiting", next];
}

// `connection` is "offline", "busy" while answers are under way, or "idle".
export function showEvent(event, audit, codes, connection) {
  if (event) {
    fill(byId("event"), ...describe(event, codes.includes("o") ? null : "O"));
  } else {
    const [title, text] = whyNone(audit, connection);
    fill(byId("event"), element("div", { class: "rest" }, element("h1", {}, title), element("p", {}, text)));
  }
  if (event?.id !== shownId) byId("event").scrollTop = 0;
  shownId = event?.id;
}

export function showAnswers(queue, classes, codes, typed) {
  const disabled = queue.current ? null : "";
  fill(byId("classes"), ...classes.map((name, index) => element(
    "button",
    { value: index, disabled, class: typed && codes[index].startsWith(typed) ? "begun" : null },
    element("kbd", {}, codes[index].toUpperCase()),
    name,
  )));
  byId("classes").classList.toggle("many", classes.length > MANY_CLASSES);
  byId("classes").querySelector(".begun")?.scrollIntoView({ block: "nearest" });
  byId("cannot-tell").disabled = !queue.current;
  const last = queue.answered.at(-1);
  byId("undo").disabled = !last;
  fill(byId("undo").firstChild, codes.includes("u") ? "⌫" : "U");
  fill(byId("last-answer"), last ? `Last: ${last.answer.label ?? "cannot tell"}, for ${last.event.id}` : "");
}
