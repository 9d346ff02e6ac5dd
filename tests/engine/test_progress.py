"""The engine works from a Config, and reports to its caller."""

import threading

from monitor.config.loading import load_config
from monitor.engine.once import run_once
from monitor.engine.recompute import recompute
from testkit.project import make_events


def test_a_run_and_a_recompute_need_no_file_and_report_each_step(project):
    project.append(make_events(600, 1800))
    config, reports = load_config(project.config), []
    project.config.unlink()
    run_once(config, progress=lambda *report: reports.append(report))
    assert list(dict.fromkeys(step for step, _, _ in reports)) == ["Reading", "Estimating mail"]
    assert reports[-1][1] == 1.0
    recompute(config, None, None, None, threading.Event(), progress=lambda *r: reports.append(r))
    assert reports[-1][0] == "Recomputing mail"
