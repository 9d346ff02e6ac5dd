"""Whether a subject filter can match what a stream takes in."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any


def can_match(subject: str, stream_config: Mapping[str, Any]) -> bool:
    """False only if certain. A stream that copies or renames messages may hold any subject."""
    if any(stream_config.get(key) for key in ("mirror", "sources", "subject_transform")):
        return True
    return any(_overlap(subject, taken) for taken in stream_config.get("subjects", ()))


def _overlap(first: str, second: str) -> bool:
    for tokens in zip_longest(first.split("."), second.split(".")):
        if None in tokens:
            return False
        if ">" in tokens:
            return True
        if "*" not in tokens and tokens[0] != tokens[1]:
            return False
    return True
