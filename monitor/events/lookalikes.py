"""Segment values that look the same, and so must be one series."""

import unicodedata

# Every kind of space is a plain one, and marks that show as nothing are dropped. The joiners stay,
# since they change how emoji and some scripts are drawn.
_SPACES = [*range(0x9, 0xE), 0x85, 0xA0, 0x1680, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F]
_INVISIBLE = [0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF]
_PLAIN = dict.fromkeys([*_SPACES, 0x205F, 0x3000], " ") | dict.fromkeys(_INVISIBLE)


def usual_form(value: str) -> str:
    """One spelling for all the values that differ only in Unicode form or kind of space."""
    if value.isascii() and value.isprintable():
        return value
    return unicodedata.normalize("NFC", value.translate(_PLAIN)).strip(" ")
