// The cards that set the chosen series beside others: the segments, and a multi-label monitor's classes.

import { linkWith } from "./address.js";
import { showClasses } from "./classes.js";
import { askNewest } from "./loading.js";
import { showSegments } from "./segments.js";
import { inSegment, ofClass } from "./series.js";

export function requests(monitor, view) {
  const { quantifier, segment } = view;
  return {
    // One row of history for each segment. The menu and the summary use them too.
    segments: askNewest("segments", monitor, { quantifier, class: view.class }),
    classes: monitor.multi_label ? askNewest("classes", monitor, { quantifier, segment }) : [],
  };
}

export function show(monitor, view, { segments = [], classes = [], firing = [] }) {
  showClasses(classes, view, firing.filter(inSegment(view)), (name) => linkWith({ class: name }));
  const counted = monitor.multi_label ? firing.filter(ofClass(monitor, view)) : firing;
  showSegments(segments, view.segment, counted, (segment) => linkWith({ segment }));
}
