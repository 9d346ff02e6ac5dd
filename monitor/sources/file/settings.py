"""The configuration of a source of kind `file`."""

import glob
import os
from typing import Annotated, Any, Literal

from pydantic import PrivateAttr, StringConstraints

from monitor.settings import Name, Section

FileFormat = Literal["jsonl", "json", "csv", "tsv", "parquet"]


class FileSourceConfig(Section):
    """A file, a folder or a glob of event files."""

    kind: Literal["file"] = "file"
    path: Annotated[str, StringConstraints(min_length=1, max_length=4096, pattern=r"^\P{Cc}*$")]
    """As written: `*`, `?`, `[...]` and `**` are wildcards."""
    name: Name | None = None
    start: Literal["earliest", "latest"] = "earliest"
    """`latest` passes over what the files hold when the source first runs."""
    format: FileFormat | None = None
    """By default, each file's content tells."""

    _folder: str = PrivateAttr(default=".")

    def model_post_init(self, context: Any) -> None:
        self._folder = os.path.abspath((context or {}).get("folder", "."))

    @property
    def label(self) -> str:
        return self.name or self.path

    @property
    def folder(self) -> str:
        """Where a relative path starts. Its own name holds no wildcards, whatever it looks like."""
        return self._folder

    @property
    def pattern(self) -> str:
        """The path as an absolute glob."""
        return os.path.join(glob.escape(self._folder), os.path.expanduser(self.path))
