"""docs/extending/quantifier.md, followed step by step on a copy of the source."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_one_file_and_one_registry_line_add_a_method_that_passes_the_shared_suite(tmp_path):
    for folder in ("monitor", "tests/quantifiers"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    page = (ROOT / "docs/extending/quantifier.md").read_text(encoding="utf-8")
    source, line = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "monitor/quantifiers/root_means.py").write_text(source, encoding="utf-8")
    registry = tmp_path / "monitor/quantifiers/registry.py"
    before, last_entry, after = registry.read_text(encoding="utf-8").partition('"KDEy"),\n')
    registry.write_text(f"{before}{last_entry}    {line}{after}", encoding="utf-8")

    def python(*arguments):
        command = [sys.executable, *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    suite = python("-m", "pytest", "tests/quantifiers/test_every_quantifier.py", "-k", "rootmeans")
    assert " passed" in suite

    (tmp_path / "reference.csv").write_text("label,score\n0,0.1\n0,0.6\n1,0.6\n1,0.9\n")
    (tmp_path / "events.csv").write_text("score\n" + "0.1\n" * 60 + "0.6\n" * 80 + "0.9\n" * 20)
    prevmon = ["-c", "from monitor.cli.main import main; main()"]
    options = ["--reference=reference.csv", "--method=rootmeans", "--format=csv"]
    last_row = python(*prevmon, "quantify", "events.csv", *options).splitlines()[-1].split(",")
    assert last_row[:2] == ["rootmeans", "1"]
    assert float(last_row[2]) == pytest.approx(0.25)
