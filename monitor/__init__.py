"""Prevalence monitoring for classified event streams.

`estimate`, `compare` and `history` take and give data frames. `monitor.quantifiers` has the
methods as scikit-learn estimators.
"""

from monitor.errors import EstimateWarning, UserError

TYPE_CHECKING = False  # Importing `typing` for it would take longer than all the rest.
if TYPE_CHECKING:
    from monitor.frames.comparing import compare
    from monitor.frames.estimating import estimate
    from monitor.frames.stored import history

__all__ = ["EstimateWarning", "UserError", "compare", "estimate", "history"]

# No module of this package may have one of these names: importing it would replace the function.
_MODULES = {"compare": "comparing", "estimate": "estimating", "history": "stored"}

if not TYPE_CHECKING:  # Or a type checker would take any misspelt name for valid.

    def __getattr__(name: str) -> object:
        """Each function is loaded when it is first used."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"monitor.frames.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
