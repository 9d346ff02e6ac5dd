// Elements are built, never parsed, so a name from the stream can only ever be text.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child != null));
  return node;
}

// Leaves an unchanged part alone, which keeps its focus, selection and scroll position.
export function fill(parent, ...children) {
  const fresh = parent.cloneNode(false);
  fresh.append(...children.filter((child) => child != null));
  if (!fresh.isEqualNode(parent)) parent.replaceChildren(...fresh.childNodes);
}

export const badge = (tone, ...content) => element("span", { class: `badge ${tone}` }, ...content);

export const line = (...children) => element("div", { class: "line" }, ...children);

export const aside = (text) => element("span", { class: "quiet end" }, text);

// A name too long for a phone's line gets places to break after its separators, rather than within a word.
export const breakable = (text, mark = () => element("wbr")) =>
  text.split(/(\S{20,})/).flatMap((run, at) =>
    (at % 2 ? run.split(/(?<=[=,_/])/).flatMap((piece) => [mark(), piece]).slice(1) : run));

// The daemon's messages put commands in backquotes.
export const prose = (text) =>
  text.split(/`(prevmon [^`]*)`/).flatMap((piece, at) => (at % 2 ? element("code", {}, piece) : breakable(piece)));

export const notice = (tone, title, text) =>
  element("p", { class: `notice ${tone}` }, element("strong", {}, title), " ", ...prose(text));
