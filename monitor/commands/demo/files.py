"""The demo's files. It writes only into a `demo` folder of its own making."""

import json
from pathlib import Path

from monitor.commands.demo.traffic import CLASSES, CYCLE, HOUR, Traffic
from monitor.config.loading import load_config
from monitor.config.root import Config
from monitor.errors import UserError
from monitor.times import format_time

# A wheel holds a copy of the configuration at the root of the repository.
_IN_WHEEL = Path(__file__).with_name("config.toml")
_TEMPLATE = _IN_WHEEL if _IN_WHEEL.is_file() else Path(__file__).parents[3] / "config.toml"
_DAY = 24 * HOUR


def demo_config(path: Path) -> Config:
    """Write the demo's configuration if there is none, and refuse one that is the user's own."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_TEMPLATE.read_bytes())
    config = load_config(path)
    folder, monitor = path.absolute().parent / "demo", config.monitors[0]
    foreign = folder.exists() and any(folder.iterdir()) and not any(folder.glob("script.*"))
    if foreign or monitor.reference != folder / "reference.csv" or monitor.classes != CLASSES:
        raise UserError(
            f"{folder if foreign else path} is not the demo's, and the demo will not write among "
            "your files. Give it a folder of its own: prevmon demo -c try/config.toml"
        )
    return config


class DemoFiles:
    """The reference, and one file of events a day. A later start goes on from the last."""

    def __init__(self, folder: Path, now: int) -> None:
        self._folder = folder
        self._script = folder / "script.json"
        origin = self._written = (now - CYCLE) // HOUR * HOUR
        if self._script.exists():
            script = json.loads(self._script.read_text())
            origin, self._written = script["origin"], max(script["written"], origin)
        self.traffic = Traffic.train(origin)
        self._save()
        (folder / "events").mkdir(exist_ok=True)
        self.traffic.reference().write_csv(folder / "reference.csv")

    def append_until(self, now: int) -> None:
        """Write the events of every second before `now` that is not written yet."""
        while self._written < now:
            stop = min(now, (self._written // _DAY + 1) * _DAY)
            path = self._folder / "events" / f"{format_time(self._written)[:10]}.jsonl"
            with path.open("ab") as file:
                self.traffic.events(self._written, stop).write_ndjson(file)
            self._written = stop
            self._save()

    def _save(self) -> None:
        draft = self._script.with_suffix(".new")
        draft.write_text(json.dumps({"origin": self.traffic.origin, "written": self._written}))
        draft.replace(self._script)
