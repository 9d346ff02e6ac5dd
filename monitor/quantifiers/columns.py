"""The names of a data frame's columns, from `fit` to `predict`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from monitor.errors import UserError
from monitor.quantifiers.sample import Array

_CALLER = 5  # The frame that called `predict` or `estimate`, counted from a warning's.


def column_names(X: Any) -> list[str] | None:
    """As in scikit-learn, a frame has names only if all of them are text."""
    names = list(getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def column_count(X: Any) -> int | None:
    """None for what is no table, such as a list of texts."""
    shape = getattr(X, "shape", None)
    if shape is None and isinstance(X, Sequence) and X:
        shape = (len(X), *np.shape(X[0]))
    return shape[1] if shape is not None and len(shape) > 1 else None


def class_columns(X: Any, classes: Array) -> list[Any] | None:
    """A frame's columns in the order of the classes, if they are named after them."""
    columns = {str(column): column for column in getattr(X, "columns", ())}
    for prefix in ("p_", "") if columns else ():
        names = [f"{prefix}{name}" for name in classes]
        if set(names) == columns.keys():
            return [columns[name] for name in names]
    return None


def as_fitted(X: Any, fitted: Sequence[str], classes: Array) -> Any:
    """Scores whose columns mean what those of `fit` did, which were named `fitted`."""
    names = column_names(X)
    if names == list(fitted) or class_columns(X, classes):
        return X
    if names is None:
        if (column_count(X) or 1) > 1:
            _warn("X does not have valid feature names", fitted, classes)
        return X
    if len(names) == len(set(names)) == len(fitted) and set(names) == set(fitted):
        return X[list(fitted)]
    if set(names).isdisjoint(fitted):
        _warn(f"X has the feature names {names}", fitted, classes)
    elif not _is_second_of_two(names, fitted, classes):
        raise UserError(
            "The feature names should match those that were passed during fit: "
            f"X has the columns {names}, and fit had {list(fitted)}."
        )
    return X


def _is_second_of_two(names: list[str], fitted: Sequence[str], classes: Array) -> bool:
    """Two classes' scores may come as both columns in one call, and as the second in another."""
    shorter, longer = sorted((names, list(fitted)), key=len)
    if len(classes) != 2 or (len(shorter), len(longer)) != (1, 2):
        return False
    by_class = (name for name in longer if name in (f"p_{classes[1]}", str(classes[1])))
    return shorter[0] == next(by_class, longer[1])


def _warn(what: str, fitted: Sequence[str], classes: Array) -> None:
    warnings.warn(
        f"{what}, but fit had {list(fitted)}. Its columns are taken by position, as the scores of "
        f"{classes.tolist()}, or of the second if there is one column.",
        stacklevel=_CALLER,
    )
