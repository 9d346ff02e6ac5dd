"""`prevmon audit import`: store the reviewers' labels and amend the windows that they bear on."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.audit_export import audit_lock, stored_state
from monitor.engine.evaluation import Evaluation
from monitor.engine.recipes import estimation_settings, load_reference
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UserError
from monitor.estimation.settings import EstimationSettings
from monitor.labels.audit_file import Answers, read_audit
from monitor.labels.design import AuditDesign, chances
from monitor.labels.randomness import why_not_random
from monitor.progress import Progress, no_progress
from monitor.quantifiers.sample import Labelled, Sample
from monitor.store import audit, estimates, monitors, panes, recipes, segments
from monitor.store.database import Database
from monitor.store.monitors import MonitorState
from monitor.times import format_time
from monitor.windows.segments import ALL


@dataclass(slots=True)
class Imported:
    """What an import did."""

    new: int
    corrected: int
    unchanged: int
    blank: int
    problems: list[str]
    warnings: list[str] = field(default_factory=list)


def import_labels(
    database: Database, config: MonitorConfig, path: Path, progress: Progress = no_progress
) -> Imported:
    """Rows with a problem are reported and left out. The others are stored, all or none."""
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
        after = _with_labels(before, answers, designs)
        relabelled = after["label"].ne_missing(before["label"])
        if relabelled.any():
            changed = relabelled | after["probability"].ne_missing(before["probability"])
            with writer.begin():
                _store(writer, state, after.filter(changed))
    new = int((relabelled & before["label"].is_null()).sum())
    result = Imported(
        new=new,
        corrected=int(relabelled.sum()) - new,
        unchanged=len(answers.labels) - int(relabelled.sum()),
        blank=len(answers.blank),
        problems=answers.problems,
    )
    if answers.labels:
        answered = after.filter(pl.col("id").is_in(list(answers.labels)))
        result.warnings += _doubts(after, answered, config)
        # Also when nothing changed: an earlier import may have been stopped before this step.
        _amend(database, config, state, answered, result.warnings, progress)
    return result


def _with_labels(
    events: pl.DataFrame, answers: Answers, designs: list[AuditDesign]
) -> pl.DataFrame:
    """New labels change their export's response, and so the chance of every label near them."""
    given = pl.Series([answers.labels.get(each) for each in events["id"].to_list()], dtype=pl.Int64)
    events = events.with_columns(label=pl.coalesce(given, "label"))
    exports, labelled = events["export"].to_numpy(), events["label"].is_not_null().to_numpy()
    responses = np.bincount(exports, labelled) / np.bincount(exports)
    probabilities = pl.Series(chances(designs, responses.tolist(), events))
    return events.with_columns(probability=pl.when(pl.col("label") >= 0).then(probabilities))


def _store(connection: sa.Connection, state: MonitorState, changed: pl.DataFrame) -> None:
    starts = changed.select("segments", pl.col("time") // state.step * state.step)
    panes.touch(connection, state.id, starts.explode("segments").unique().rows())
    audit.set_labels(connection, state.id, monitors.state(connection, state.id).revision, changed)


def _doubts(events: pl.DataFrame, answered: pl.DataFrame, config: MonitorConfig) -> list[str]:
    """A warning if the rows that were filled in are not a random share of their exports."""
    events = events.filter(pl.col("export").is_in(answered["export"].unique().to_list()))
    filled = events.filter(pl.col("label").is_not_null())
    every, ones = np.ones(len(events)), np.ones(len(filled))
    reason = why_not_random(
        Sample(events["scores"].to_numpy(), every, every),
        Labelled(filled["scores"].to_numpy(), filled["label"].to_numpy(), ones, ones),
        config.classes,
    )
    if reason is None:
        return []
    return [
        f"the rows with a label do not look like a random share of the export: {reason}. "
        "Fill the file in from the top, without sorting it or skipping the hard ones"
    ]


def _amend(
    database: Database,
    config: MonitorConfig,
    state: MonitorState,
    answered: pl.DataFrame,
    warnings: list[str],
    progress: Progress,
) -> None:
    """Evaluate as the daemon would, taking turns with it. The file's recipe is not stored here."""
    first, last = answered["time"].sort().gather([0, -1]).to_list()
    with database.read() as connection:
        everything = segments.ids(connection, state.id, [ALL])[ALL]
        newest = state.evaluated_through or 0
        latest = estimates.recipes_used(connection, {everything: (newest, newest)})
        recipe_id = max(latest.values() or recipes.reaches(connection, state.id))
        recipe = load_reference(connection, recipe_id)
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
    evaluation = Evaluation(RegisteredMonitor(config, state.id, database, recipe, recipe_id))
    evaluation.run(wait=True, progress=progress)
