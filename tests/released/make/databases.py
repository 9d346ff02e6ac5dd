"""Has the release fill a database of each kind, saves it, and notes how the release carries on."""

import csv
import io
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from testkit.databases import KINDS, fresh_database
from tests.released.installation import Installation, RecordingReceiver, wait_for
from tests.released.make.traffic import FIRST, LATER, SECOND, SimulatedTraffic

CONFIG = Path(__file__).with_name("config.toml").read_text()
AUDIT_ROWS, AUDIT_ROWS_IMPORTED = 60, 25


def make(prevmon, fixtures):
    traffic, expected, projects = SimulatedTraffic(), {}, []
    for kind in KINDS:
        with (
            TemporaryDirectory() as folder,
            fresh_database(kind) as url,
            RecordingReceiver() as recorder,
        ):
            installation = Installation(prevmon, folder, url, RECEIVER_URL=recorder.url)
            _fill(installation, traffic)
            fixtures.dump_database("files", installation.url)
            projects.append(_files_in(installation.folder))
            expected[kind] = {
                "listings": installation.listings(),
                "pending_audit": installation.pending_audit(),
            }
            recorder.accepting = True
            installation.carry_on(traffic.stages[LATER])
            expected[kind] |= {"results": installation.results(), "sent": recorder.bodies}
    if any(project != projects[0] for project in projects):
        raise RuntimeError("the databases gave different audits, so they cannot share one folder")
    fixtures.write_files("project", projects[0])
    fixtures.write_files("later", traffic.stages[LATER])
    fixtures.write_json("expected", expected)


def _fill(installation, traffic):
    folder = installation.folder
    (folder / "config.toml").write_text(re.sub(r"(?m)^  .*# added\n", "", CONFIG))
    installation.append(traffic.references | traffic.stages[FIRST] | {"broken.jsonl": b""})
    installation.command("run", "--once")

    (folder / "config.toml").write_text(CONFIG)
    for name, content in traffic.renewed_references.items():
        (folder / name).write_bytes(content)
    installation.append(traffic.stages[SECOND])
    installation.command("run", "--once")

    exported = installation.command("audit", "export", "--budget", str(AUDIT_ROWS))
    ids = [row["id"] for row in csv.DictReader(io.StringIO(exported))]
    lines = ["id,label\n", *(f"{name},{traffic.mail_labels[name]}\n" for name in ids)]
    (folder / "audit-begun.csv").write_text("".join(lines[: 1 + AUDIT_ROWS_IMPORTED]))
    (folder / "audit-complete.csv").write_text("".join(lines))
    installation.command("audit", "import", "audit-begun.csv")

    with installation.daemon():  # `run --once` never fires a `stale` alert.
        wait_for(lambda: installation.query("SELECT id FROM alerts WHERE kind = 'stale'"))


def _files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and not path.name.startswith("prevalence.db")
    }
