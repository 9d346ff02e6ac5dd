"""Fitted references, from the configuration or from the database.

A recipe is the stored form of a fitted reference: its rows and its settings. Each estimate names
its recipe, so that a late event amends it with the reference that made it.
"""

import hashlib

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.reference_rows import ReferenceRows
from monitor.estimation.settings import EstimationSettings, QuantifierSettings
from monitor.events.reference import read_reference
from monitor.store import recipes


def estimation_settings(monitor: MonitorConfig) -> EstimationSettings:
    """The monitor's settings, with its quantifiers' parameters checked and spelled out."""
    quantifiers = []
    for index, table in enumerate(monitor.quantifiers):
        try:
            checked = QuantifierSettings.with_defaults(table.label, table.method, table.parameters)
        except UserError as error:
            raise UserError(f"quantifier[{index}]: {error}") from None
        quantifiers.append(checked)
    return EstimationSettings(
        list(monitor.classes),
        monitor.window.size,
        monitor.window.min_events,
        monitor.confidence,
        monitor.reference_by,
        quantifiers,
    )


def fit_reference(monitor: MonitorConfig) -> FittedReference:
    """Read the monitor's reference and fit its quantifiers. This needs no database."""
    settings = estimation_settings(monitor)
    reference = read_reference(monitor.reference, monitor)
    fitted = FittedReference(settings, ReferenceRows.of(reference), str(monitor.reference))
    fitted.warnings[:0] = reference.warnings
    return fitted


def fit_references(config: Config) -> list[FittedReference]:
    """One for each monitor, or one UserError that names every monitor at fault."""
    fitted, problems = [], []
    for index, monitor in enumerate(config.monitors):
        place = f"{config.origin}: monitor[{index}]."
        try:
            estimation_settings(monitor)  # Its errors name their own key.
            place += "reference: "
            fitted.append(fit_reference(monitor))
        except UserError as error:
            problems.append(f"{place}{error}")
    if problems:
        raise UserError("\n".join(problems))
    return fitted


def to_recipe(reference: FittedReference) -> recipes.Recipe:
    """The form in which the reference is stored."""
    settings, rows_digest = reference.settings, reference.rows.digest()
    return recipes.Recipe(
        digest=hashlib.sha256(f"{rows_digest}{settings.json_for_digest()}".encode()).hexdigest(),
        reference_digest=rows_digest,
        reference_file=reference.file,
        settings=settings.to_json(),
        reach=settings.size * reference.look_back,
        reference=reference.rows.to_bytes(),
    )


def load_reference(connection: sa.Connection, recipe_id: int) -> FittedReference:
    """Fit a stored recipe again."""
    recipe = recipes.load(connection, recipe_id)
    settings = EstimationSettings.from_json(recipe.settings)
    rows = ReferenceRows.from_bytes(recipe.reference)
    return FittedReference(settings, rows, recipe.reference_file)
