"""The `misfit` rule: the scores no longer look like any mixture of the reference's classes."""

from collections.abc import Iterator

from pydantic import Field

from monitor.alerts import wording
from monitor.alerts.inputs import FinalWindow
from monitor.alerts.rules.base import SegmentRuleConfig, Share
from monitor.alerts.rules.condition import Breach, ConditionRule, Report, Verdict, Windows
from monitor.quantifiers.sample import Basis
from monitor.settings import Duration
from monitor.times import format_time
from monitor.windows.segments import ALL

_CLEAR_PVALUE = 0.01  # Well above the p-value that fails the check, so that alerts do not flap.
_ADVICE = (
    "Label a sample with `prevmon audit export` and `prevmon audit import`, or renew the reference."
)
# The message stays as it is while the alert fires, and the basis may change meanwhile.
_CONSEQUENCES = {
    Basis.LABELS: "When this fired, the estimates rested on labels, which correct for a misfit. "
    "Keep the labels coming.",
    Basis.LABEL_SHIFT: "When this fired, the estimates assumed that the scores fit. Such estimates "
    f"may be wrong by more than their intervals. {_ADVICE}",
    Basis.HEDGED: f"When this fired, the estimates were hedged, with wider intervals. {_ADVICE}",
    None: f"Estimates without labels may be wrong by more than their intervals. {_ADVICE}",
}


class MisfitRule(ConditionRule):
    config: "MisfitConfig"

    def clear_after(self) -> int:
        # One odd pane spoils every window that holds it, so a verdict must outlast a window.
        return max(self.context.size, 2 * self.context.step)

    def fire_after(self) -> int:
        return self.clear_after() if self.config.duration is None else self.config.duration

    def judge(self, window: FinalWindow, index: int) -> Verdict | None:
        if window.fit_pvalue is None or window.misfit is None:
            return None
        if window.misfit >= self.config.min_misfit and window.fails_fit:
            return Verdict.ABOVE
        clear = window.fit_pvalue > _CLEAR_PVALUE or window.misfit < self.config.min_misfit / 2
        return Verdict.CLEAR if clear else Verdict.NEAR

    def fired(self, segment: str, index: int, breach: Breach, windows: Windows) -> Report:
        window = windows[segment]
        misfit, pvalue = window.misfit or 0.0, window.fit_pvalue or 0.0
        message = wording.sentences(
            f"The scores{wording.in_segment(segment)} have not fitted the reference since "
            f"{format_time(breach.since)}: {wording.percent(misfit)} of them are out of place "
            f"({'p < 1e-10' if pvalue < 1e-10 else f'p = {pvalue:.1g}'}).",
            wording.most_in(self._worst(windows)) if segment == ALL else "",
            _CONSEQUENCES[window.basis],
        )
        details = {"misfit": misfit, "fit_pvalue": pvalue, "since": breach.since}
        return message, {**details, **window.basis_detail}

    def resolved(self, segment: str, index: int, breach: Breach, window: FinalWindow) -> str:
        return f"The scores{wording.in_segment(segment)} fit the reference well enough again."

    def _worst(self, windows: Windows) -> Iterator[wording.Ranked]:
        for segment, window in windows.items():
            if window.misfit is not None and self.judge(window, 0) is Verdict.ABOVE:
                yield -window.misfit, segment, wording.percent(window.misfit)


class MisfitConfig(SegmentRuleConfig):
    rule_class = MisfitRule
    by_event_time = True
    on_by_default = True
    always_in_digest = ("segments", "min_misfit", "duration")

    min_misfit: Share = 0.05
    duration: Duration | None = Field(None, alias="for")
