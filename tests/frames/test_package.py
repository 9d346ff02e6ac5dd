"""What `import monitor` loads and offers, and the examples that show it."""

import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import monitor
from monitor.events.schema import EventSchema
from monitor.frames.arguments import Settings
from testkit.project import make_events
from tests.frames.made import EVENTS, REFERENCE

ROOT = Path(__file__).parents[2]


def test_the_import_is_instant_and_the_functions_need_no_sql_and_no_pandas(tmp_path):
    EVENTS.write_csv(tmp_path / "events.csv")
    REFERENCE.write_csv(tmp_path / "reference.csv")
    code = """
import sys
before = set(sys.modules)
import monitor
assert set(sys.modules) - before == {"monitor", "monitor.errors"}, set(sys.modules) - before
sys.modules.update(sqlalchemy=None, pandas=None, pyarrow=None)  # Importing one now fails.
import polars as pl
events, reference = (pl.read_csv(f"{sys.argv[1]}/{name}.csv") for name in ("events", "reference"))
print(len(monitor.estimate(events, reference, window="1d", by="region")))
print(len(monitor.compare(events, reference, by="region", against="eu")))
"""
    command = [sys.executable, "-c", code, tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.stdout.split() == ["6", "2"], result.stderr


def test_no_module_can_shadow_a_public_name():
    assert not {each.name for each in pkgutil.iter_modules(monitor.__path__)} & {*monitor.__all__}
    assert all(getattr(monitor, name).__name__ == name for name in monitor.__all__)
    assert set(monitor.__all__) <= set(dir(monitor))
    with pytest.raises(AttributeError):
        monitor.estimates  # noqa: B018


def test_every_key_that_says_how_events_are_read_is_an_argument():
    assert EventSchema.model_fields.keys() - Settings.__annotations__.keys() == {"segments"}


def test_the_example_finds_the_true_difference(capsys):
    names = runpy.run_path(str(ROOT / "examples/frames.py"))
    row, rates = names["row"], names["TRUE_RATES"]
    assert 0 < row["difference_lower"] < rates["B"] - rates["A"] < row["difference_upper"]
    assert "errs alike" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::monitor.EstimateWarning")
def test_the_manuals_code_prints_what_it_shows(project, monkeypatch, capsys):
    project.append(make_events(100, 300))
    project.run_once()
    monkeypatch.chdir(project.folder)
    page, names = (ROOT / "docs/frames.md").read_text(encoding="utf-8"), {}
    blocks = re.findall(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", page, flags=re.S)
    assert len(blocks) >= 5
    for code, shown in blocks:
        exec(code, names)
        assert capsys.readouterr().out.split() == shown.split()
