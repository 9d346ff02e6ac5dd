"""From the options of `prevmon quantify` to its rows, its remarks and its gate's outcome."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from monitor.advice import Setting, named_as_options
from monitor.commands.options import FORM_OPTIONS, parse_method
from monitor.commands.quantify.gate import Outcome, apply_gate, gated_classes
from monitor.commands.quantify.groups import COLUMNS, DIFFERENCE_COLUMNS, estimate_groups
from monitor.commands.quantify.inputs import Inputs
from monitor.commands.quantify.limits import parse_limits
from monitor.commands.quantify.remarks import remarks_on
from monitor.commands.standard_input import DASH, standard_input
from monitor.errors import UserError
from monitor.events.fields.labels import label_key
from monitor.progress import Progress
from monitor.quantifiers.parameters import check_number
from monitor.spelling import check_known

OPTIONS = {
    Setting.CLASSES: "--classes",
    **FORM_OPTIONS,
    Setting.SEGMENTS: "--by",
    Setting.ID_FIELD: "--id-field",
    Setting.LABEL_FIELD: "--label-field",
    Setting.LABEL_PROBABILITY_FIELD: "--label-probability-field",
    Setting.WEIGHT_FIELD: "--weight-field",
    Setting.WEIGHT_KIND: "--weight-kind",
    Setting.REFERENCE_BY: "--reference-by",
    Setting.REFERENCE_WEIGHT: "--reference-weight",
}


@dataclass(frozen=True, slots=True)
class QuantifyRequest:
    """The options, as they were typed."""

    events: Sequence[str]
    reference: str
    methods: Sequence[str]
    confidence: float
    keys: Mapping[str, Any]
    """Those of `[[monitor]]` that say how the events are read."""
    by: Sequence[str] = ()
    """Several fields are crossed."""
    against: Sequence[str] = ()
    classes: Sequence[str] = ()
    """The only ones to show and to gate."""
    fail_above: Sequence[str] = ()
    fail_below: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Quantified:
    rows: list[dict[str, Any]]
    columns: list[str]
    remarks: list[str]
    gate: Outcome | None


@named_as_options(OPTIONS)
def quantify_files(request: QuantifyRequest, progress: Progress) -> Quantified:
    """The events are estimated as one window. The options are checked before any is read."""
    check_number("--confidence", request.confidence, 0.5, 0.999999)
    quantifiers = [parse_method(method) for method in dict.fromkeys(request.methods)]
    against = _once("--against", request.against)
    compares = against is not None
    if compares and not request.by:
        raise UserError("--against names one of the groups: pass --by, with the field that has it")
    above, below = (
        _once("--fail-above", request.fail_above),
        _once("--fail-below", request.fail_below),
    )
    limits = parse_limits(above, below, compares)
    if request.reference == DASH and DASH in request.events:
        raise UserError(
            "standard input can be the events or the reference, not both: "
            "save it to a file, and name that twice"
        )
    keys = {**request.keys, "segments": [list(request.by)] if request.by else []}

    with ExitStack() as stack:
        is_piped = DASH in (request.reference, *request.events)
        files = {DASH: stack.enter_context(standard_input())} if is_piped else {}
        events = [files.get(name, name) for name in dict.fromkeys(request.events)]
        reference = files.get(request.reference, request.reference)
        inputs = Inputs(events, reference, quantifiers, request.confidence, keys)
        chosen = _chosen_classes(request.classes, inputs.schema.classes)
        gated = gated_classes(inputs, chosen) if limits else []
        groups = estimate_groups(inputs, progress, against)

    return Quantified(
        [row for row in groups.rows() if not chosen or row["class"] in chosen],
        [*COLUMNS, *["segment"] * bool(request.by), *DIFFERENCE_COLUMNS * compares],
        remarks_on(groups),
        apply_gate(groups, gated, limits) if limits else None,
    )


def _once(option: str, values: Sequence[str]) -> str | None:
    """If the last one won, as is usual, a gate would silently skip what the others ask."""
    if len(set(values)) > 1:
        raise UserError(
            f"{option} is given {len(values)} times, but one value holds for every class and "
            "group: run the command once for each"
        )
    return values[0] if values else None


def _chosen_classes(typed: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Case does not count, as in the events: one export has True where the next has true."""
    spelled = {label_key(name): name for name in classes}
    chosen = [name if name in classes else spelled.get(label_key(name), name) for name in typed]
    for name in chosen:
        check_known("class", name, classes)
    return list(dict.fromkeys(chosen))
