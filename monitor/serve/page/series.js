// The monitor, segment, class and quantifier that the address names, and the alerts and rules about them.

import { address } from "./address.js";

export const isBinary = (monitor) => monitor.classes.length === 2 && !monitor.multi_label;

export const hasOverview = (monitors) => monitors.length > 1 || monitors.some((monitor) => monitor.multi_label);

// Undefined if the address names one that does not exist: another's figures must never stand in.
export function monitorOf({ monitors }) {
  const wanted = address().get("monitor");
  return wanted ? monitors.find(({ name }) => name === wanted) : monitors[0];
}

export function seriesOf(monitor) {
  const wanted = address();
  return {
    segment: wanted.get("segment") || "all",
    class: wanted.get("class") || monitor.classes[isBinary(monitor) ? 1 : 0],
    quantifier: wanted.get("quantifier") || monitor.quantifiers[0],
  };
}

export const seriesQuery = (monitor, view) =>
  ({ monitor: monitor.name, segment: view.segment, class: view.class, quantifier: view.quantifier });

// Each of these gives a test for `filter`.
export const inSegment = (view) => (alert) => alert.segment === view.segment;
export const ofClass = (monitor, view) => (alert) => !alert.class || alert.class === view.class || isBinary(monitor);
export const ofSeries = (monitor, view) => (alert) => inSegment(view)(alert) && ofClass(monitor, view)(alert);
