"""The routes for reviewers: events out, labels in. Their docstrings are part of /openapi.json."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Query, Request, Response

from monitor.engine.registration import RegisteredMonitor
from monitor.engine.review import give_labels, waiting_events
from monitor.errors import UnavailableError, UserError
from monitor.labels.given import Outcome
from monitor.reports.reader import check_storable
from monitor.serve.api.answers import refuse_repeats
from monitor.serve.api.bodies import read_body
from monitor.serve.api.json_rows import read_json_rows
from monitor.serve.api.models import Problem
from monitor.serve.api.posted_labels import ignored_keys, named_monitor, read_labels
from monitor.serve.api.review_models import (
    Audit,
    AuditEvent,
    AuditParameters,
    AuditProgress,
    LabelParameters,
    LabelProblem,
    LabelReceipt,
)
from monitor.serve.guard import Access
from monitor.serve.refusal import RefusalError
from monitor.serve.snapshot import Snapshot
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store import audit_answers, review_queue
from monitor.times import Clock

# A post is one transaction, and ingest waits for it. The bytes leave 400 for each row.
MAX_LABELS, MAX_BODY_BYTES = 10_000, 4_000_000
_CONCURRENT_REQUESTS = 2  # Apart from the queries, so that a slow report delays no reviewer.
_ACCEPTED = {outcome for outcome in Outcome if outcome.value in LabelReceipt.model_fields}
_WITHHELD = "shown fields and links are given only for server.write_token"
_LABELS_BODY = {
    "required": True,
    "content": {
        "application/json": {"example": [{"id": "a1", "label": "spam", "reviewer": "kim"}]},
        "application/x-ndjson": {"example": '{"id": "a1", "label": "cannot tell"}\n'},
    },
}


def create_review_api(
    snapshots: SnapshotCache, access: Access, clock: Clock, on_labels: Callable[[str], None]
) -> APIRouter:
    """`on_labels` gets the name of a monitor whose labels may have changed."""
    api = APIRouter(
        prefix="/api/v1", responses={"4XX": {"model": Problem}, 503: {"model": Problem}}
    )
    limiter = anyio.CapacityLimiter(_CONCURRENT_REQUESTS)

    async def require_writer_to_hold(
        request: Request, refusal: Annotated[RefusalError | None, Depends(access.write_refusal)]
    ) -> None:
        if refusal and "holder" in request.query_params:
            raise refusal

    readers = [Depends(require_writer_to_hold), Depends(access.require_reader)]

    @api.get("/audit", operation_id="audit", dependencies=readers)
    async def audit(
        request: Request,
        response: Response,
        query: Annotated[AuditParameters, Query()],
        refusal: Annotated[RefusalError | None, Depends(access.write_refusal)],
    ) -> Audit:
        """The events that wait for a label. Without `holder`, it changes nothing."""
        refuse_repeats(request)
        check_storable(query.holder)
        response.headers["Cache-Control"] = "no-store"  # Shown fields stay off the browser's disk.
        arguments = snapshots.current, query, refusal is None, clock()
        return await anyio.to_thread.run_sync(_audit, *arguments, limiter=limiter)

    @api.post(
        "/labels",
        operation_id="labels",
        dependencies=[Depends(access.require_writer)],
        openapi_extra={"requestBody": _LABELS_BODY},
    )
    async def labels(request: Request, query: Annotated[LabelParameters, Query()]) -> LabelReceipt:
        """Store labels. A row has `id` and `label`.

        It may have `reviewer`, `probability` and `labelled_at`.
        A bad row is reported and the others count. It is safe to repeat.
        """
        refuse_repeats(request)
        body = await read_body(request, MAX_BODY_BYTES)
        arguments = snapshots.current, query, body, int(clock())
        receipt = await anyio.to_thread.run_sync(_store, *arguments, limiter=limiter)
        on_labels(receipt.monitor)
        return receipt

    return api


def _choose(snapshot: Snapshot, name: str | None, joining: bool) -> RegisteredMonitor:
    """The named monitor, or else the only one that is best set up for labels."""
    if not snapshot.monitors:
        raise UnavailableError("the daemon is starting")
    every = [monitor.registered for monitor in snapshot.select(name)]
    fitting = (
        [m for m in every if m.config.labels.budget or (joining and m.config.labels.join_for)]
        or [m for m in every if m.config.fields.id]
        or every
    )
    if len(fitting) > 1:
        names = [monitor.config.name for monitor in fitting]
        detail = f"several monitors fit ({', '.join(names)}): choose one with ?monitor=NAME"
        raise RefusalError(400, detail, monitors=names)
    return fitting[0]


def _audit(snapshot: Snapshot, query: AuditParameters, writer: bool, now: float) -> Audit:
    whole = _choose(snapshot, query.monitor, joining=False)
    progress = {each.config.class_place: _progress(each, int(now)) for each in whole.by_class}
    places = [each.class_place for each in whole.config.classes_named(query.class_name)]
    monitor = whole.by_class[next((at for at in places if progress[at].waiting), places[0])]
    config = monitor.config
    waiting = waiting_events(monitor, query.limit, int(now), query.holder) if query.limit else []
    learners = {*monitor.reference.adaptive, *monitor.reference.filtering}
    return Audit(
        monitor=config.name,
        monitors=[each.config.name for each in snapshot.monitors if each.config.labels.budget],
        classes=config.classes,
        class_name=config.only_class,
        waiting_by_class={
            name: progress[place].waiting
            for place, name in enumerate(whole.config.classes)
            if whole.parts
        },
        budget=config.labels.budget,
        every_seconds=config.labels.every,
        quantifier=next((name for name in monitor.reference.names if name in learners), None),
        now=now,
        progress=progress[config.class_place],
        events=[
            AuditEvent(
                id=event.id,
                time=event.time,
                probability=None if query.holder else event.probability,
                fields=event.fields if writer else None,
                link=event.link if writer else None,
            )
            for event in waiting
        ],
        withheld=None if writer else _WITHHELD,
    )


def _progress(monitor: RegisteredMonitor, now: int) -> AuditProgress:
    with monitor.database.read() as connection:
        waiting = review_queue.count(connection, monitor.id, now - monitor.config.labels.show_for)
        labelled, cannot_tell = audit_answers.count(connection, monitor.id)
    return AuditProgress(waiting=waiting, labelled=labelled, cannot_tell=cannot_tell)


def _store(snapshot: Snapshot, query: LabelParameters, body: bytes, now: int) -> LabelReceipt:
    """Raises RefusalError if there are rows and every one is refused."""
    sent = read_json_rows(body, "labels", MAX_LABELS)
    if len(sent.rows) > MAX_LABELS:
        raise RefusalError(413, f"there are over {MAX_LABELS:,} rows: send them in parts")
    name = query.monitor or named_monitor([sent.shared]) or named_monitor(sent.rows)
    monitor = _choose(snapshot, name, joining=True)
    rows = read_labels(sent.rows, {"reviewer": query.reviewer, **sent.shared}, monitor.config, now)
    given = [row.label for said in rows for row in said if row.label]
    if given and not (monitor.config.fields.id or any(label.event for label in given)):
        raise UserError(
            f"labels find their events by id, and monitor {monitor.config.name!r} has none: "
            'set fields = { id = "..." }, or give each label its event\'s time and scores'
        )
    outcomes = iter(give_labels(monitor, given, now) if given else ())
    counts: Counter[str] = Counter()
    problems = []
    for number, row in ((at, row) for at, said in enumerate(rows, 1) for row in said):
        outcome = next(outcomes) if row.label else None
        problem = outcome.explanation if outcome and outcome not in _ACCEPTED else row.problem
        if problem and row.label and monitor.parts:
            problem = f"{monitor.config.classes[row.label.class_place]}: {problem}"
        if problem:
            problems.append(LabelProblem(row=number, id=row.id, detail=problem))
        else:
            counts[outcome.value if outcome else "blank"] += 1
    receipt = LabelReceipt(
        monitor=monitor.config.name,
        refused=len(problems),
        problems=problems,
        ignored_keys=ignored_keys(sent.rows, sent.shared, monitor.config),
        **counts,
    )
    if problems and not counts:
        detail = f"no label was stored. Row 1: {problems[0].detail}"
        raise RefusalError(400, detail, None, **receipt.model_dump())
    return receipt
