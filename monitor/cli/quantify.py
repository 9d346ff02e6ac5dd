from pathlib import Path

from typer import Argument, Option

from monitor.cli import form_options as form
from monitor.cli import options
from monitor.cli.output import Format, print_rows, progress_bar, remark
from monitor.events.choices import WeightKind


def quantify(
    events: list[str] = Argument(..., help="Files or globs of scored events. No time is needed."),
    reference: Path = Option(..., "--reference", "-r", help="Labelled, out-of-sample scores."),
    method: list[str] | None = Option(
        None,
        "--method",
        "-m",
        help="auto (the default), hdy, emq:calib_function=bcts,tol=1e-6 ... Repeatable.",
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
    """Estimate each class's share of some events, with no configuration and no database."""
    from monitor.commands.quantify import COLUMNS, quantify_files

    keys = form.given(
        classes=classes,
        multi_label=multi_label,
        fields=form.given(
            score=score_field,
            score_class=score_class_field,
            prediction=prediction_field,
            label=label_field,
            label_probability=label_probability_field,
            weight=weight_field,
        ),
        reference_fields=form.given(
            label=reference_label,
            score=reference_score,
            score_class=reference_score_class,
            prediction=reference_prediction,
        ),
        score_scale=score_scale,
        top_scores=top_scores,
        each=each,
        where=form.conditions(where),
        weight_kind=weight_kind,
        reference_by=reference_by,
        reference_weight=reference_weight,
    )
    methods = method or ["auto"]
    with progress_bar() as progress:
        rows, remarks = quantify_files(events, reference, methods, confidence, keys, progress)
    print_rows(rows, COLUMNS, format)
    remark(*remarks)
