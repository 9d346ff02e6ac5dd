import subprocess
import sys

import numpy as np

from monitor.alerts.detectors.river import KswinDetector
from monitor.alerts.rules.change.rate_state import RateState


def test_kswin_is_seeded():
    def drifts():
        detector = KswinDetector(RateState())
        values = np.random.default_rng(0).normal(size=250).tolist()
        return [index for index, value in enumerate(values) if detector.drifts(value, 1)]

    assert drifts() == drifts() != []


def test_river_is_imported_only_when_configured():
    script = (
        "import sys; import monitor.engine.alerting; from tests.alerts.feeding import *;"
        "run_change(draw(levels((0.1, 60)))); sys.exit('river' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
