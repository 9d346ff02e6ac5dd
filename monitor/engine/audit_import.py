"""`prevmon audit import`: store the reviewers' labels and amend the windows that they bear on."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.audit_export import audit_lock, stored_state
from monitor.engine.evaluation import Evaluation
from monitor.engine.references import estimation_settings
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UserError
from monitor.labels.audit_file import Answers
from monitor.labels.exports import response_warning, with_labels
from monitor.progress import Progress, no_progress
from monitor.store import audit, estimates, monitors, panes, recipes, segments
from monitor.store.database import Database
from monitor.store.monitors import MonitorState
from monitor.times import format_time
from monitor.windows.segments import ALL

ReadAnswers = Callable[[list[str]], Answers]  # Takes the ids of all the exported events.


@dataclass(frozen=True, slots=True)
class ImportResult:
    new: int
    corrected: int
    unchanged: int
    blank: int
    problems: list[str]
    warnings: list[str]


def import_labels(
    database: Database, config: MonitorConfig, read: ReadAnswers, progress: Progress = no_progress
) -> ImportResult:
    """Store an audit file's labels, all or none. Rows with a problem are reported and left out."""
    state = stored_state(database, config)
    label_users = estimation_settings(config).label_users  # A bad parameter fails before a write.
    with database.locked(audit_lock(config)) as writer:
        with database.read() as reader:
            designs = audit.designs(reader, state.id)
            before = audit.exported(reader, state.id, len(config.classes))
        if not designs:
            raise UserError(
                f"nothing was exported for monitor {config.name!r}: labels count only for events "
                "that `prevmon audit export` chose"
            )
        answers = read(before["id"].to_list())
        after = with_labels(before, answers.labels, designs)
        relabelled = after["label"].ne_missing(before["label"])
        if relabelled.any():
            changed = relabelled | after["probability"].ne_missing(before["probability"])
            with writer.begin():
                _store(writer, state, after.filter(changed))
    warnings = []
    if answers.labels:
        answered = after.filter(pl.col("id").is_in(list(answers.labels)))
        exports = after.filter(pl.col("export").is_in(answered["export"].unique().to_list()))
        # Also when nothing changed: an earlier import may have been stopped before this step.
        unused = _amend(database, config, state, answered, label_users, progress)
        doubts = response_warning(exports, config.classes), unused, _too_old(state, answered)
        warnings = [each for each in doubts if each]
    new, total = int((relabelled & before["label"].is_null()).sum()), int(relabelled.sum())
    unchanged = len(answers.labels) - total
    return ImportResult(new, total - new, unchanged, len(answers.blank), answers.problems, warnings)


def _too_old(state: MonitorState, answered: pl.DataFrame) -> str | None:
    if not (count := int((answered["time"] < (state.earliest_event or 0)).sum())):
        return None
    return (
        f"{count:,} of these labels are for events older than retention, so they count only as "
        "far as their panes are left. Import sooner, or keep panes for longer"
    )


def _store(connection: sa.Connection, state: MonitorState, changed: pl.DataFrame) -> None:
    revision = monitors.begin_revision(connection, state.id).revision
    starts = changed.select("segments", pl.col("time") // state.step * state.step)
    panes.mark_changed(connection, state.id, revision, starts.explode("segments").unique().rows())
    audit.set_labels(connection, state.id, revision, changed)


def _amend(
    database: Database,
    config: MonitorConfig,
    state: MonitorState,
    answered: pl.DataFrame,
    label_users: list[str],
    progress: Progress,
) -> str | None:
    """Amend the labels' windows. Returns a warning if some were made without regard to labels."""
    first, last = answered["time"].sort().gather([0, -1]).to_list()
    with database.read() as connection:
        everything = segments.ids(connection, state.id, [ALL])[ALL]
        newest = state.evaluated_through or 0
        latest = estimates.recipes_used(connection, {everything: (newest, newest)})
        # The newest stored recipe, so that an import never changes the settings.
        recipe_id = max(latest.values() or recipes.reaches(connection, state.id))
        reference = recipes.load(connection, recipe_id)
        used = estimates.recipes_used(connection, {everything: (first + 1, last + state.step)})
        settings = recipes.settings(connection, set(used.values()))
    evaluation = Evaluation(RegisteredMonitor(config, state.id, database, reference, recipe_id))
    evaluation.run(wait=True, progress=progress)
    recompute = f"`prevmon recompute --since {format_time(first)}`"
    if not label_users:
        return (
            "no quantifier of this monitor uses labels. Add a [[monitor.quantifier]] with "
            f'method = "auto" and without adapt = false, then run {recompute}'
        )
    if not all(each.label_users for each in settings):
        return f"some of these windows were made without regard to labels: run {recompute}"
    return None
