"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """The text with all that a terminal would obey, or XML cannot hold, written as an escape."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
