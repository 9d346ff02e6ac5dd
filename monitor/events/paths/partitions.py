"""The fields in a file's path, as in `events/date=2026-03-01/region=eu/part-0.parquet`."""

import re
from urllib.parse import unquote

PARTITION = re.compile(r"([^=/]+)=([^/]*)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partition_values(path: str) -> dict[str, str]:
    """By key. Of two folders with one key, the inner counts."""
    folders = filter(None, map(PARTITION.fullmatch, path.split("/")[:-1]))
    values = {unquote(folder[1]): unquote(folder[2]) for folder in folders}
    return {key: value for key, value in values.items() if value not in ("", _NO_VALUE)}
