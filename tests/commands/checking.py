"""What the tests of `check` share."""

import time

from monitor.commands.check import check_configuration
from monitor.config.loading import load_config


def findings(project, subject=None, status=None, width=None):
    return [
        finding.message
        for finding in check_configuration(load_config(project.config), None, time.time, width)
        if subject in (None, finding.subject) and status in (None, finding.status)
    ]
