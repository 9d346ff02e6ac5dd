"""The `misfit` rule: the scores no longer look like any mixture of the reference's classes."""

from collections.abc import Mapping, Sequence

from monitor.alerts import wording
from monitor.alerts.memory import Piece
from monitor.alerts.records import WHOLE, Subject, Window
from monitor.alerts.settings import MisfitConfig
from monitor.alerts.window_rule import Breach, Verdict, WindowRule
from monitor.times import format_time

_PASSES_ABOVE = 0.01


class MisfitRule(WindowRule):
    def __init__(self, config: MisfitConfig, subject: Subject, stored: Sequence[Piece]) -> None:
        # One odd pane spoils every window that holds it, so by default the misfit must outlast it.
        lasting = max(subject.size, 2 * subject.step)
        fire_after = lasting if config.duration is None else config.duration
        super().__init__(subject, config.covers, {0: ""}, fire_after, lasting, stored)
        self._min_misfit = config.min_misfit

    def _judge(self, window: Window, index: int) -> Verdict | None:
        if window.fit_pvalue is None or window.misfit is None:
            return None
        if window.fails_fit and window.misfit >= self._min_misfit:
            return Verdict.ABOVE
        passes = window.fit_pvalue > _PASSES_ABOVE or window.misfit < self._min_misfit / 2
        return Verdict.CLEAR if passes else Verdict.NEAR

    def _fired(
        self, segment: str, index: int, breach: Breach, windows: Mapping[str, Window]
    ) -> tuple[str, dict[str, float]]:
        misfit, pvalue = windows[segment].misfit or 0.0, windows[segment].fit_pvalue or 0.0
        message = wording.sentences(
            f"The scores{wording.in_segment(segment)} have not fitted the reference since "
            f"{format_time(breach.since)}: {wording.percent(misfit)} of them are out of place "
            f"({'p < 1e-10' if pvalue < 1e-10 else f'p = {pvalue:.1g}'}).",
            wording.most_in(self._worst(windows)) if segment == WHOLE else "",
            "Estimates may be wrong by more than their intervals. Label a sample with "
            "`prevmon audit export` and `prevmon audit import` for the anchored quantifier, "
            "or renew the reference.",
        )
        return message, {"misfit": misfit, "fit_pvalue": pvalue, "since": breach.since}

    def _worst(self, windows: Mapping[str, Window]) -> list[str]:
        failing = sorted(
            (-(window.misfit or 0.0), segment)
            for segment, window in windows.items()
            if segment != WHOLE and self._judge(window, 0) is Verdict.ABOVE
        )
        return [f"{segment} ({wording.percent(-misfit)})" for misfit, segment in failing]

    def _resolved(self, segment: str, index: int, breach: Breach, window: Window) -> str:
        return f"The scores{wording.in_segment(segment)} fit the reference well enough again."
