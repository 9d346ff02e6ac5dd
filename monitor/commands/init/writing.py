"""Write a proposal as a short, commented configuration file."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import tomlkit

from monitor.advice import Setting, named_as_options
from monitor.commands.init.layout import Hints
from monitor.commands.init.proposal import Proposal, propose
from monitor.config.monitor import MAX_SOURCE_LABEL
from monitor.errors import UserError
from monitor.events.choices import WEIGHT_MEANINGS
from monitor.events.fields.labels import truth_of
from monitor.events.schema import PLACE, Fields
from monitor.settings import MAX_NAME_LENGTH
from monitor.sources.file.whole import matching_files
from monitor.times import format_duration

OPTIONS = {
    Setting.TIME_FIELD: "--time",
    Setting.SCORE_FIELD: "--score",
    Setting.PREDICTION_FIELD: "--score",
    Setting.SCORE_CLASS_FIELD: "--score-class",
    Setting.LABEL_FIELD: "--label",
    Setting.REFERENCE_LABEL: "--label",
    Setting.REFERENCE_SCORE: "--reference-score",
    Setting.REFERENCE_PREDICTION: "--reference-score",
    Setting.CLASSES: "--classes",
    Setting.EACH: "--each",
    Setting.WHERE: "--where",
    Setting.TIME_FORMAT: "--time-format",
    Setting.TIMEZONE: "--timezone",
    Setting.REFERENCE_WEIGHT: "--reference-weight",
}
_COMMENT_COLUMN = 44  # past the end of the usual lines, so that their comments align
_LINUX_PATH_MAX = 4096
_FIELD_NOTES = {
    "label": "on events, labels must be a random sample",
    "score_class": "the class that each score is for",
}
_REMEMBER_IDS_FOR = "30d"  # Longer than most exports overlap.


@named_as_options(OPTIONS)
def write_configuration(
    path: Path, reference: Path, events: Sequence[str], name: str | None, hints: Hints, now: float
) -> tuple[str, list[str]]:
    """The text that was written, and remarks: the doubts, then the cycles. Overwrites nothing."""
    if not events:
        raise UserError("name the events, as in: prevmon init --reference FILE --events 'logs/*'")
    taken = UserError(f"{path} exists, and is left as it is: name another file with -c")
    if os.path.lexists(path):
        raise taken
    if name is not None and not (0 < len(name.strip()) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UserError(f"--name needs 1 to {MAX_NAME_LENGTH} printable characters")
    if not all(0 < len(written) <= _LINUX_PATH_MAX and written.isprintable() for written in events):
        raise UserError("the events' path is empty or holds characters that cannot be printed")
    globs = _as_globs(events)
    proposal = propose(reference, globs, hints, now)
    reference_path, *event_paths = (_seen_from(path, each) for each in (str(reference), *globs))
    lines = _lines(proposal, name or _name(proposal, reference), reference_path, event_paths)
    text = "\n".join(lines).replace("${", "$${") + "\n"  # or it would be read as a variable
    try:
        data = text.encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(data)
    except UnicodeError:
        raise UserError("a path is not UTF-8, as a configuration must be: rename it") from None
    except OSError as error:
        if os.path.lexists(path):
            raise taken from None
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    warnings = [f"Warning: {warning}" for warning in proposal.warnings]
    return text, [*warnings, f"Cycles: {proposal.cycles}."]


def _as_globs(events: Sequence[str]) -> list[str]:
    """A shell expands an unquoted glob. It is put together again, so that new files are read."""
    names = list(dict.fromkeys(events))
    if len(names) < 2 or len({os.path.dirname(name) for name in names}) > 1:
        return names
    prefix = os.path.commonprefix(names)  # noqa: RUF071
    endings = {"".join(re.findall(r"\.[A-Za-z]\w*", name[len(prefix) :])) for name in names}
    folder, start = os.path.split(prefix)
    extension = endings.pop() if len(endings) == 1 else ""
    for stem in (re.sub(r"\d.*", "", start), start):  # Tomorrow's file has another date.
        pattern = os.path.join(folder, f"{glob.escape(stem)}*{glob.escape(extension)}")
        if matching_files(os.getcwd(), pattern) == sorted(map(os.path.abspath, names)):
            return [pattern]
    return names


def _seen_from(configuration: Path, written: str) -> str:
    """Relative if it was given so or lies beside the configuration, so both can move together."""
    folder = configuration.parent.resolve()
    absolute = os.path.abspath(os.path.expanduser(written))
    relative = os.path.relpath(absolute, folder)
    if not relative.startswith(".."):
        return relative
    return relative if folder.is_relative_to(Path.cwd()) and written[0] not in "/~" else absolute


def _name(proposal: Proposal, reference: Path) -> str:
    classes = proposal.schema.classes
    if (
        len(classes) == 2
        and not proposal.schema.multi_label
        and truth_of(classes[1]) is None
        and not classes[1].isdigit()
    ):
        return classes[1]
    folder = re.sub(r"[^\w.-]+", "-", reference.absolute().parent.name).strip("-.")
    return folder[:MAX_NAME_LENGTH] or "classifier"


def _lines(proposal: Proposal, name: str, reference: str, globs: Sequence[str]) -> Iterator[str]:
    schema = proposal.schema
    yield "# Try it with `prevmon check`. Paths are relative to this file."
    yield from ("", "[[monitor]]", _line("name", name))
    is_plain = not (schema.fields.prediction or schema.fields.score_class or schema.multi_label)
    note = "a lone score is the probability of the second" * (len(schema.classes) == 2 and is_plain)
    note = "; ".join(filter(None, [note, proposal.notes.get("classes")]))
    yield _line("classes", schema.classes, note)
    if schema.multi_label:
        yield _line("multi_label", True, "the classes do not exclude each other")
    yield _line("reference", reference, "labelled, out-of-sample scores")
    note = "one over each row's chance of being sampled"
    if schema.reference_weight:
        yield _line("reference_weight", schema.reference_weight, note)
    elif unused := proposal.optional.get("reference_weight"):
        yield _line("# reference_weight", unused, f"if it is {note}")
    for role, column in schema.reference_fields:
        if column:
            yield _line(f"reference_fields.{role}", column)
    if schema.each:
        yield _line("each", schema.each, "a record holds a list of events")
    if schema.where:
        conditions = tomlkit.inline_table()
        conditions.update(
            {key: own[0] if len(own) == 1 else own for key, own in schema.where.items()}
        )
        yield _line("where", conditions, proposal.notes.get("where", ""))
    defaults = Fields().named()
    for role, field in schema.fields.named().items():
        if field != defaults.get(role):
            yield _line(f"fields.{role}", field, _FIELD_NOTES.get(role, ""))
    if schema.top_scores:
        yield _line("top_scores", schema.top_scores, "as many as the events have")
    if schema.score_scale != "probability":
        yield _line("score_scale", schema.score_scale, "told from the scores' range")
    if schema.time_format:
        yield _line("time_format", schema.time_format)
    if schema.timezone != "UTC":
        yield _line("timezone", schema.timezone, "of times that name no zone")

    others = ", ".join(tomlkit.string(field).as_string() for field in proposal.other_segments)
    if schema.segments:
        note = f"also possible: {others}" if others else "a series for each value"
        yield _line("segments", schema.segments, note)
    elif others:
        yield _line("# segments", proposal.other_segments, "a series for each value")
    size, step = format_duration(proposal.size), format_duration(proposal.step)
    typical = float(f"{proposal.events_per_window:.2g}")
    window = tomlkit.value(f'{{ size = "{size}", step = "{step}" }}')
    yield _line("window", window, f"about {typical:,.0f} events in each")

    optional = proposal.optional
    if "reference_by" in optional:
        yield _line("# reference_by", optional["reference_by"], "a reference for each model")
    if proposal.has_repeats:
        yield _line("fields.id", optional["id"], "some events are written twice")
    yield "# For labels. If set after the first run, stored events need `prevmon replay`."
    note = "for audits" + ": each record's place as its id" * (optional["id"] == PLACE)
    if not proposal.has_repeats:
        yield _line("# fields.id", optional["id"], note)
    if "label" in optional:
        yield _line("# fields.label", optional["label"], "if a random sample has true labels")
    if "weight" in optional:
        yield _line(
            "# fields.weight", optional["weight"], "with one of these, the likeliest first:"
        )
        for kind in sorted(WEIGHT_MEANINGS, key=lambda kind: kind != optional["weight_kind"]):
            yield _line("# weight_kind", kind, WEIGHT_MEANINGS[kind])
    for number, path in enumerate(globs):
        yield from ("", "[[monitor.source]]", _line("kind", "file"))
        if len(path) > MAX_SOURCE_LABEL:
            yield _line("name", f"files-{number + 1}")
        yield _line("path", path, "a file, a folder or a glob")
        if proposal.has_repeats:
            yield _line("deduplicate_for", _REMEMBER_IDS_FOR, "an id that comes again counts once")
        elif optional["id"] != PLACE:
            note = "with fields.id, if files are rewritten or overlap"
            yield _line("# deduplicate_for", _REMEMBER_IDS_FOR, note)


def _line(key: str, value: object, note: str = "") -> str:
    """Line by line, since a TOML document has no place for keys that are commented out."""
    text = f"{key} = {tomlkit.item(value).as_string()}"
    return f"{text:<{_COMMENT_COLUMN}}  # {note}" if note else text
