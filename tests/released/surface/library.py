"""The public library's names, modules and signatures. A release's Python runs it as a script."""

import dataclasses
import inspect
import json
from importlib import import_module

from monitor import quantifiers

# What docs/library.md names, besides the exports of monitor.quantifiers.
DOCUMENTED = (
    "monitor.errors.UserError",
    "monitor.quantifiers.emq.MAE",
    "monitor.quantifiers.corrected.Corrected",
)
METHODS = ("fit", "predict", "estimate", "save_quantifier", "get_params", "set_params", "EM")


def describe():
    described = {}
    for path in (*(f"monitor.quantifiers.{name}" for name in quantifiers.__all__), *DOCUMENTED):
        module, _, name = path.rpartition(".")
        member = getattr(import_module(module), name)
        described[path] = _member(member)
        if path not in DOCUMENTED:
            described[path]["module"] = member.__module__
    return described


def _member(member):
    if not isinstance(member, type):
        return _signature(member)
    if issubclass(member, Exception):
        return {"is a ValueError": issubclass(member, ValueError)}
    if dataclasses.is_dataclass(member):
        return _signature(member)
    methods = [name for name in METHODS if hasattr(member, name)]
    return _signature(member) | {name: _signature(getattr(member, name)) for name in methods}


def _signature(function):
    """The list of required parameters may not grow, while the other two may."""
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        and parameter.name not in ("self", "cls")
    ]
    return {
        "required": [p.name for p in parameters if p.default is p.empty],
        "defaults": {
            p.name: getattr(p.default, "__name__", repr(p.default))
            for p in parameters
            if p.default is not p.empty
        },
        "positions": {p.name: i for i, p in enumerate(parameters) if p.kind != p.KEYWORD_ONLY},
    }


if __name__ == "__main__":
    print(json.dumps(describe()))
