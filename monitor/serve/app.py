"""Everything that the daemon serves over HTTP."""

from collections.abc import Callable
from pathlib import Path

import anyio
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse

from monitor.config.root import ServerConfig
from monitor.errors import UnavailableError, UserError
from monitor.serve.api.answers import CONCURRENT_QUERIES, compressed
from monitor.serve.api.compare import create_compare_api
from monitor.serve.api.core import create_api
from monitor.serve.api.events import Inboxes, create_events_api
from monitor.serve.api.next_step import create_next_step_api
from monitor.serve.api.overview import create_overview_api
from monitor.serve.api.report import create_report_api
from monitor.serve.api.review import create_review_api
from monitor.serve.api.segments import create_segments_api
from monitor.serve.api.series import create_series_api
from monitor.serve.api.slow_answers import SlowAnswers
from monitor.serve.guard import Access, BrowserGuard
from monitor.serve.health import Health
from monitor.serve.metrics import CONTENT_TYPE, render_health, render_problems, version
from monitor.serve.refusal import RefusalError
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.times import Clock

_PAGE = Path(__file__).parent / "page"
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_READ = ["GET", "HEAD"]
_RETRY_AFTER = {"Retry-After": "5"}  # seconds; as often as the page polls


def create_app(
    snapshots: SnapshotCache,
    health: Callable[[], Health],
    clock: Clock,
    config: ServerConfig,
    loopback: bool,
    on_labels: Callable[[str], None],
    inboxes: Inboxes,
) -> FastAPI:
    """The application. The tokens guard everything that holds data: `/metrics` and `/api`."""
    app = FastAPI(
        title="prevalence-monitor",
        summary="Estimates, history, alerts and labels. Times are RFC 3339 in UTC.",
        version=version(),
        docs_url=None,  # both viewers load their code from another site
        redoc_url=None,
    )
    app.state.query_limiter = anyio.CapacityLimiter(CONCURRENT_QUERIES)
    app.add_middleware(BrowserGuard, private_names_only=loopback and config.token is None)
    access = Access(config)
    needs_token = [Depends(access.require_reader)]
    app.include_router(create_events_api(inboxes, access))
    slow = SlowAnswers(snapshots, clock)
    for reading in (
        create_api(snapshots, health, clock),
        create_segments_api(snapshots),
        create_series_api(snapshots, clock),
        create_report_api(snapshots, slow, clock),
        create_compare_api(snapshots, slow, clock),
        create_overview_api(snapshots, slow),
        create_next_step_api(snapshots, clock),
    ):
        app.include_router(reading, dependencies=needs_token)
    app.include_router(create_review_api(snapshots, access, clock, on_labels))
    _add_pages(app)
    _add_error_answers(app)

    # These three are coroutines that never wait, so no query can be ahead of them in a queue.
    @app.api_route("/metrics", methods=_READ, include_in_schema=False, dependencies=needs_token)
    async def metrics(request: Request) -> Response:
        snapshot, now = snapshots.current, health()
        body = snapshot.metrics + render_problems(snapshot, now, clock()) + render_health(now)
        return compressed(request, body, CONTENT_TYPE)

    @app.api_route("/healthz", methods=_READ, include_in_schema=False)
    async def healthz() -> Response:
        now = health()
        return _probe("stalled" if now.stalled else "failing" if now.failing else None)

    @app.api_route("/readyz", methods=_READ, include_in_schema=False)
    async def readyz() -> Response:
        now = health()
        if not now.database_up:
            return _probe("the database is away")
        return _probe(None if now.ready else "starting or stopping")

    return app


def _probe(fault: str | None) -> Response:
    """A probe needs no token, so `fault` must be fixed words that give nothing away."""
    return PlainTextResponse(f"{fault or 'ok'}\n", 503 if fault else 200)


def _add_pages(app: FastAPI) -> None:
    """Serve them from memory, so that an upgrade under a running daemon cannot mix versions."""

    def add(url: str, content: bytes, media_type: str) -> None:
        async def file(_: Request) -> Response:
            return Response(content, media_type=media_type)

        app.add_route(url, file, methods=_READ, include_in_schema=False)

    add("/", (_PAGE / "index.html").read_bytes(), "text/html")
    add("/review", (_PAGE / "review.html").read_bytes(), "text/html")
    for path in _PAGE.rglob("*"):
        if path.suffix in _MEDIA_TYPES:
            url = f"/page/{path.relative_to(_PAGE).as_posix()}"
            add(url, path.read_bytes(), _MEDIA_TYPES[path.suffix])


def _add_error_answers(app: FastAPI) -> None:
    @app.exception_handler(RefusalError)
    async def refused(_: Request, error: RefusalError) -> Response:
        return error.response

    @app.exception_handler(UserError)
    async def mistaken(_: Request, error: UserError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        faults = [
            f"{fault['loc'][-1]}: "
            + ("no such parameter" if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        ]
        return JSONResponse({"detail": "; ".join(faults) + " (see /openapi.json)"}, 400)

    @app.exception_handler(UnavailableError)
    async def unavailable(_: Request, error: UnavailableError) -> Response:
        return JSONResponse({"detail": str(error)}, 503, _RETRY_AFTER)
