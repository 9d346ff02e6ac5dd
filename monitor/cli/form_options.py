"""The options that say how scores are written, for commands that have no configuration."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from monitor.errors import UserError
from monitor.events.choices import ScoreScale


def _option(text: str, metavar: str = "FIELD") -> Any:
    return Option(help=text, metavar=metavar)


MultiLabel = Annotated[
    bool,
    Option(
        "--multi-label",
        help="The classes do not exclude each other, and the reference has label_<class> for each.",
    ),
]
ScoreField = Annotated[str, _option("The field with the score, or a pattern such as prob_{class}.")]
ScoreClassField = Annotated[
    str | None, _option("The field with the class, or list of classes, that the score is for.")
]
PredictionField = Annotated[
    str | None, _option("The field with a bare predicted class, in place of a score.")
]
Scale = Annotated[ScoreScale, Option(help="How scores are written.")]
TopScores = Annotated[
    int | None, _option("Use only the highest scores, if the events have no others.", "N")
]
Each = Annotated[str | None, _option("The path to a record's list of events.", "PATH")]
Where = Annotated[
    list[str] | None, _option("Read only the records with this value. Repeatable.", "FIELD=VALUE")
]
ReferenceLabel = Annotated[str | None, _option("The reference's true class.", "COLUMN")]
ReferenceScore = Annotated[
    str | None, _option("The reference's score, if not named as in the events.", "COLUMN")
]
ReferenceScoreClass = Annotated[
    str | None, _option("The class that the reference's score is for.", "COLUMN")
]
ReferencePrediction = Annotated[str | None, _option("The reference's predicted class.", "COLUMN")]


def given(**keys: Any) -> dict[str, Any]:
    """The keys of a table of the configuration that have a value."""
    return {key: value for key, value in keys.items() if value not in (None, {})}


def score_form(options: Mapping[str, Any]) -> dict[str, Any]:
    """From a command's options by name: the keys of `[[monitor]]` for those off their default."""

    def stated(name: str, default: Any = None) -> Any:
        return None if options[name] == default else options[name]

    return given(
        multi_label=stated("multi_label", False),
        fields=given(
            score=stated("score_field", "score"),
            score_class=stated("score_class_field"),
            prediction=stated("prediction_field"),
        ),
        reference_fields=given(
            label=stated("reference_label"),
            score=stated("reference_score"),
            score_class=stated("reference_score_class"),
            prediction=stated("reference_prediction"),
        ),
        score_scale=stated("score_scale", "probability"),
        top_scores=stated("top_scores"),
        each=stated("each"),
        where=conditions(options["where"]),
    )


def conditions(where: list[str] | None) -> dict[str, list[str]]:
    """`--where` as the key `where`. The values of one field are alternatives."""
    found: dict[str, list[str]] = {}
    for condition in where or ():
        field, equals, value = condition.partition("=")
        if not equals:
            raise UserError(
                f"--where {condition}: write a field and its value, as in name=toxicity"
            )
        found.setdefault(field.strip(), []).append(value)
    return found
