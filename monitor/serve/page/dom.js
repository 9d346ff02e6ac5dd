// Elements are built, never parsed, so a name from the stream can only ever be text.

const VERBATIM = ["dd", "pre"]; // which hold an event's text, and the metrics

export const byId = (id) => document.getElementById(id);

// A name too long for a phone's line may break after its separators, rather than within a word.
function withBreaks(text, tag) {
  const pieces = [""];
  text.split(/(\S{20,})/).forEach((run, at) => {
    const [first, ...others] = at % 2 ? run.split(/(?<=[=,_/])/) : [run];
    pieces.push(pieces.pop() + first, ...others);
  });
  if (pieces.length === 1) return text;
  if (tag === "option") return pieces.join("\u200b"); // It holds only text. This is a space of no width.
  const span = document.createElement("span"); // or each piece would be an item of a flexible box
  span.append(...pieces.flatMap((piece) => [document.createElement("wbr"), piece]).slice(1));
  return span;
}

// A name with one of these would turn the rest of its sentence around, figures and all.
const withoutBidiControls = (text) =>
  text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (control) => `\\u${control.charCodeAt(0).toString(16)}`);

const contentOf = ({ localName: tag }, children) => children
  .filter((child) => child != null)
  .map((child) => (typeof child === "string" && !VERBATIM.includes(tag) ? withBreaks(withoutBidiControls(child), tag) : child));

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...contentOf(node, children));
  return node;
}

// What tells a node from its siblings. A row goes by its first link, so that focus follows it.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const marked = (node.matches("tr, li") && node.querySelector("[data-id], a, button")) || node;
  return `${node.nodeName} ${marked.dataset.id ?? marked.getAttribute("value") ?? (marked.matches("a") ? marked.textContent : "")}`;
}

function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, [...wanted.childNodes]);
}

function patchChildren(parent, wanted) {
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const key = keyOf(node);
    if (!spare.has(key)) spare.set(key, []);
    spare.get(key).push(node);
  }
  const nodes = wanted.map((fresh) => {
    const kept = spare.get(keyOf(fresh))?.pop();
    if (kept) patch(kept, fresh);
    return kept ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Changes only what differs, which keeps focus, selections, scroll positions and open menus.
// So a child may be dropped for its like: put listeners on `parent`.
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const fresh = new DocumentFragment();
  fresh.append(...contentOf(parent, children));
  patchChildren(parent, [...fresh.childNodes]);
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

export const badge = (tone, ...content) => element("span", { class: `badge ${tone}` }, ...content);

export const line = (...children) => element("div", { class: "line" }, ...children);

export const aside = (text) => element("span", { class: "quiet end" }, text);

// The daemon's messages put commands in backquotes.
export const prose = (text) =>
  text.split(/`(prevmon [^`]*)`/).map((piece, at) => (at % 2 ? element("code", {}, piece) : piece));

export const notice = (tone, title, text) =>
  element("p", { class: `notice ${tone}` }, element("strong", {}, title), " ", ...prose(text));
