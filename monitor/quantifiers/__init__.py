"""Quantifiers: estimators of class prevalence from a classifier's scores.

The classes load on first use, so that importing `sample` or `grid` does not load scikit-learn.
Editors and type checkers read them from `__init__.pyi`.

A saved quantifier is a pickle, which names modules, classes, attributes and a few functions of
this package. Renaming any of them breaks the files that users have saved.
"""

from importlib import import_module
from typing import Any

from monitor.quantifiers.registry import METHODS

_MODULE_OF = {class_name: module for module, class_name in METHODS.values()} | {
    "Basis": "sample",
    "DistributionMatching": "matching",
    "Estimate": "sample",
    "Quantifier": "base",
    "load_quantifier": "base",
}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
