"""`prevmon audit import`: store the reviewers' labels and amend the windows that they bear on."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.audit_export import audit_lock, stored_state
from monitor.engine.evaluation import Evaluation
from monitor.engine.recipes import estimation_settings, load_reference
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UserError
from monitor.estimation.settings import EstimationSettings
from monitor.labels.audit_file import read_audit
from monitor.labels.exports import response_warning, with_labels
from monitor.progress import Progress, no_progress
from monitor.store import audit, estimates, monitors, panes, recipes, segments
from monitor.store.database import Database
from monitor.store.monitors import MonitorState
from monitor.times import format_time
from monitor.windows.segments import ALL


@dataclass(slots=True)
class ImportResult:
    """What an import did."""

    new: int
    corrected: int
    unchanged: int
    blank: int
    problems: list[str]
    warnings: list[str] = field(default_factory=list)


def import_labels(
    database: Database, config: MonitorConfig, path: Path, progress: Progress = no_progress
) -> ImportResult:
    """Store an audit file's labels, all or none. Rows with a problem are reported and left out."""
    state = stored_state(database, config)
    with database.locked(audit_lock(config)) as writer:
        with database.read() as reader:
            designs = audit.designs(reader, state.id)
            before = audit.exported(reader, state.id, len(config.classes))
        if not designs:
            raise UserError(
                f"nothing was exported for monitor {config.name!r}: labels count only for events "
                "that `prevmon audit export` chose"
            )
        answers = read_audit(path, config.name, config.classes, before["id"].to_list())
        after = with_labels(before, answers.labels, designs)
        relabelled = after["label"].ne_missing(before["label"])
        if relabelled.any():
            changed = relabelled | after["probability"].ne_missing(before["probability"])
            with writer.begin():
                _store(writer, state, after.filter(changed))
    new = int((relabelled & before["label"].is_null()).sum())
    result = ImportResult(
        new=new,
        corrected=int(relabelled.sum()) - new,
        unchanged=len(answers.labels) - int(relabelled.sum()),
        blank=len(answers.blank),
        problems=answers.problems,
    )
    if answers.labels:
        answered = after.filter(pl.col("id").is_in(list(answers.labels)))
        exports = after.filter(pl.col("export").is_in(answered["export"].unique().to_list()))
        if warning := response_warning(exports, config.classes):
            result.warnings.append(warning)
        # Also when nothing changed: an earlier import may have been stopped before this step.
        _amend(database, config, state, answered, result.warnings, progress)
    return result


def _store(connection: sa.Connection, state: MonitorState, changed: pl.DataFrame) -> None:
    starts = changed.select("segments", pl.col("time") // state.step * state.step)
    panes.touch(connection, state.id, starts.explode("segments").unique().rows())
    audit.set_labels(connection, state.id, monitors.state(connection, state.id).revision, changed)


def _amend(
    database: Database,
    config: MonitorConfig,
    state: MonitorState,
    answered: pl.DataFrame,
    warnings: list[str],
    progress: Progress,
) -> None:
    """Evaluate with the newest stored recipe, so that an import never changes the settings."""
    first, last = answered["time"].sort().gather([0, -1]).to_list()
    with database.read() as connection:
        everything = segments.ids(connection, state.id, [ALL])[ALL]
        newest = state.evaluated_through or 0
        latest = estimates.recipes_used(connection, {everything: (newest, newest)})
        recipe_id = max(latest.values() or recipes.reaches(connection, state.id))
        reference = load_reference(connection, recipe_id)
        used = estimates.recipes_used(connection, {everything: (first + 1, last + state.step)})
        settings = [recipes.load(connection, each).settings for each in set(used.values())]
    recompute = f"`prevmon recompute --since {format_time(first)}`"
    if not estimation_settings(config).label_users:
        warnings.append(
            "no quantifier of this monitor uses labels. Add a [[monitor.quantifier]] with "
            f'method = "anchored", then run {recompute}'
        )
    elif not all(EstimationSettings.from_json(each).label_users for each in settings):
        warnings.append(f"some of these windows were made without `anchored`: run {recompute}")
    evaluation = Evaluation(RegisteredMonitor(config, state.id, database, reference, recipe_id))
    evaluation.run(wait=True, progress=progress)
