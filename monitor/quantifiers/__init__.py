"""Quantifiers: estimators of class prevalence from a classifier's scores.

The classes load on first use, so that importing `sample` or `grid` does not load scikit-learn.
"""

from importlib import import_module
from typing import Any

from monitor.quantifiers.registry import METHODS

_MODULES = {name: module for module, name in METHODS.values()} | {
    "DistributionMatching": "monitor.quantifiers.matching",
    "Estimate": "monitor.quantifiers.sample",
    "Quantifier": "monitor.quantifiers.base",
    "load_quantifier": "monitor.quantifiers.base",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
