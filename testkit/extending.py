"""For the shared suites, and for following a page of docs/extending on a copy of the source."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PREVMON = ("-c", "from monitor.cli.main import main; main()")


def example_keys(settings_class):
    """TOML lines for the keys that declare `examples`, which a kind may need in order to load."""
    fields = settings_class.model_fields.items()
    return "".join(
        f"{field.alias or name} = {json.dumps(field.examples[0])}\n"
        for name, field in fields
        if field.examples
    )


class Extended:
    """A copy of the project with a page's file, and its line in the registry beside that file."""

    def __init__(self, folder, page):
        self.folder = folder
        for part in ("monitor", "migrations", "testkit", "tests"):
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "pyproject.toml", folder)
        text = (ROOT / "docs/extending" / page).read_text(encoding="utf-8")
        source, line, *self.more_code = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        (self.table,) = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
        self._suite = re.search(r"\.venv/bin/pytest (.*)", text)[1].split()
        file = folder / re.search(r"^`(monitor/\S+)`:$", text, re.MULTILINE)[1]
        file.write_text(source, encoding="utf-8")
        registry = file.with_name("registry.py")
        before, end, after = registry.read_text(encoding="utf-8").partition("}\n")
        registry.write_text(f"{before}    {line}{end}{after}", encoding="utf-8")

    def run_suite(self, *options, status=0):
        """The page's command. pytest also fails if that selects no test."""
        return self._python("-m", "pytest", *self._suite, *options, status=status)

    def prevmon(self, *arguments):
        return self._python(*PREVMON, *arguments)

    def _python(self, *arguments, status=0):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout
