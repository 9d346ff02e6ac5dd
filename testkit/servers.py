"""Private servers on free loopback ports, which may be stopped without disturbing anyone."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_until(condition, what: str, seconds: float = 90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return value


@contextmanager
def running(command: list, port: int):
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        wait_until(lambda: is_listening(port) or process.poll() is not None, command[0])
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} ended with status {process.returncode}")
        yield process
    finally:
        process.kill()
        process.wait()


class SmallDisk:
    """A tmpfs that can be filled. Mounting it takes root; `mounted` says whether that worked."""

    def __init__(self, folder: Path, megabytes: int):
        self.folder = folder
        folder.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
        self.mounted = subprocess.run(command, capture_output=True).returncode == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)

    def fill(self):
        if not self.mounted:
            raise RuntimeError("only a disk of our own may be filled")
        with open(self.folder / "filler", "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self):
        (self.folder / "filler").unlink()


def postgres_programs() -> Path | None:
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


class Postgres:
    """The folder's parents must be open to the user `postgres`, if this runs as root."""

    def __init__(self, folder: Path, log: Path, primary_port: int | None = None):
        self.port = free_port()
        self.log = log
        self._folder = folder
        self._user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
        folder.mkdir(mode=0o700)
        if self._user:
            shutil.chown(folder, "postgres")
        options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--wal-segsize=1", "--no-sync"]
        command = [postgres_programs() / "initdb", *options, folder]
        if primary_port:
            options = ["-h", HOST, "-p", str(primary_port), "-U", "postgres", "-c", "fast", "-NR"]
            command = [postgres_programs() / "pg_basebackup", *options, "-D", folder]
        subprocess.run(command, check=True, capture_output=True, **self._user)
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()

    def url(self, database="postgres", port=None):
        return f"postgresql+psycopg://postgres@{HOST}:{port or self.port}/{database}"

    def start(self):
        """Also after a full disk has made it give up."""
        settings = ["-h", HOST, "-p", str(self.port), "-k", "", "-c", "max_wal_size=32MB"]
        command = [postgres_programs() / "postgres", "-D", self._folder, *settings]

        def is_up():
            if self._process is None or self._process.poll() is not None:
                with self.log.open("a") as log:
                    self._process = subprocess.Popen(command, stderr=log, **self._user)
            try:
                psycopg.connect(host=HOST, port=self.port, user="postgres").close()
            except psycopg.OperationalError:
                return False
            return True

        wait_until(is_up, "PostgreSQL")

    def standby(self, folder: Path, log: Path, port: int | None = None):
        """A server that replicates this one asynchronously, through `port` if that is given."""
        return Postgres(folder, log, port or self.port)

    def promote(self):
        with psycopg.connect(host=HOST, port=self.port, user="postgres") as connection:
            connection.execute("SELECT pg_promote()")

    def crash(self):
        """Without a checkpoint, so that the next start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
