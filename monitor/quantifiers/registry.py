"""The methods by the names that the configuration and the command line give them."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from monitor.errors import UserError
from monitor.spelling import suggestion

if TYPE_CHECKING:
    from monitor.quantifiers.base import Quantifier

METHODS: dict[str, tuple[str, str]] = {
    "auto": ("auto", "Auto"),
    "anchored": ("anchored", "Anchored"),
    "cc": ("counting", "CC"),
    "pcc": ("counting", "PCC"),
    "ac": ("adjusted", "AC"),
    "pac": ("adjusted", "PAC"),
    "emq": ("emq", "EMQ"),
    "hdy": ("matching", "HDy"),
    "dys": ("matching", "DyS"),
    "ord": ("matching", "ORD"),
    "sord": ("matching", "SORD"),
    "cdfy": ("matching", "CDFy"),
    "quanty": ("matching", "QUANTy"),
    "ms": ("median_sweep", "MS"),
    "kdey": ("kdey", "KDEy"),
}
"""Each method's module in this package, and its class. A new method needs one line here."""

ALIASES = {"acc": "ac", "bbse": "ac", "pacc": "pac", "smm": "pac", "mm": "cdfy", "sld": "emq"}

_PYTHON_ONLY = {"learner", "criteria"}


def canonical(method: str) -> str:
    """The key in METHODS for a name or an alias, in any case."""
    name = method.strip().lower()
    name = ALIASES.get(name, name)
    if name not in METHODS:
        raise UserError(f"there is no method {method!r}: {suggestion(name, [*METHODS, *ALIASES])}")
    return name


def build(method: str, parameters: Mapping[str, Any]) -> "Quantifier":
    """An unfitted quantifier, with its parameters checked."""
    name = canonical(method)
    module, class_name = METHODS[name]
    kind: type[Quantifier] = getattr(import_module(f"{__package__}.{module}"), class_name)
    names = inspect.signature(kind).parameters.keys()
    known = names - _PYTHON_ONLY
    for key in parameters:
        if key not in names:
            advice = suggestion(key, known) if known else "it takes none"
            raise UserError(f"{name} has no parameter {key!r}: {advice}")
        if key in _PYTHON_ONLY:
            raise UserError(f"{key!r} is a Python object, so only the library can set it.")
    quantifier = kind(**parameters)
    quantifier._check_parameters()
    return quantifier


def parameters_of(quantifier: "Quantifier") -> dict[str, Any]:
    """As `get_params(deep=False)`, which the quantifiers of `prevmon` lack: see `scikit_learn`."""
    names = sorted(inspect.signature(type(quantifier)).parameters)
    return {name: getattr(quantifier, name) for name in names}
