// Which keys stand for which class. All codes have the same length, so none needs an Enter.

// Without u and o, which undo and open, and without l, which looks like 1.
const SINGLE_KEYS = [..."123456789abcdefghijkmnpqrstvwxyz"];

export function classCodes(classes) {
  // Classes that are digits or letters are their own keys: 1 must not mean the class 0.
  const width = Math.max(...classes.map((name) => name.length));
  const own = classes.map((name) => name.toLowerCase().padStart(width, "0"));
  const typable = classes.every((name) => /^\d{1,3}$/.test(name)) || classes.every((name) => /^[a-z\d]$/i.test(name));
  if (typable && new Set(own).size === own.length) return own;
  if (classes.length <= SINGLE_KEYS.length) return SINGLE_KEYS.slice(0, classes.length);
  return classes.map((_, index) => String((index + 1) % 100).padStart(2, "0"));
}

// What a key press asks for, given the start of a code that was `typed` before it:
// { action }, { index } of a class, { typed } for a code that is not whole yet, or null.
export function interpret(press, codes, typed) {
  const key = press.key?.toLowerCase();
  if (!key || press.target.matches("input, select") || press.altKey) return null;
  if (press.ctrlKey || press.metaKey) return key === "z" && !press.shiftKey ? { action: "undo" } : null;
  if (codes.includes(typed + key)) return { index: codes.indexOf(typed + key) };
  if (codes.some((code) => code.startsWith(typed + key))) return { typed: typed + key };
  if (typed) return key === "shift" ? null : { typed: "" };
  const action = { "?": "cannot-tell", u: "undo", backspace: "undo", o: "open" }[key];
  return action ? { action } : null;
}
