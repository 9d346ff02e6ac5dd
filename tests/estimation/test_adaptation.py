"""The basis of a window whose reference groups rest on different things."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.estimation.adaptation import Past, adapt
from monitor.estimation.assessment import Assessment
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import ReferenceRows
from testkit.adaptive import Stream, draw, fit


@pytest.mark.parametrize(
    ("size", "drift", "basis", "note"),
    [
        (5, 0, "labels", None),
        (3_000, 0, "labels", "50.0% of the events are in reference groups without labels."),
        (3_000, 1, "hedged", "The scores contradict label shift"),
    ],
)
def test_labels_in_one_group_are_the_basis_unless_another_is_hedged(size, drift, basis, note):
    rng = np.random.default_rng(0)
    single = fit(draw(rng, 2_000, 0.5))
    scores, labels = (
        np.concatenate([each] * 2) for each in (single.rows.scores, single.rows.labels)
    )
    rows = ReferenceRows(scores, labels, np.repeat(["a", "b"], 2_000))
    reference = FittedReference(replace(single.settings, reference_by="group"), rows, "reference")
    groups = {
        "a": draw(rng, 3_000, 0.1, drift=1, labels=200),
        "b": draw(rng, size, 0.1, drift=drift),
    }
    evidence = {("auto", name): Stream(single).evidence(own) for name, own in groups.items()}
    window = Assessment(0, 0, np.empty(0), [3_000, size], evidence=evidence)
    adapt(reference, {"all": window}, Past())
    assert window.estimates["auto"].basis == basis
    assert note in window.notes["auto"] if note else window.notes == {}
