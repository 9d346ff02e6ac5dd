"""Run a command in this process, on a project's configuration."""

import json

from typer.testing import CliRunner

from monitor.cli.main import app


def run(project, line, *more):
    arguments = [*line.split(), *map(str, more), "-c", str(project.config)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def rows_of(project, line):
    return json.loads(run(project, f"{line} --format json").stdout)
