"""Bytes to text, for the files that people save from an editor or a spreadsheet."""

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode_text(data: bytes) -> str | None:
    """The text with LF line ends. None if it is not UTF-8, UTF-16 or Windows-1252."""
    # Left to judge how "messy" text looks, the library takes some UTF-8 for Windows-1252. With
    # next to nothing to judge, it goes by the byte-order mark and by what decodes.
    match = charset_normalizer.from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=10,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        return None
    return str(match).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
