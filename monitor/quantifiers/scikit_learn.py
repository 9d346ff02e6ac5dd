"""Whether quantifiers are scikit-learn estimators in this process. For a library's user they are.

Importing scikit-learn takes longer than all the other libraries together. `prevmon` hands its
quantifiers to nobody and uses nothing that they would inherit, so it does without.
"""

_is_wanted = True


def do_without() -> None:
    """For a program's entry point, before any quantifier is imported. It cannot be undone."""
    global _is_wanted
    _is_wanted = False


def estimator_base() -> type:
    """The class that `Quantifier` derives from."""
    if not _is_wanted:
        return _NoEstimator
    from sklearn.base import BaseEstimator

    return BaseEstimator


class _NoEstimator:
    pass
