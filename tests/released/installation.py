"""A user's folder and database, driven only through the `prevmon` command, SQL and HTTP.

The script that makes the fixtures and the tests both use this, so both take the same steps.
"""

import csv
import io
import json
import os
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import sqlalchemy as sa

RECEIVER_KINDS = {
    "/alertmanager/api/v2/alerts": "alertmanager",
    "/webhook": "webhook",
    "/slack": "slack",
}
START_UP_SECONDS = 120


class RecordingReceiver(ThreadingHTTPServer):
    """A receiver of every kind, at /<kind>. It answers 503 until `accepting` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RecordingHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.accepting = False
        self.bodies = {kind: [] for kind in RECEIVER_KINDS.values()}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _RecordingHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.accepting:
            self.server.bodies[RECEIVER_KINDS[self.path]].append(body)
        self.send_response(200 if self.server.accepting else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


class Installation:
    """`variables` fill the `${NAME}` places of the configuration files in `folder`."""

    def __init__(self, prevmon, folder, database_url, **variables):
        self.prevmon, self.folder = str(prevmon), Path(folder)
        self.variables = {"DATABASE_URL": database_url, **variables}
        self.url = sa.make_url(database_url)
        if self.url.drivername == "sqlite":
            self.url = self.url.set(database=str(self.folder / self.url.database))

    def append(self, files):
        """Add bytes to the end of files, given by their paths in the folder."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(content)
            # A cut line is refused once its file is a day old, so the file gets this clock's time.
            os.utime(path, (time.time(), time.time()))

    def command(self, *arguments):
        """The standard output of a command that must succeed."""
        done = subprocess.run(
            [self.prevmon, *arguments],
            cwd=self.folder,
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"prevmon {' '.join(arguments)} failed:\n{done.stderr}")
        return done.stdout

    @contextmanager
    def daemon(self):
        """The address of a running `prevmon run`."""
        log = self.folder / "daemon.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [self.prevmon, "run"], cwd=self.folder, env=os.environ | self.variables, stderr=file
            )

        def address():
            if process.poll() is not None:
                raise RuntimeError(f"the daemon ended:\n{log.read_text()}")
            return re.search(r"http://127\.0\.0\.1:\d+", log.read_text())

        try:
            yield wait_for(address)[0]
        finally:
            process.terminate()
            process.wait()
            log.unlink()

    def query(self, statement):
        with sa.create_engine(self.url, poolclass=sa.NullPool).connect() as connection:
            return [dict(row) for row in connection.execute(sa.text(statement)).mappings()]

    def tables(self):
        """The rows of every table but the one that holds the schema's version."""
        names = sa.inspect(sa.create_engine(self.url, poolclass=sa.NullPool)).get_table_names()
        return {n: self.query(f"SELECT * FROM {n}") for n in names if n != "alembic_version"}

    def listings(self):
        """What the commands print of the history, the alerts and the rejects."""
        commands = ("history", "alerts", "rejects")
        return {name: json.loads(self.command(name, "--format", "json")) for name in commands}

    def pending_audit(self):
        return list(csv.DictReader(io.StringIO(self.command("audit", "export", "--pending"))))

    def results(self):
        """What has been counted, estimated and alerted so far, read with SQL."""
        return {name: self.query(statement) for name, statement in _RESULTS.items()}

    def carry_on(self, later_files):
        """Read the later events, and import the rest of the audit's labels."""
        self.append(later_files)
        self.command("run", "--once")
        self.command("audit", "import", "audit-complete.csv")


_RESULTS = {
    "estimates": """
        SELECT m.name AS monitor, s.name AS segment, e.window_end, e.quantifier, e.class_index,
               e.window_start, e.recipe_id, e.events, e.labels, e.naive, e.prevalence, e.lower,
               e.upper, e.fit_pvalue, e.misfit
        FROM estimates e JOIN segments s ON s.id = e.segment_id
        JOIN monitors m ON m.id = s.monitor_id""",
    "counts": """
        SELECT m.name AS monitor, c.source, c.kind, c.reason, c.total
        FROM counts c JOIN monitors m ON m.id = c.monitor_id""",
    "rejects": "SELECT source, reason, place, text FROM rejects",
    "alerts": """
        SELECT id, monitor, segment, alert, kind, class, fired_at, resolved_at FROM alerts""",
    "alert_states": """
        SELECT m.name AS monitor, a.alert, a.segment, a.page, a.state
        FROM alert_states a JOIN monitors m ON m.id = a.monitor_id
        WHERE a.alert <> '' OR a.page = 0""",
    "audit": "SELECT id, label, probability FROM audit_events",
    "outbox": "SELECT receiver, alert_id FROM outbox",
}


def wait_for(condition):
    """The first true result of `condition`."""
    deadline = time.monotonic() + START_UP_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {condition}")
        time.sleep(0.1)
    return result
