// Answers stay in the browser's storage until the daemon has them, so that neither a lost
// connection nor a closed tab loses one. Each has a key of its own, so tabs never overwrite each
// other's. No shown field is stored.

import { request } from "./client.js";

const PREFIX = `prevmon-label ${location.pathname} `;
const ROWS_A_POST = 500;

const unstored = new Map(); // What a full storage would not take.
addEventListener("beforeunload", (event) => { if (unstored.size) event.preventDefault(); });

const read = (key) => unstored.get(key) ?? localStorage.getItem(key);

function entries() {
  const keys = new Set([...Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)), ...unstored.keys()]);
  return [...keys].map((key) => ({ key, text: read(key) })).filter(({ text }) => text)
    .map((entry) => ({ ...entry, row: JSON.parse(entry.text) }));
}

// An answer that was replaced while it was under way stays, to be sent in its turn.
function remove({ key, text }) {
  if (read(key) !== text) return;
  unstored.delete(key);
  localStorage.removeItem(key);
}

export const unsent = () => entries().map(({ row }) => row);
export const isDurable = () => unstored.size === 0;
export const discard = (monitor) => entries().filter(({ row }) => row.monitor === monitor).forEach(remove);

// It replaces an unsent answer for the same event and class.
export function keep(row) {
  const key = PREFIX + JSON.stringify([row.monitor, row.id, ...(row.class ? [row.class] : [])]);
  try {
    localStorage.setItem(key, JSON.stringify(row));
    unstored.delete(key);
  } catch {
    unstored.set(key, JSON.stringify(row));
  }
}

// Sends what is kept, and passes each refused row to `onRefused`. Returns the reason, by monitor,
// why the daemon takes none of a monitor's answers: those are still kept.
export async function send(onRefused) {
  const stuck = new Map();
  for (const monitor of new Set(unsent().map((row) => row.monitor))) {
    const batch = entries().filter(({ row }) => row.monitor === monitor).slice(0, ROWS_A_POST);
    const receipt = await request("labels", { monitor }, batch.map(({ row }) => row)).catch((error) => {
      if (error.status !== 400) throw error;
      return error.problem;
    });
    if (receipt.problems) {
      batch.forEach(remove);
      receipt.problems.forEach(onRefused);
    } else {
      stuck.set(monitor, receipt.detail ?? "status 400");
    }
  }
  return stuck;
}
