// The menus of segments, classes and quantifiers.

import { choose } from "./address.js";
import { byId, element, fill } from "./dom.js";

const MENUS = ["segment", "class", "quantifier"];

export function show(monitor, view, { segments = [] }) {
  const choices = {
    segment: [...new Set(["all", ...segments.map((row) => row.segment), view.segment])],
    class: monitor.classes,
    quantifier: monitor.quantifiers,
  };
  const stopped = new Set(segments.filter((row) => row.state === "stopped").map((row) => row.segment));
  const text = (name, value) => (name === "segment" && stopped.has(value) ? `${value} (stopped)` : value);
  for (const name of MENUS) {
    fill(byId(name), ...choices[name].map((value) => element("option", { value }, text(name, value))));
    // Setting it anew would move the highlight of an open menu.
    if (byId(name).value !== view[name]) byId(name).value = view[name];
    byId(name).parentElement.hidden = choices[name].length < 2;
  }
}

for (const name of MENUS) {
  byId(name).addEventListener("change", (event) => choose({ [name]: event.target.value }));
}
