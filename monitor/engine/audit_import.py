"""`prevmon audit import`: store the reviewers' labels and amend the windows that they bear on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.audit_export import newest_recipe, stored_state
from monitor.engine.evaluation import Evaluation
from monitor.engine.labelling import BY_IMPORT, store_labels
from monitor.engine.references import estimation_settings
from monitor.engine.registration import RegisteredMonitor
from monitor.engine.stored_settings import why_replay
from monitor.events.rejects import listed, shown
from monitor.labels.audit_file import read_audit
from monitor.labels.exports import response_warning
from monitor.labels.given import GivenLabel, Outcome
from monitor.labels.keys import id_keys
from monitor.progress import Progress, no_progress
from monitor.store import audit, estimates, labels, monitors, recipes, segments
from monitor.store.database import Database
from monitor.store.monitors import MonitorState
from monitor.times import format_time
from monitor.windows.segments import ALL

_REFUSED = (Outcome.UNKNOWN, Outcome.CONTRADICTED, Outcome.CLOSED)


@dataclass(frozen=True, slots=True)
class ImportResult:
    new: int
    corrected: int
    unchanged: int
    blank: int
    problems: list[str]
    warnings: list[str]


class _Imported(NamedTuple):
    outcomes: Counter[Outcome]
    blank: int
    problems: dict[int, str]  # By row.
    warnings: list[str]


def import_labels(
    database: Database,
    config: MonitorConfig,
    path: Path,
    now: int,
    progress: Progress = no_progress,
) -> ImportResult:
    """Store a file's labels, all or none of a class. Rows with a problem are left out."""
    done = [_import(database, each, path, now, progress) for each in config.by_class()]
    warnings = [
        f"{own.only_class}: {warning}" if own.only_class else warning
        for own, each in zip(config.by_class(), done, strict=True)
        for warning in each.warnings
    ]
    problems = sorted({problem for each in done for problem in each.problems.items()})
    outcomes = sum((each.outcomes for each in done), Counter())
    return ImportResult(
        outcomes[Outcome.NEW],
        outcomes[Outcome.CORRECTED],
        outcomes[Outcome.UNCHANGED] + outcomes[Outcome.OUTDATED],
        sum(each.blank for each in done),
        [f"{path}: row {line}: {why}" for line, why in problems],
        warnings,
    )


def _import(
    database: Database, config: MonitorConfig, path: Path, now: int, progress: Progress
) -> _Imported:
    state = stored_state(database, config)
    label_users = estimation_settings(config).label_users  # A bad parameter fails before a write.
    with database.read() as reader:
        exported = audit.drawn_ids(reader, state.id)
    answers = read_audit(path, config.label_schema, exported, now)
    given = list(answers.labels.values())
    with database.write() as writer:
        state = monitors.begin_revision(writer, state.id)
        outcomes = store_labels(writer, state, config, given, BY_IMPORT, now)
    problems, stored = dict(answers.problems), []
    for line, label, outcome in zip(answers.labels, given, outcomes, strict=True):
        if outcome in _REFUSED:
            problems[line] = _why_refused(label, outcome, config)
        else:
            stored.append((label, outcome))
    with database.read() as reader:
        times, unfair = _events_of(reader, state, config, [label for label, _ in stored])
        doubts = [unfair, *_not_used(reader, config, stored), _too_old(state, times)]
    if times:
        # Also when nothing changed: an earlier import may have been stopped before this step.
        doubts.append(_amend(database, config, state, times, label_users, progress))
    return _Imported(Counter(outcomes), answers.blank, problems, list(filter(None, doubts)))


def _why_refused(label: GivenLabel, outcome: Outcome, config: MonitorConfig) -> str:
    if outcome is Outcome.UNKNOWN:
        whose = f"class {config.only_class!r}" if config.only_class else f"monitor {config.name!r}"
        return (
            f"id {shown(label.id)} was not exported for {whose}. To label any "
            "event by its id, set labels.join_for"
        )
    return f"id {shown(label.id)}. {outcome.explanation.removesuffix('.')}"


def _events_of(
    connection: sa.Connection,
    state: MonitorState,
    config: MonitorConfig,
    given: Sequence[GivenLabel],
) -> tuple[list[int], str | None]:
    """The sorted times of these labels' events, and a warning if their exports have gaps."""
    keys, classes = id_keys([label.id for label in given]).tolist(), len(config.classes)
    drawn = audit.by_keys(connection, state.id, classes, keys)
    drawn = drawn.filter(drawn["label"].is_not_null())
    joined = (
        label.given.event
        for label in labels.by_keys(connection, state.id, keys).values()
        if not label.in_audit
    )
    times = sorted([*drawn["time"], *(event.time for event in joined if event)])
    exports = audit.of_exports(connection, state.id, classes, set(drawn["export"]))
    return times, response_warning(exports, config.classes)


def _not_used(
    connection: sa.Connection, config: MonitorConfig, stored: Sequence[tuple[GivenLabel, Outcome]]
) -> list[str]:
    warnings = []
    if ids := [label.id for label, outcome in stored if outcome is Outcome.UNMATCHED]:
        why = why_replay(connection, config) or "they count once their events are read"
        warnings.append(f"{len(ids):,} labels match no event ({listed(ids[:3])}): {why}")
    if count := sum(outcome is Outcome.ON_EVENT for _, outcome in stored):
        warnings.append(f"{count:,} labels are not used, as their events came with labels")
    return warnings


def _too_old(state: MonitorState, times: Sequence[int]) -> str | None:
    if not (count := sum(time < (state.earliest_event or 0) for time in times)):
        return None
    return (
        f"{count:,} of these labels are for events older than retention, so they count only as "
        "far as their panes are left. Import sooner, or keep panes for longer"
    )


def _amend(
    database: Database,
    config: MonitorConfig,
    state: MonitorState,
    times: Sequence[int],
    label_users: list[str],
    progress: Progress,
) -> str | None:
    """Amend the labels' windows. Returns a warning if some were made without regard to labels."""
    first, last = times[0], times[-1]
    with database.read() as connection:
        everything = segments.ids(connection, state.id, [ALL])[ALL]
        recipe_id = newest_recipe(connection, state)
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
