"""Lists and objects of scores that are written out as text."""

import json

import polars as pl

from monitor.events.columns import as_mask

_ITEM = r"""[^\s,"'\[\]{}()]+"""
_LIST = r"^[\[{(][^\[{(:]*[\]})]$"
_PAIR = r"""(?:"[^"\\]*"|'[^'\\]*')\s*:\s*(?:[-+.\w]+|"[-+.,%\w ]*")"""
_PLAIN_OBJECT = rf"^\{{\s*{_PAIR}\s*(?:,\s*{_PAIR}\s*)*\}}$"
_PAIRS = pl.List(pl.Struct({"name": pl.String, "score": pl.String}))


def as_lists(text: pl.Series) -> pl.Series:
    """The items of [a, b], PostgreSQL's {a,b} or NumPy's [a b]; null for anything else."""
    return text.str.extract(f"({_LIST})").str.extract_all(_ITEM)


def _plain_members(text: pl.Series) -> pl.Series:
    pair = pl.element().str.extract_groups(r"""(?s)^.(.*)["']\s*:\s*"?([^"]*)"?$""")
    plain = text.zip_with(text.str.contains(_PLAIN_OBJECT).fill_null(False), text.clear(len(text)))
    return plain.str.extract_all(_PAIR).list.eval(pair.struct.rename_fields(["name", "score"]))


def members(text: pl.Series) -> pl.Series:
    """The (name, score) pairs of JSON objects and Python dicts; null for anything else.

    Only those with escapes or nested values are parsed one by one.
    """
    plain = _plain_members(text)
    others = as_mask(plain.is_null() & text.str.starts_with("{") & text.str.contains(":"))
    if not others.any():
        return plain
    parsed = [_parse(value) if other else None for value, other in zip(text, others, strict=True)]
    return pl.Series(parsed, dtype=_PAIRS).zip_with(pl.Series(others), plain)


def _parse(text: str) -> list[dict[str, str | None]] | None:
    try:
        pairs = json.loads(
            text, object_pairs_hook=list, parse_int=str, parse_float=str, strict=False
        )
    except (ValueError, RecursionError):
        return None
    return [
        {"name": _encodable(name), "score": _encodable(score) if isinstance(score, str) else None}
        for name, score in pairs
    ]


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
