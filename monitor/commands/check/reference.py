"""The size and the quality of a monitor's reference."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.commands.check.finding import Finding
from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.sampling_weights import class_sizes
from monitor.rates import percent

# The report stays short enough to read, however many reference groups or classes there are.
SHOWN_GROUPS, _SHOWN_CLASSES = 5, 10


def describe_reference(reference: FittedReference) -> Iterator[Finding]:
    """The size and the classifier's quality in each group, then the doubts."""
    classes = reference.settings.classes
    for group in list(reference.groups)[:SHOWN_GROUPS]:
        rows = reference.rows.where(reference.rows.groups == group)
        scores, labels, sizes = rows.scores, rows.labels, np.bincount(rows.labels)
        smallest = sorted(np.argsort(sizes)[:_SHOWN_CLASSES])
        counts = ", ".join(f"{sizes[at]:,} {classes[at]}" for at in smallest)
        counts += ", ..." if len(classes) > _SHOWN_CLASSES else ""
        if rows.weights is not None:
            worth = class_sizes(labels, rows.weights)[smallest]
            counts += f"; as weighted, worth about {', '.join(f'{size:,.0f}' for size in worth)}"
        areas = [
            roc_auc_score(labels == at, scores[:, at], sample_weight=rows.weights)
            for at in range(len(classes))
        ]
        accuracy = np.average(scores.argmax(axis=1) == labels, weights=rows.weights)
        text = (
            f"{len(labels):,} rows ({counts}); accuracy {percent(accuracy)}, "
            f"{'AUC' if len(classes) == 2 else 'mean AUC'} {np.mean(areas):.3f}"
        )
        yield Finding("reference", "ok", group_prefix(reference, group) + text)
    yield from (Finding("reference", "warning", warning) for warning in reference.warnings)
    if reason := reference.no_fit_check:
        yield Finding("reference", "warning", f"no fit check is possible: {reason}")


def group_prefix(reference: FittedReference, group: str) -> str:
    return f"{reference.settings.reference_by} = {group}: " if group else ""
