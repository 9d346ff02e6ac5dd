"""Make a release's fixtures, with that release's own code.

    python -m tests.released.make RELEASE/.venv/bin/python NUMBER [PART ...]

PART is databases, queues, quantifiers or surface; the default is all of them.
"""

import argparse
from importlib import import_module
from pathlib import Path

from tests.released.fixtures import Fixtures

PARTS = ("databases", "queues", "quantifiers", "surface")

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("python", type=Path, help="of an environment that has the release installed")
parser.add_argument("number", help="the folder to write in tests/released")
parser.add_argument("parts", nargs="*", default=PARTS)
arguments = parser.parse_args()

fixtures = Fixtures(arguments.number)
fixtures.folder.mkdir(exist_ok=True)
for part in arguments.parts:
    prevmon = arguments.python.absolute().with_name("prevmon")
    import_module(f"tests.released.make.{part}").make(prevmon, fixtures)
