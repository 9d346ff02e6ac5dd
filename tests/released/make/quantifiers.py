"""Has the release save a quantifier of every class, with its answers."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.released.fixtures import HERE


def make(prevmon, fixtures):
    # With -I, neither this checkout nor PYTHONPATH can stand in for the release's `monitor`.
    script = [prevmon.with_name("python"), "-I", HERE / "saved_quantifiers.py"]
    with TemporaryDirectory() as folder:
        fixtures.write_json("quantifiers", json.loads(subprocess.check_output([*script, folder])))
        saved = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    fixtures.write_files("quantifiers", saved)
