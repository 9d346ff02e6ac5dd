// The daemon's JSON API. Addresses are relative, so the page works under a proxy's prefix.

const TOKEN_KEY = "prevmon-token";
const TIMEOUT_MS = 20000;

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

export async function get(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  const response = await fetch(`api/v1/${path}?${query}`, {
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {},
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ detail: `status ${response.status}` }));
  throw new Refusal(response.status, problem.detail);
}
