// What an estimate rests on, in a word and in a sentence.

import { badge } from "./dom.js";

// From the strongest to the weakest. `colour` names a variable of the style sheet.
export const BASES = {
  labels: {
    name: "Labels", tone: "good", legend: "Rests on labels", colour: "good",
    sentence: "It rests on labelled events, of this window or of earlier ones.",
  },
  label_shift: {
    name: "Reference", tone: "", legend: "Rests on the reference", colour: "assumed",
    sentence: "It assumes that each class still scores as it did in the reference (label shift).",
  },
  hedged: {
    name: "Hedged", tone: "warn", legend: "Hedged", colour: "warn-line",
    sentence: "It is hedged, with a wider interval: the scores contradict the reference, and no labels correct for that.",
  },
};
const COUNT = { name: "Uncorrected", tone: "", sentence: "It counts the classifier's output, and corrects nothing." };
const UNRECORDED = { name: "Not recorded", tone: "", sentence: "An earlier release stored it, and did not record what it rests on." };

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
