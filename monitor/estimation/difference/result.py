"""What a comparison of two sets of events gives."""

from dataclasses import dataclass

from monitor.quantifiers.sample import Array, Basis


@dataclass(frozen=True, slots=True)
class Difference:
    """These events' rates less the others'. Each array has one value for each class."""

    prevalence: Array
    against: Array
    difference: Array
    lower: Array
    upper: Array
    pvalue: Array
    """Two-sided, of no difference."""
    basis: Basis | None
    """None for counts that correct nothing."""
    assumes_alike: bool
    """Whether it assumes that the classifier errs alike on both sides."""
    note: str | None = None
