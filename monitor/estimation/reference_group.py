"""The quantifiers and the fit check of the reference rows that share a value of `reference_by`."""

from monitor.errors import UserError
from monitor.estimation.reference_rows import ReferenceRows
from monitor.estimation.settings import EstimationSettings
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.diagnosis import diagnose
from monitor.quantifiers.fit_check import FitCheck


class ReferenceGroup:
    """Fits on creation. A quantifier that cannot be fitted stops no other.

    Without `reference_by`, the whole reference is one group. `place` names it in messages.
    """

    def __init__(self, rows: ReferenceRows, settings: EstimationSettings, place: str) -> None:
        self.rows = rows
        try:
            doubts = diagnose(rows.scores, rows.labels, settings.classes)
        except UserError as error:
            raise UserError(f"{place}: {error}") from None
        self.fit_check = FitCheck(rows.scores, rows.labels, classes=settings.classes)
        self.quantifiers: dict[str, Quantifier] = {}
        self.unfitted: dict[str, str] = {}
        """Why each of the other quantifiers could not be fitted."""
        for wanted in settings.quantifiers:
            try:
                fitted = wanted.build().fit(rows.scores, rows.labels)
            except Exception as error:
                self.unfitted[wanted.name] = f"{wanted.name} cannot be fitted: {error}"
                doubts.append(self.unfitted[wanted.name])
            else:
                self.quantifiers[wanted.name] = fitted
                doubts += [f"{wanted.name}: {doubt}" for doubt in fitted.method_warnings_]
        self.warnings = [f"{place}: {doubt}" for doubt in doubts]
