// The segment, class and quantifier that the address names, and the alerts and rules about them.

import { address } from "./address.js";

const among = (choices, wanted, otherwise) => (choices.includes(wanted) ? wanted : otherwise);
const isBinary = (monitor) => monitor.classes.length === 2 && !monitor.multi_label;

export function seriesOf(monitor) {
  const wanted = address();
  return {
    segment: wanted.get("segment") ?? "all",
    class: among(monitor.classes, wanted.get("class"), monitor.classes[isBinary(monitor) ? 1 : 0]),
    quantifier: among(monitor.quantifiers, wanted.get("quantifier"), monitor.quantifiers[0]),
  };
}

// Each of these gives a test for `filter`.
export const inSegment = (view) => (alert) => alert.segment === view.segment;
export const ofClass = (monitor, view) => (alert) => !alert.class || alert.class === view.class || isBinary(monitor);
export const ofSeries = (monitor, view) => (alert) => inSegment(view)(alert) && ofClass(monitor, view)(alert);
