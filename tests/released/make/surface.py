"""Has the release describe its public surface."""

import json
import subprocess
from tempfile import TemporaryDirectory

from tests.released.fixtures import HERE
from tests.released.make.keys import TABLES
from tests.released.surface import commands, running


def make(prevmon, fixtures):
    def script(name, given=None):
        # With -I, neither this checkout nor PYTHONPATH can stand in for the release's `monitor`.
        command = [prevmon.with_name("python"), "-I", HERE / "surface" / name]
        return json.loads(subprocess.check_output(command, input=json.dumps(given), text=True))

    with TemporaryDirectory() as folder:
        surface = {
            "commands": commands.describe(prevmon),
            "configuration": script("configuration.py", TABLES),
            "library": script("library.py"),
            **running.describe(prevmon, folder),
        }
    for table in surface["configuration"].values():
        for line, outcome in table["lines"].items():
            if outcome.startswith("refused"):
                raise RuntimeError(f"{line} is {outcome}")
    fixtures.write_surface(surface)
