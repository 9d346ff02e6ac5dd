"""Feed some events to a monitor's rules in memory, to learn what each could then see.

Only the last window is estimated, which keeps this far quicker than `backtest --alerts`.
"""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from monitor.alerts.inputs import FinalSpan, FinalWindow, RuleContext
from monitor.alerts.rules.base import Rule, RuleConfig
from monitor.alerts.sensitivity import Sensitivity
from monitor.commands.recent_events import RecentEvents
from monitor.config.monitor import MonitorConfig
from monitor.estimation.adaptation import Past, adapt
from monitor.estimation.assessment import assess, read_rates
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.span_labels import SpanLabels
from monitor.reports.rules import listed_segments
from monitor.windows.admission import Admission
from monitor.windows.pane import Pane, merge
from monitor.windows.segments import ALL

# These bound the rules' work to a few seconds. The first two are shared among the classes.
_STEPS, _SEGMENTS, _STEPS_OF_SEGMENTS = 20_000, 40, 250


class DryRun:
    """There must be events. The last step is open, and is left out unless it is the only one."""

    def __init__(
        self, monitor: MonitorConfig, reference: FittedReference, events: RecentEvents
    ) -> None:
        window = monitor.window
        self._reference = reference
        self._context = RuleContext(
            *(monitor.classes, window.size, window.step, window.min_events, monitor.confidence),
            partial(read_rates, reference),
            reference.no_fit_check,
            reference,
        )
        named = [name for rule in monitor.alerts for name in listed_segments(rule)]
        self._steps = max(_STEPS // len(monitor.classes), _STEPS_OF_SEGMENTS)
        limit = min(_SEGMENTS // len(monitor.classes), monitor.max_segments)
        admission = Admission(limit, named, reference.groups)
        in_a_window = window.size // window.step + 1
        panes = events.panes(window.step, max(self._steps, in_a_window), admission)
        if monitor.segments:
            panes |= events.panes(window.step, _STEPS_OF_SEGMENTS, admission, segmented=True)
        self.left_out_segments = admission.overflowed
        by_end: dict[int, dict[str, Pane]] = defaultdict(dict)
        for (segment, start), pane in panes.items():
            by_end[start + window.step][segment] = pane
        ends = sorted(by_end)
        self._panes = {end: by_end[end] for end in ends[:-1] or ends}
        self._end = max(ends[-1] - window.step, ends[0])
        self.segments: frozenset[str]  # Those of the last window.
        self._windows = self._last_windows()

    def sensitivities(self, config: RuleConfig) -> list[Sensitivity]:
        """After the events."""
        rule = self._rule(config)
        rule.advance(FinalSpan(self._end, self._panes, {self._end: self._windows}))
        return rule.sensitivities(self._windows)

    def once_warm(self, config: RuleConfig) -> list[Sensitivity]:
        """After enough steps drawn at random from those seen. Empty if none was seen whole."""
        rule, step = self._rule(config), self._context.step
        whole = list(self._panes.values())[1:][-_STEPS_OF_SEGMENTS:]
        if not whole:
            return []
        # Steps with too few events are pooled, and those without any pass unread.
        events = sum(panes[ALL].events for panes in whole) / len(whole)
        slower = int(np.ceil(self._context.min_events / events))
        count = min(
            slower * rule.replay_span() // step, self._steps * len(whole) // sum(map(len, whole))
        )
        drawn = np.random.default_rng(0).integers(len(whole), size=count).tolist()
        panes = {(at + 1) * step: whole[index] for at, index in enumerate(drawn)}
        rule.advance(FinalSpan(count * step, panes, {}))
        return rule.sensitivities({})

    def _rule(self, config: RuleConfig) -> Rule[Any]:
        return config.rule_class(config, self._context, ())

    def _last_windows(self) -> dict[str, FinalWindow]:
        reference, first = self._reference, self._reference.names[0]
        pieces = defaultdict(list)
        for end, panes in self._panes.items():
            for segment, pane in panes.items() if end > self._end - self._context.size else ():
                pieces[segment].append(pane)
        self.segments = frozenset(pieces)
        merged = list(map(merge, pieces.values()))
        labels = [[SpanLabels.of(window, {})] for window in merged]
        assessed = dict(zip(pieces, assess(reference, merged, labels), strict=True))
        adapt(reference, assessed, Past())
        windows = {}
        for segment, own in assessed.items():
            if estimate := own.estimates.get(first):
                figures = zip(estimate.prevalence, estimate.lower, estimate.upper, strict=True)
                pvalue, misfit = (own.fit.pvalue, own.fit.misfit) if own.fit else (None, None)
                windows[segment] = FinalWindow(
                    pvalue, misfit, dict(enumerate(figures)), estimate.basis
                )
        return windows
