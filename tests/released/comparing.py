"""Compares what a release gave with what we give. Additions pass, removals and changes do not."""

import json
import math

# Another CPU rounds differently, and an iterative fit can then stop a step earlier or later.
TOLERANCE = 1e-5


def differences(released, present, tolerance=0.0, path=""):
    """One line for each difference. A dict may have gained keys; a list must match item by item."""
    if isinstance(released, dict) and isinstance(present, dict):
        found = [f"{path}/{key} is gone" for key in released if key not in present]
        pairs = [(key, released[key], present[key]) for key in released if key in present]
    elif isinstance(released, list) and isinstance(present, list):
        if len(released) != len(present):
            return [f"{path} had {len(released)} items, and has {len(present)}: {present!r:.200}"]
        found, pairs = [], zip(range(len(released)), released, present, strict=True)
    elif isinstance(released, float) and isinstance(present, float):
        close = math.isclose(released, present, rel_tol=tolerance, abs_tol=tolerance)
        return [] if close else [f"{path} was {released}, and is {present}"]
    else:
        return [] if released == present else [f"{path} was {released!r}, and is {present!r}"]
    for key, old, new in pairs:
        found += differences(old, new, tolerance, f"{path}/{key}")
    return found


def row_differences(released, present, key, tolerance=0.0):
    """As `differences`, for rows that the columns in `key` identify. No row may have been added."""
    if not released:
        return ["the release has no such rows, so nothing was compared"]
    old, new = (
        {" ".join(str(row[column]) for column in key): row for row in rows}
        for rows in (released, present)
    )
    found = [f"/{name} is new" for name in new if name not in old]
    if len(released) != len(present):
        found.append(f"there were {len(released)} rows, and there are {len(present)}")
    return found + differences(old, new, tolerance)


def with_parsed(rows, column):
    """The rows, with the JSON text in one column parsed."""
    return [row | {column: json.loads(row[column])} for row in rows]
