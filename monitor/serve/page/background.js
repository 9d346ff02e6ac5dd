// Requests that the page does not wait for, and that outlast a poll.

import { get } from "./api.js";

const PATIENCE_SECONDS = 180;
const RETRY_MS = 4000; // so, at the next poll
const REST = 20; // times what a request took, before it is made again
const RENEW_MS = 60000; // the daemon may have given an answer that it had kept

// Gives a function that returns `{ answer, error }` at once, and calls `onChange` when there is more to return.
//
// An answer is only ever returned for the `choice` that it was asked for. It stands while it is
// renewed: at once for other `parameters`, and after `restMs` for another `version` of the data.
// Without `parameters`, nothing is asked.
export function inBackground(path, restMs, onChange) {
  let held = {};

  async function renew(own, parameters, asked, version) {
    own.request?.abort();
    const request = new AbortController();
    const began = performance.now();
    Object.assign(own, { request, asked, version });
    const outcome = await get(path, parameters, PATIENCE_SECONDS, request.signal)
      .then((answer) => ({ answer, error: null }), (error) => ({ error }));
    if (request.signal.aborted) return;
    Object.assign(own, outcome, { request: null, endedAt: Date.now(), took: performance.now() - began });
    onChange();
  }

  function isDue(version) {
    const waited = Date.now() - held.endedAt;
    if (held.request) return false;
    if (held.error && held.error.status !== 400) return waited > Math.min(Math.max(RETRY_MS, REST * held.took), RENEW_MS);
    return waited > RENEW_MS || (version !== held.version && waited >= restMs);
  }

  return (choice, parameters, version) => {
    const [chosen, asked, data] = [choice, parameters, version].map((each) => JSON.stringify(each));
    if (chosen !== held.chosen) {
      held.request?.abort();
      held = { chosen };
    }
    if (parameters && (asked !== held.asked || isDue(data))) renew(held, parameters, asked, data);
    return { answer: held.answer, error: held.error };
  };
}
