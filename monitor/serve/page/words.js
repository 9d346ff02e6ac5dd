// Numbers and times as people read them.

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const AGES = [["year", 31557600], ["month", 2629800], ...UNITS.slice(0, -1)];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export const seconds = (time) => Date.parse(time) / 1000;
export const count = (number) => number.toLocaleString("en");
export const amount = (number) =>
  number.toLocaleString("en", number < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const asSentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");
export const within = (segment) => (segment === "all" ? "" : ` in ${segment}`);

// Rates are written as in monitor/rates.py.
const MOST_DECIMALS = 6;
const SMALLEST = 10 ** -MOST_DECIMALS;
const NOISE = 1e-10;

// How many decimals give a number that many significant digits.
function decimalsFor(value, digits) {
  if (!(value >= NOISE)) return 1;
  const exponent = Number(value.toExponential(1).split("e")[1]);
  return Math.min(Math.max(digits - 1 - exponent, 1), MOST_DECIMALS);
}

function percentWith(share, decimals) {
  if (share == null) return "–";
  const value = 100 * share;
  const margin = Math.min(value, 100 - value);
  if (margin < NOISE) return value < 50 ? "0%" : "100%";
  if (margin < SMALLEST) return value < 50 ? `<${SMALLEST.toFixed(MOST_DECIMALS)}%` : `>${100 - SMALLEST}%`;
  return `${value.toFixed(Math.max(decimals, decimalsFor(margin, 2)))}%`;
}

// Keeps two significant digits of a rare class, and of what a common one leaves.
export const percent = (share) => percentWith(share, 1);

// A row's estimate and the ends of its interval, with the decimals that tell the three apart.
export function percents({ prevalence, lower, upper }) {
  const decimals = decimalsFor(50 * (upper - lower), 1);
  return [prevalence, lower, upper].map((share) => percentWith(share, decimals));
}

// Two rates that are set against each other. They read alike only if they are equal.
export function percentsApart(first, second) {
  let decimals = 1;
  const both = () => [first, second].map((share) => percentWith(share, decimals));
  while (decimals <= MOST_DECIMALS && new Set(both()).size === 1) decimals++;
  return decimals > MOST_DECIMALS ? [percent(first), percent(second)] : both();
}

const signed = (share, decimals) => `${share < 0 ? "-" : "+"}${Math.abs(100 * share).toFixed(decimals)}`;
const decimalsOfLargest = (shares) => decimalsFor(100 * Math.max(0, ...shares.map(Math.abs)), 2);

// A difference and the ends of its interval, in points. None of them is rounded to zero.
export function signedPoints(difference, lower, upper) {
  const decimals = Math.max(decimalsOfLargest([difference, lower, upper]), decimalsFor(50 * (upper - lower), 1));
  return [difference, lower, upper].map((share) => {
    const size = Math.abs(100 * share);
    return size < SMALLEST / 2 ? "0" : signed(share, +size.toFixed(decimals) ? decimals : decimalsFor(size, 1));
  });
}

// Gives a function that writes any of these in points. All get the same decimals, so that they add up by eye.
export function alignedPoints(shares) {
  const decimals = decimalsOfLargest(shares) + 1;
  return (share) => signed(share, decimals).replace(/^.(?=[0.]+$)/, "");
}

export const confidenceOf = (monitor) => `${+(monitor.confidence * 100).toFixed(2)}%`;

export const points = (share) => `${(100 * share).toFixed(decimalsFor(100 * share, 2))} points`;

export const interval = (row) => (row.lower == null ? "–" : percents(row).slice(1).join(" – "));

export function span(length) {
  const [unit, size] = UNITS.find(([, size]) => length % size === 0);
  return length === size ? unit : counted(length / size, unit);
}

export function moment(epoch) {
  const at = new Date(epoch * 1000);
  const clock = at.toISOString().slice(11, epoch % 60 ? 19 : 16);
  return `${at.getUTCDate()} ${MONTHS[at.getUTCMonth()]} ${at.getUTCFullYear()}, ${clock}`;
}

export const momentOf = (time) => moment(seconds(time));

export const date = (epoch) => moment(epoch).split(",")[0];

// As in "15 – 21 Dec 2026": what the two days share is said once.
export function dates(first, last) {
  const [from, to] = [first, last].map((epoch) => date(epoch).split(" "));
  while (from.length && from.at(-1) === to[from.length - 1]) from.pop();
  return from.length ? `${from.join(" ")} – ${to.join(" ")}` : to.join(" ");
}

let daemonTime = null;

// Ages go by the daemon's clock, since the browser's may be wrong.
export function setDaemonTime(time) {
  daemonTime = seconds(time);
}

export const age = (time) => daemonTime - seconds(time);

export function ago(time) {
  const passed = age(time);
  const [unit, size] = AGES.find(([, size]) => passed >= 2 * size) ?? [];
  if (!unit) return passed < 60 ? "under a minute ago" : "a minute ago";
  return `${counted(Math.floor(passed / size), unit)} ago`;
}

export function backlog(amount, unit) {
  if (unit !== "bytes") return counted(amount, "message");
  const power = Math.min(3, Math.floor(Math.log10(amount) / 3));
  return `${(amount / 1000 ** power).toFixed(power ? 1 : 0)} ${["bytes", "kB", "MB", "GB"][power]}`;
}
