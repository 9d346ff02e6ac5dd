"""Reads and writes the files that a release left in tests/released/<number>/."""

import io
import json
import lzma
import re
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from pymysql.constants import CLIENT

HERE = Path(__file__).parent
RELEASES = sorted((path.name for path in HERE.iterdir() if path.name.isdecimal()), key=int)


class Fixtures:
    """One release's folder."""

    def __init__(self, release):
        self.folder = HERE / release

    def read_json(self, name):
        return json.loads(self._read(f"{name}.json.xz"))

    def write_json(self, name, value):
        self._write(f"{name}.json.xz", json.dumps(value).encode())

    def read_surface(self):
        return json.loads((self.folder / "surface.json").read_text())

    def write_surface(self, surface):
        """As plain text, so that people can look up what was promised."""
        (self.folder / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")

    def read_files(self, name):
        """The content of an archive's files, by path."""
        with tarfile.open(self.folder / f"{name}.tar.xz") as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}

    def write_files(self, name, files):
        with tarfile.open(self.folder / f"{name}.tar.xz", "w:xz") as archive:
            for path, content in sorted(files.items()):
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))

    def dump_database(self, name, url):
        """Save a database with its maker's own tool."""
        self._write(_dump_name(name, url), _DUMPERS[url.get_backend_name()](url))

    def restore_database(self, name, url):
        """Fill an empty database. The dumps are plain SQL, so no client program is needed."""
        dump, backend = self._read(_dump_name(name, url)), url.get_backend_name()
        if backend == "sqlite":
            Path(url.database).write_bytes(dump)
            return
        options = {"client_flag": CLIENT.MULTI_STATEMENTS} if backend == "mariadb" else {}
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)
        with closing(engine.raw_connection()) as connection:
            cursor = connection.cursor()
            cursor.execute(dump.decode())
            while cursor.nextset():
                pass
            connection.commit()

    def _read(self, name):
        return lzma.decompress((self.folder / name).read_bytes())

    def _write(self, name, content):
        (self.folder / name).write_bytes(lzma.compress(content))


def _dump_name(name, url):
    backend = url.get_backend_name()
    return f"{name}.sqlite.xz" if backend == "sqlite" else f"{name}.{backend}.sql.xz"


def _dump_sqlite(url):
    with closing(sqlite3.connect(url.database)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return Path(url.database).read_bytes()


def _dump_postgresql(url):
    address = url.set(drivername="postgresql").render_as_string(hide_password=False)
    dump = subprocess.check_output(["pg_dump", "--no-owner", "--rows-per-insert=1000", address])
    return re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)  # Only psql knows these commands.


def _dump_mariadb(url):
    server = [f"--host={url.host}", f"--port={url.port}", f"--user={url.username}"]
    password = [f"--password={url.password}"] if url.password else []
    options = ["--single-transaction", "--hex-blob", "--skip-comments"]
    dump = subprocess.check_output(["mariadb-dump", *server, *password, *options, url.database])
    return re.sub(rb"DEFINER=\S+ ", b"", dump)  # That account need not exist on another server.


_DUMPERS = {"sqlite": _dump_sqlite, "postgresql": _dump_postgresql, "mariadb": _dump_mariadb}
