// Asks the API for what the cards show, and no more often than the answers can change.

import { get } from "./api.js";

const answers = new Map();

// `slot` keeps one answer, until the question changes or the monitor is evaluated. A 404 gives null.
export async function ask(slot, monitor, path, parameters) {
  const question = { monitor: monitor.name, ...parameters };
  const key = JSON.stringify([path, question, monitor.last_evaluation, monitor.last_window_end, monitor.firing_alerts]);
  if (answers.get(slot)?.key === key) return answers.get(slot).answer;
  const answer = await get(path, question).catch((error) => {
    if (error.status === 404) return null;
    throw error;
  });
  answers.set(slot, { key, answer });
  return answer;
}

// The rows of the newest final window. Until one is final, the one that is nearest to it stands in.
export async function askNewest(slot, monitor, parameters) {
  if (!monitor.last_window_end) return [];
  const first = { since: monitor.first_window_end, until: monitor.first_window_end };
  const { rows } = await (monitor.final_window_end
    ? ask(slot, monitor, "current", parameters)
    : ask(slot, monitor, "history", { ...parameters, ...first }));
  return rows;
}

// Waits for promises by name. What cannot be had is left undefined, and `error` is the first reason.
export async function gather(requests) {
  const data = { error: null };
  await Promise.all(Object.entries(requests).map(([name, request]) =>
    Promise.resolve(request).then((answer) => { data[name] = answer; }, (error) => { data.error ??= error; })));
  return data;
}
