// What an estimate rests on, in a word and in plain sentences.

import { badge } from "./dom.js";

// From the strongest to the weakest. `colour` names a variable of the style sheet.
// The sentences follow those of reports/period_report/caveats.py.
export const BASES = {
  labels: {
    name: "Labels", tone: "good", legend: "Rests on labels", colour: "good",
    sentence: "The classifier's count is corrected with a sample of events whose true class was checked, in this window or earlier ones.",
  },
  label_shift: {
    name: "Reference", tone: "", legend: "Rests on the reference", colour: "assumed",
    sentence: "The classifier's count is corrected for the errors that it made on the reference, a labelled test set. "
      + "That assumes that it still errs in the same way.",
  },
  hedged: {
    name: "Hedged", tone: "warn", legend: "Hedged", colour: "warn-line",
    sentence: "The classifier no longer behaves as it did on the reference, and no recent labels say how. "
      + "The interval is wider for that, and can still miss.",
  },
};
const COUNT = {
  name: "Uncorrected", tone: "", legend: "Uncorrected",
  sentence: "This is the classifier's own count. Its errors are in neither the figure nor the interval.",
};
const UNRECORDED = {
  name: "Not recorded", tone: "", legend: "Basis not recorded",
  sentence: "An earlier release stored it, and did not record what it rests on.",
};

// Only the first release stored no volume, which tells its rows from those of a count.
export function basisOf(row) {
  if (row?.prevalence == null) return null;
  return BASES[row.basis] ?? (row.volume == null ? UNRECORDED : COUNT);
}

export function basisBadge(row) {
  const basis = basisOf(row);
  if (!basis) return "–";
  const shown = badge(basis.tone, basis.name);
  shown.title = basis.sentence;
  return shown;
}

// An estimate that rests on labels does not depend on the fit.
export const failsFit = (row) => Boolean(row?.fit_failed) && row.basis !== "labels";

export const isDoubtful = (row) => failsFit(row) || row?.basis === "hedged";

export function fitBadge(row) {
  if (row.fit_failed == null) return badge("", "No check");
  return row.fit_failed ? badge(failsFit(row) ? "bad" : "", "Fails") : badge("good", "Passes");
}
