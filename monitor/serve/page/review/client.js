// Requests with the write token. Addresses are relative, so the page works under a proxy's prefix.

const TOKEN_KEY = "prevmon-write-token";
const HOLDER_KEY = "prevmon-holder";
const TIMEOUT_MS = 20000;

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

// A header holds bytes, so the token is kept as its UTF-8. It can hold no control character.
export const setToken = (token) =>
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...new TextEncoder().encode(token.replace(/\p{Cc}/gu, ""))));

// The name that this tab's events are held for. It is in storage only between two loads of the
// page: a reload keeps it, and a duplicated tab, which copies the storage, gets its own.
export const holder = sessionStorage.getItem(HOLDER_KEY) ?? `page-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
addEventListener("pageshow", () => sessionStorage.removeItem(HOLDER_KEY));
addEventListener("pagehide", () => sessionStorage.setItem(HOLDER_KEY, holder));

// With a body it posts. A refusal is thrown with its `status`, and the whole answer as `problem`.
export async function request(path, parameters, body) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value != null));
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {};
  const posting = body && { method: "POST", body: JSON.stringify(body), headers: { ...headers, "Content-Type": "application/json" } };
  // Under the page's own policy of no referrer, a browser may give its origin as "null".
  const options = { headers, referrerPolicy: "same-origin", signal: AbortSignal.timeout(TIMEOUT_MS), ...posting };
  const response = await fetch(`api/v1/${path}?${query}`, options);
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `status ${response.status}`), { status: response.status, problem });
}
