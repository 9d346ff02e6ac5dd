// The metrics as text. A plain link cannot carry the token, so with one the page shows them itself.

import { address, linkWith } from "./address.js";
import { getText } from "./api.js";
import { byId, fill } from "./dom.js";
import { momentOf } from "./words.js";

let isFetched = false; // once a visit, so that the text stays still while it is read

export const wantsMetrics = () => address().get("show") === "metrics";

export function showMetricsLink(needsToken) {
  byId("metrics-link").setAttribute("href", needsToken ? linkWith({ show: "metrics" }) : "metrics");
}

export async function showMetrics(status) {
  if (isFetched) return;
  fill(byId("metrics-text"), await getText("metrics"));
  fill(byId("metrics-title"), `Metrics on ${momentOf(status.now)} UTC`);
  byId("metrics-back").href = linkWith({ show: null });
  isFetched = true;
}

addEventListener("hashchange", () => { isFetched = false; });
