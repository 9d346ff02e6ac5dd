// The daemon's JSON API. Addresses are relative, so the page works under a proxy's prefix.

const TOKEN_KEY = "prevmon-token";
const QUERY_SECONDS = 20;
export const PROMPT_SECONDS = 6; // for routes that wait for nothing, so that a hung daemon soon shows

const underWay = new Set();

// A request that failed. Without a `status`, no answer of the daemon's came.
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

// A header holds bytes, so the token is kept as its UTF-8.
export const setToken = (token) =>
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...new TextEncoder().encode(token)));

// A browser opens only a few connections, so requests that nobody waits for must give theirs up.
export function abandonRequests() {
  for (const request of underWay) request.abort(new Refusal(null, "it was no longer needed"));
}

// A request with its own `signal` is given up by that alone.
async function fetched(url, read, seconds, signal) {
  const request = new AbortController();
  const timer = setTimeout(() => request.abort(new Refusal(null, `no answer came in ${seconds} seconds`)), 1000 * seconds);
  if (signal) signal.addEventListener("abort", () => request.abort(signal.reason));
  else underWay.add(request);
  try {
    const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {};
    const response = await fetch(url, { headers, signal: request.signal, cache: "no-store" });
    if (response.ok) return await read(response);
    const { detail } = await response.json().catch(() => ({}));
    throw new Refusal(response.status, detail ?? `the answer has status ${response.status}`);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const why = error instanceof SyntaxError ? "something else answers at its address" : "the connection failed";
    throw request.signal.reason ?? new Refusal(null, why);
  } finally {
    clearTimeout(timer);
    underWay.delete(request);
  }
}

export function get(path, parameters = {}, seconds = QUERY_SECONDS, signal = null) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  return fetched(`api/v1/${path}?${query}`, (response) => response.json(), seconds, signal);
}

export const getText = (url) => fetched(url, (response) => response.text(), QUERY_SECONDS);
