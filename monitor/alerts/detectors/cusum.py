"""The `cusum` detector, which is the default."""

from monitor.alerts.detectors.base import Detector
from monitor.alerts.detectors.charts import Deviation, Excursion


class CusumDetector(Detector):
    """Reports a move when a chart reaches its limit. Only this one is calibrated to the budget."""

    def update(self, seen: Deviation, log_run_length: float) -> list[Excursion]:
        return self.state.charts.update(seen, self.state.allowances, log_run_length)
