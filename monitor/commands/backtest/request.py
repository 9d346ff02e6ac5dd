"""What a backtest is asked, what its trials share, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from monitor.commands.backtest.assumptions import Assumptions
from monitor.commands.backtest.scoring import BacktestRow
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.estimation.recipe import EstimationSettings, ReferenceRows
from monitor.events.schema import EventSchema
from monitor.progress import Progress


@dataclass(frozen=True, slots=True)
class BacktestRequest:
    """The options of `prevmon backtest`. It needs either `config` or `reference`."""

    config: Config | None
    monitor: str | None
    reference: Path | None
    classes: str | None
    events: Sequence[str]
    resample: bool
    methods: Sequence[str]
    windows: Sequence[str]
    label_field: str | None
    label_share: float
    reference_weight: str | None = None
    form: Mapping[str, Any] = field(default_factory=dict)
    """With `reference`, the keys of `[[monitor]]` that say how the scores are written."""
    class_name: str | None = None


@dataclass(frozen=True, slots=True)
class Backtest:
    """A row for each window and method, remarks that end with the advice, and the level used."""

    rows: list[BacktestRow]
    remarks: list[str]
    confidence: float


@dataclass(frozen=True)
class Setup:
    """What both kinds of trial start from."""

    request: BacktestRequest
    schema: EventSchema
    settings: EstimationSettings
    rows: ReferenceRows
    file: str
    progress: Progress
    remarks: list[str]
    """Those that reading the reference and the events has called for."""

    @property
    def monitor(self) -> MonitorConfig | None:
        return self.schema if isinstance(self.schema, MonitorConfig) else None

    @cached_property
    def assumptions(self) -> Assumptions:
        return Assumptions(self.settings, self.rows, self.file, self.schema.weight_kind)
