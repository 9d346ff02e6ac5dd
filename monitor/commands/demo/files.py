"""The demo's files. It writes only into a `demo` folder of its own making."""

import json
from pathlib import Path
from typing import Generic, TypeVar

from monitor.commands.demo.digits import Scans
from monitor.commands.demo.traffic import HOUR, Traffic
from monitor.config.loading import load_config
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.errors import UserError
from monitor.times import format_time

# A wheel holds a copy of the configuration at the root of the repository.
_IN_WHEEL = Path(__file__).with_name("config.toml")
_TEMPLATE = _IN_WHEEL if _IN_WHEEL.is_file() else Path(__file__).parents[3] / "config.toml"
_DAY = 24 * HOUR
_Stream = TypeVar("_Stream", Traffic, Scans)


def demo_config(path: Path) -> Config:
    """Write the demo's configuration if there is none, and refuse one that is the user's own."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_TEMPLATE.read_bytes())
    config = load_config(path)
    folder = path.absolute().parent / "demo"
    foreign = folder.exists() and any(folder.iterdir()) and not any(folder.glob("script.*"))
    if foreign or monitor_of(config, folder, Traffic) is not config.monitors[0]:
        raise UserError(
            f"{folder if foreign else path} is not the demo's, and the demo will not write among "
            "your files. Give it a folder of its own: prevmon demo -c try/config.toml"
        )
    return config


def monitor_of(config: Config, folder: Path, kind: type[Traffic | Scans]) -> MonitorConfig | None:
    """The monitor that reads this kind of stream from the folder."""
    wanted = folder / "reference.csv", kind.classes
    return next((m for m in config.monitors if (m.reference, m.classes) == wanted), None)


class DemoFiles(Generic[_Stream]):
    """A stream's reference, and one file of events a day. A later start goes on from the last."""

    def __init__(self, folder: Path, kind: type[_Stream], now: int) -> None:
        self._folder = folder
        self._script = folder / "script.json"
        origin = self._written = (now - kind.backfill) // HOUR * HOUR
        if self._script.exists():
            script = json.loads(self._script.read_text())
            origin, self._written = script["origin"], max(script["written"], origin)
        self.stream: _Stream = kind.train(origin)
        folder.mkdir(exist_ok=True)
        self._save()
        (folder / "events").mkdir(exist_ok=True)
        self.stream.reference().write_csv(folder / "reference.csv")

    def append_until(self, now: int) -> None:
        """Write the events of every second before `now` that is not written yet."""
        while self._written < now:
            stop = min(now, (self._written // _DAY + 1) * _DAY)
            path = self._folder / "events" / f"{format_time(self._written)[:10]}.jsonl"
            with path.open("ab") as file:
                self.stream.events(self._written, stop).write_ndjson(file)
            self._written = stop
            self._save()

    def _save(self) -> None:
        draft = self._script.with_suffix(".new")
        draft.write_text(json.dumps({"origin": self.stream.origin, "written": self._written}))
        draft.replace(self._script)
