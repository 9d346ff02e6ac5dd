"""The names that log rotation gives to files."""

import re

_ROTATION = re.compile(r"(?:[._-]\d[\d._:TZ-]*)(?:\.(?:gz|zstd?|bz2|xz|lz4|zip))?$")


def before_rotation(path: str) -> str:
    """`events.log` for `events.log.2.gz` or `events.log-20260301`; any other path unchanged."""
    return _ROTATION.sub("", path)
