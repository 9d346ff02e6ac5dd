from typer import Argument, Context, Exit, Option

from monitor.cli import form_options as form
from monitor.cli import options
from monitor.cli.output import Format, in_percent, print_rows, progress_bar, remark
from monitor.events.choices import WeightKind

_GATE_FAILED = 1


def quantify(
    context: Context,
    events: list[str] = Argument(
        ..., help="Files or globs of scored events, or - for standard input. No time is needed."
    ),
    reference: str = Option(
        ...,
        "--reference",
        "-r",
        metavar="PATH",
        help="Labelled, out-of-sample scores. It may be the events' own file, or -.",
    ),
    by: list[str] | None = Option(
        None, metavar="FIELD", help="Also estimate each value's events. Repeat it to cross fields."
    ),
    against: list[str] | None = Option(
        None, metavar="VALUE", help="With --by: give each group's difference from this one."
    ),
    fail_above: list[str] | None = Option(
        None,
        metavar="LIMIT",
        help="Fail unless the interval's upper bound is at most this, as in 5% or 0.05. "
        "With --by, each group's; with --against, each difference's.",
    ),
    fail_below: list[str] | None = Option(
        None, metavar="LIMIT", help="Fail unless the lower bound is at least this."
    ),
    class_name: list[str] | None = Option(
        None, "--class", help="Show only this class, and apply the limits to it. Repeatable."
    ),
    method: list[str] | None = Option(
        None,
        "--method",
        "-m",
        help="auto (the default), hdy, emq:calib_function=bcts,tol=1e-6 ... Repeatable. "
        "The limits go by the first.",
    ),
    classes: str | None = Option(
        None, help="In the order of the scores, as in ham,spam. Default: the reference's."
    ),
    confidence: float = Option(0.95, help="The intervals' level."),
    score_field: form.ScoreField = "score",
    multi_label: form.MultiLabel = False,
    score_class_field: form.ScoreClassField = None,
    prediction_field: form.PredictionField = None,
    score_scale: form.Scale = "probability",
    top_scores: form.TopScores = None,
    each: form.Each = None,
    where: form.Where = None,
    reference_label: form.ReferenceLabel = None,
    reference_score: form.ReferenceScore = None,
    reference_score_class: form.ReferenceScoreClass = None,
    reference_prediction: form.ReferencePrediction = None,
    label_field: str | None = Option(
        None,
        help="The field with the true class of some events, for `auto` to learn from. "
        "Also the reference's column, if it has this one. Default: no labels on events, "
        "and `label` in the reference.",
    ),
    label_probability_field: str | None = Option(
        None, help="The field with a labelled event's chance of being labelled, if they differ."
    ),
    id_field: str | None = Option(None, help="The field with an id, to warn of repeated events."),
    weight_field: str | None = Option(None, help="The field with a weight."),
    weight_kind: WeightKind | None = Option(
        None,
        help="A weight of 10 is ten events (count), one event logged in ten (sampling), "
        "or one item viewed ten times (exposure).",
    ),
    reference_by: str | None = Option(
        None, help="Correct events with the reference rows sharing this field."
    ),
    reference_weight: str | None = Option(
        None, help="The reference's column with one over each row's chance of being sampled."
    ),
    format: options.FormatOption = Format.TABLE,
) -> None:
    """Estimate each class's share of some events, with no configuration and no database.

    The status is 1 if a limit is not kept, and 2 after an error.
    """
    from monitor.commands.quantify.run import QuantifyRequest, quantify_files

    keys = form.score_form(context.params) | form.given(
        classes=classes,
        weight_kind=weight_kind,
        reference_by=reference_by,
        reference_weight=reference_weight,
    )
    keys["fields"] = keys.get("fields", {}) | form.given(
        label=label_field,
        label_probability=label_probability_field,
        weight=weight_field,
        id=id_field,
    )
    request = QuantifyRequest(
        events=events,
        reference=reference,
        methods=method or ["auto"],
        confidence=confidence,
        keys=keys,
        by=by or (),
        against=against or (),
        classes=class_name or (),
        fail_above=fail_above or (),
        fail_below=fail_below or (),
    )
    with progress_bar() as progress:
        result = quantify_files(request, progress)
    rows, columns = result.rows, result.columns
    if by and format is Format.TABLE:  # People look for the group first.
        columns = sorted(columns, key=lambda column: column != "segment")
        rows = list(map(in_percent, rows))
    print_rows(rows, columns, format)
    remark(*result.remarks)
    if result.gate:
        remark(*result.gate.lines)
        raise Exit(0 if result.gate.passed else _GATE_FAILED)
