"""Choose the trials that the user's files allow, and run them. No database is touched."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monitor.advice import Setting, named_as_options
from monitor.commands.backtest.assumptions import follows_the_scores
from monitor.commands.backtest.on_events import on_events
from monitor.commands.backtest.request import Backtest, BacktestRequest, Setup
from monitor.commands.backtest.resampled import resampled
from monitor.commands.backtest.survey import Survey, find_label_field, survey
from monitor.commands.backtest.trials import TooFewLabelsError
from monitor.commands.options import FORM_OPTIONS, parse_method, schema_from_options, state_codes
from monitor.config.estimates import DEFAULT_CONFIDENCE, DEFAULT_MIN_EVENTS
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.references import estimation_settings
from monitor.errors import UserError
from monitor.estimation.recipe import EstimationSettings, ReferenceRows
from monitor.events.form_watch import FormWatch
from monitor.events.reference import read_reference
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.progress import Progress, no_progress
from monitor.spelling import check_known

USUAL_METHODS = (
    *("auto", "cc", "pcc", "ac", "pac", "emq:calib_function=bcts"),
    *("hdy", "cdfy", "quanty", "kdey"),
)
_OPTIONS = {
    **FORM_OPTIONS,
    Setting.CLASSES: "--classes",
    Setting.REFERENCE_WEIGHT: "--reference-weight",
}


def backtest(request: BacktestRequest, progress: Progress = no_progress) -> Backtest:
    """Run on labelled events if there are any, and otherwise on the reference alone."""
    if request.resample and request.events:
        raise UserError("--resample uses only the reference: leave out the events, or the option")
    if path := request.reference:
        keys = {
            **request.form,
            "classes": request.classes,
            "reference_weight": request.reference_weight,
        }
        with named_as_options(_OPTIONS):
            schema = _one_class(schema_from_options(path, keys), request.class_name)
            return _Backtester(request, path, schema, progress).run()
    if request.reference_weight:
        raise UserError("--reference-weight goes with --reference: a monitor has reference_weight")
    if request.form:
        raise UserError("options for the scores' fields go with --reference: a monitor has its own")
    if request.classes or request.config is None:
        raise UserError("--classes goes with --reference: a monitor has its own")
    monitor = one_monitor(request.config, request.monitor)
    schema = _one_class(monitor, request.class_name)
    return _Backtester(request, monitor.reference, schema, progress).run()


def one_monitor(config: Config, name: str | None) -> MonitorConfig:
    monitor, *others = chosen = config.select(name)
    if others:
        raise UserError(f"choose a monitor with --monitor: {', '.join(m.name for m in chosen)}")
    return monitor


def _one_class(schema: EventSchema, name: str | None) -> EventSchema:
    """Each multi-label class has errors of its own, and so its own table and advice."""
    if not schema.multi_label:
        if name is not None:
            raise UserError(
                f"--class goes with {Setting.MULTI_LABEL}: other classes are tried together"
            )
        return schema
    if name is None:
        raise UserError(f"choose a class with --class: {', '.join(schema.classes)}")
    check_known("class", name, schema.classes)
    return schema.by_class()[schema.classes.index(name)]


class _Backtester:
    """Reads the events, and chooses between their labels and resampling."""

    def __init__(
        self, request: BacktestRequest, path: Path, schema: EventSchema, progress: Progress
    ) -> None:
        self._request, self._schema, self._progress = request, schema, progress
        self._reference = read = read_reference(path, schema)
        self._remarks = list(read.warnings)
        settings, rows = _settings(request, schema), ReferenceRows.of(read)
        self._setup = Setup(request, schema, settings, rows, str(path), progress, self._remarks)
        self._monitor = self._setup.monitor
        self._label = request.label_field or schema.fields.label

    def run(self) -> Backtest:
        request = self._request
        sources = self._monitor.sources if self._monitor else ()
        patterns = request.events or [each.file_pattern for each in sources if each.file_pattern]
        if not patterns:
            return resampled(self._setup, None)
        # Labels that nobody pointed to are used where they can be, and never cause an error.
        required = bool(request.events or self._label) and not request.resample
        counts_events = bool(request.windows) and all(map(str.isdecimal, request.windows))
        uses_labels = required or not (request.resample or counts_events)
        if uses_labels and self._schema.fields.label_probability:
            raise UserError(
                "labels drawn with unequal probabilities are not like the stream, so they cannot "
                "stand in for it. Use fully labelled events without fields.label_probability, or "
                "--resample"
            )
        try:
            events = self._survey(patterns, uses_labels)
        except UserError as error:
            if required:
                raise
            self._remarks.append(f"The monitor's events could not be used: {error}.")
            return resampled(self._setup, None)
        self._remarks += events.counts.about_selection()
        if events.labelled is not None and follows_the_scores(events.labelled):
            self._remarks.append(
                f"{self._field} follows the scores without an error, so it looks like the "
                "classifier's verdict and not the true class."
                + ("" if required else " To use it all the same, name it with --label-field.")
            )
            events = events if required else replace(events, labelled=None)
        if uses_labels and events.labelled is not None:
            try:
                return on_events(self._setup, events, events.labelled, self._label or "label")
            except TooFewLabelsError as error:
                if required or request.windows:
                    raise
                self._remarks.append(f"The labels in {self._field} are too few: {error}.")
        elif required:
            raise UserError(
                f"no event in {', '.join(patterns)} has a class in the field {self._field}. Name "
                "the field with --label-field, or use --resample, which needs only the reference"
            )
        elif events.labelled is not None:
            self._remarks.append(
                f"The events have labels in {self._field}. To measure on those, leave out "
                "--resample, and give any --window as a duration."
            )
        return resampled(self._setup, events)

    @property
    def _field(self) -> str:
        return shown(self._label or "label")

    def _survey(self, patterns: Sequence[str], every_label: bool) -> Survey:
        self._label = self._label or ("label" if self._schema.only_class else None)
        self._label = self._label or find_label_field(patterns, self._schema, self._progress)
        schema = self._schema.with_fields(label=self._label) if self._label else self._schema
        # A field that was only found to hold classes may hold the classifier's own.
        stated = schema if self._request.label_field else self._schema
        watch = FormWatch(stated, self._reference.scores, self._reference.labels)
        sources = self._monitor.sources if self._monitor else ()
        once_by_id = any(source.id_horizon for source in sources if source.file_pattern)
        events = survey(patterns, schema, self._progress, every_label, watch, once_by_id)
        given = self._monitor is not None or self._request.classes is not None
        self._remarks += state_codes(self._reference, watch, given)
        self._remarks += [f"Warning: {watch.warning}."] if watch.warning else []
        return events


def _settings(request: BacktestRequest, schema: EventSchema) -> EstimationSettings:
    """The methods asked for, or else the usual ones and the monitor's own."""
    if isinstance(schema, MonitorConfig):
        settings = estimation_settings(schema)
    else:
        classes = list(schema.classes)
        settings = EstimationSettings(classes, 0, DEFAULT_MIN_EVENTS, DEFAULT_CONFIDENCE, None, [])
    chosen = {text: parse_method(text) for text in request.methods or USUAL_METHODS}
    if not request.methods:
        chosen |= {quantifier.name: quantifier for quantifier in settings.quantifiers}
    return replace(settings, quantifiers=list(chosen.values()))
