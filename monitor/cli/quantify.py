from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import Format, print_rows, progress_bar, remark
from monitor.events.choices import ScoreScale, WeightKind


def quantify(
    events: Annotated[
        list[str], typer.Argument(help="Files or globs of scored events. No time is needed.")
    ],
    reference: Annotated[
        Path, typer.Option("--reference", "-r", help="Labelled, out-of-sample scores.")
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            "-m",
            help="auto (the default), hdy, emq:calib_function=bcts,tol=1e-6 ... Repeatable.",
        ),
    ] = None,
    classes: Annotated[
        str | None,
        typer.Option(help="In the order of the scores, as in ham,spam. Default: the reference's."),
    ] = None,
    confidence: Annotated[float, typer.Option(help="The intervals' level.")] = 0.95,
    score_field: Annotated[str, typer.Option(help="The field with the score.")] = "score",
    score_scale: Annotated[
        ScoreScale, typer.Option(help="How scores are written.")
    ] = "probability",
    prediction_field: Annotated[
        str | None, typer.Option(help="The field with a bare predicted class, in place of a score.")
    ] = None,
    label_field: Annotated[
        str | None, typer.Option(help="The field with the true class, if it is not `label`.")
    ] = None,
    weight_field: Annotated[str | None, typer.Option(help="The field with a weight.")] = None,
    weight_kind: Annotated[
        WeightKind | None, typer.Option(help="Whether weights count events or undo sampling.")
    ] = None,
    reference_by: Annotated[
        str | None, typer.Option(help="Correct events with the reference rows sharing this field.")
    ] = None,
    format: options.FormatOption = Format.TABLE,
) -> None:
    """Estimate each class's share of some events, with no configuration and no database."""
    from monitor.commands.quantify import COLUMNS, quantify_files

    keys = {
        "classes": classes,
        "fields": {
            "score": score_field,
            "prediction": prediction_field,
            "label": label_field,
            "weight": weight_field,
        },
        "score_scale": score_scale,
        "weight_kind": weight_kind,
        "reference_by": reference_by,
    }
    methods = method or ["auto"]
    with progress_bar() as progress:
        rows, remarks = quantify_files(events, reference, methods, confidence, keys, progress)
    print_rows(rows, COLUMNS, format)
    remark(*remarks)
