"""The commands, with their arguments and flags, as `--help` shows them."""

import re
import subprocess


def describe(prevmon, *command):
    """By the words of each command, starting with `prevmon` itself."""
    text = subprocess.check_output([prevmon, *command, "--help"], text=True)
    described = {
        " ".join(("prevmon", *command)): {
            "arguments": {
                str(place): _properties(*entry)
                for place, entry in enumerate(_entries(text, "Arguments"))
            },
            "flags": {
                flag: _properties(term, explanation) | {"takes a value": _takes_a_value(term)}
                for term, explanation in _entries(text, "Options")
                for flag in re.findall(r"(?<!\S)--?[\w-]+", term)
            },
        }
    }
    for name, _ in _entries(text, "Commands"):
        described |= describe(prevmon, *command, name)
    return described


def _entries(text, heading):
    """Each term of a section, with its explanation on one line."""
    section = re.search(rf"(?m)^{heading}:\n((?: .*\n)+)", text)
    for entry in re.findall(r"(?m)^  (\S.*\n(?:   .*\n)*)", section[1] if section else ""):
        term, explanation = re.split(r"  |\n", entry, maxsplit=1)
        yield term, " ".join(explanation.split())


def _properties(term, explanation):
    notes = re.search(r"\[([^\[]*)\]$", explanation)
    notes = notes[1].split("; ") if notes else []
    choices = re.search(r"[\[<](\w+(?:\|\w+)+)[\]>]", term)
    properties = {"required": "required" in notes}
    if "list[" in term:
        properties["repeatable"] = True
    if choices:
        properties["choices"] = dict.fromkeys(choices[1].split("|"), True)
    for note in notes:
        if note.startswith("default: "):
            properties["default"] = note.removeprefix("default: ")
        elif "<=" in note or ">=" in note:
            properties["range"] = note
    return properties


def _takes_a_value(term):
    return not term.split()[-1].startswith("-")
