// Numbers and times as people read them.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const DAY = { timeZone: "UTC", day: "numeric", month: "short", year: "numeric" };

export const seconds = (time) => Date.parse(time) / 1000;
export const count = (number) => number.toLocaleString("en");
export const amount = (number) =>
  number.toLocaleString("en", number < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const asSentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

// Keeps two significant digits of a rare class, and of what a common one leaves.
export function percent(share) {
  if (share == null) return "–";
  const distance = Math.min(share, 1 - share) * 100;
  const digits = distance < 5e-5 ? 1 : Math.min(4, Math.max(1, 1 - Math.floor(Math.log10(distance))));
  return `${(share * 100).toFixed(digits)}%`;
}

export const points = (share) => `${percent(share).slice(0, -1)} points`;

export const interval = (row) =>
  row.lower == null ? "–" : `${percent(row.lower)} – ${percent(row.upper)}`;

export function span(length) {
  const [unit, size] = UNITS.find(([, size]) => length % size === 0);
  return length === size ? unit : counted(length / size, unit);
}

export function moment(epoch) {
  const date = new Date(epoch * 1000);
  const clock = date.toISOString().slice(11, epoch % 60 ? 19 : 16);
  return `${date.toLocaleDateString("en-GB", DAY)}, ${clock}`;
}

export function ago(time) {
  const passed = Math.max(0, Date.now() / 1000 - seconds(time));
  const [unit, size] = UNITS.find(([, size]) => passed >= size) ?? UNITS.at(-1);
  return size === 1 ? "under a minute ago" : `${counted(Math.floor(passed / size), unit)} ago`;
}

export function backlog(amount, unit) {
  if (unit !== "bytes") return counted(amount, "message");
  const power = Math.min(3, Math.floor(Math.log10(amount) / 3));
  return `${(amount / 1000 ** power).toFixed(power ? 1 : 0)} ${["bytes", "kB", "MB", "GB"][power]}`;
}
