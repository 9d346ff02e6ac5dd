// The estimate that the labels bear on, beside what it was when the reviewer began.

import { basisBadge } from "../basis.js";
import { byId, element, fill } from "../dom.js";
import { asSentence, counted, interval, momentOf, percent, seconds } from "../words.js";
import { request } from "./client.js";

const MARGIN = 0.12; // Of the scale, on either side of the intervals.

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The rows' intervals as bars on one scale.
function ranges(titled) {
  const low = Math.min(...titled.map(([, row]) => row.lower));
  const width = Math.max(...titled.map(([, row]) => row.upper)) - low || 1;
  const length = (share) => (100 * share) / width / (1 + 2 * MARGIN);
  const place = (share) => `${length(share - low + MARGIN * width)}%`;
  return titled.map(([title, row, tone]) => element(
    "div",
    { class: `range ${tone}` },
    element("p", {}, element("span", {}, title), element("span", {}, interval(row))),
    shape(
      "svg",
      { "aria-hidden": true },
      shape("rect", { x: place(row.lower), width: `${length(row.upper - row.lower)}%`, height: "100%", rx: 3 }),
      shape("line", { x1: place(row.prevalence), x2: place(row.prevalence), y2: "100%" }),
    ),
  ));
}

function change(before, now) {
  const ratio = (now.upper - now.lower) / (before.upper - before.lower);
  const percentage = Math.round(100 * Math.abs(ratio - 1));
  if (!percentage || !Number.isFinite(ratio)) return null;
  if (ratio < 1) return element("p", { id: "narrowing" }, `The interval is ${percentage}% narrower.`);
  return element("p", { id: "narrowing" }, `The interval is ${percentage}% wider. Labels can show that it was too sure.`);
}

export class Estimate {
  #rows = [];
  #first = null;
  #newestEvent = 0;

  // Labels amend only their own window and later ones. So this follows the newest final window,
  // or the one that holds the newest event in hand if that is later.
  async load(audit) {
    if (!audit.quantifier) return;
    this.#newestEvent = Math.max(this.#newestEvent, ...audit.events.map(({ time }) => seconds(time)));
    const series = { monitor: audit.monitor, class: audit.class, segment: "all", quantifier: audit.quantifier };
    let { rows } = await request("current", series);
    if (this.#newestEvent && !(seconds(rows[0]?.window_end) > this.#newestEvent)) {
      const since = new Date((this.#newestEvent + 1) * 1000).toISOString();
      ({ rows } = await request("history", { ...series, since, limit: audit.class ? 1 : audit.classes.length }));
    }
    this.#rows = rows;
    if (rows[0]?.lower != null) this.#first ??= rows;
  }

  show({ classes, quantifier }) {
    const menu = byId("estimate-class");
    const chosen = classes.includes(menu.value) ? menu.value : classes[classes.length === 2 ? 1 : 0];
    fill(menu, ...classes.map((name) => element("option", { value: name }, name)));
    menu.value = chosen;
    menu.hidden = classes.length === 2;
    const [before, now] = [this.#first, this.#rows].map((rows) => rows?.find((row) => row.class === chosen));
    if (!quantifier || now?.prevalence == null) {
      const why = quantifier
        ? now?.note ?? "there is no estimate yet"
        : 'no quantifier of this monitor learns from labels. They are stored: add one with method = "auto", and run prevmon recompute';
      fill(byId("estimate"), element("p", { class: "quiet" }, asSentence(why)));
      return;
    }
    const comparable = before?.lower != null && now.lower != null;
    const moved = comparable && before.window_end !== now.window_end;
    const start = moved ? "When you began (earlier window)" : "When you began";
    fill(
      byId("estimate"),
      element("p", { class: "share" }, element("strong", {}, percent(now.prevalence)), " ", chosen, " ", basisBadge(now)),
      ...(comparable ? [...ranges([[start, before, "before"], ["Now", now, "now"]]), change(before, now)] : []),
      element("p", { class: "quiet" }, `The window to ${momentOf(now.window_end)} has ${counted(now.labels, "label")}${now.final ? "" : ", and is not final"}.`),
      now.note && element("p", { class: "quiet" }, asSentence(now.note)),
    );
  }
}
