"""What logs call the field with the class that a classifier gave, and the one with the truth."""

import re
from collections.abc import Sequence

from monitor.events.columns import name_key

_VERDICT = re.compile(r"pred|verdict|winner|argmax|y_?hat|(?:^|[._])top")
_CLASS = re.compile(
    r"(?:(?:label|class|cls|categor(?:y|ie)|pred(?:ict(?:ion|ed))?|verdict|decision|flagged"
    r"|sentiment|y_?hat|argmax)(?:_?(?:name|id|idx|index|indice))?(?:e?s)?|indices"
    r"|predicted_(?:target|value|y))$"
)
_LABEL = re.compile(r"(?:label|pred(?:ict(?:ion|ed))?|predicted_class|verdict)s?$")
_ANSWER = re.compile(r"(?:intent|answer|result|output)$")
_TRUTH = re.compile(
    r"true|truth|actual|gold|human|annot|expected|target|(?:^|\.)y$"
    r"|review(?:e[dr]|$|_?(?:label|class|verdict|decision|result|outcome))"
)
_AROUND_A_FLAG = re.compile(r"^(?:is|has|pred|predicted)_|_(?:detected|flag|flagged|predicted)$")
_PROBABILITIES = re.compile(r"prob|scores|confidences")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")


def is_truth(field: str) -> bool:
    """Whether a field is named like the true class. `predicted_target` is not."""
    key = name_key(field)
    return bool(_TRUTH.search(key)) and "pred" not in key


def is_verdict(field: str) -> bool:
    """Whether the name leaves no doubt that a classifier gave the class."""
    return bool(_VERDICT.search(name_key(field)))


def is_label(field: str) -> bool:
    """Whether a field is named like a class, so plainly that its values need not be known."""
    return bool(_LABEL.search(name_key(field))) and not is_truth(field)


def may_name_classes(field: str, classes: Sequence[str] | None = None) -> bool:
    """Whether a field is named like the class that a classifier gave, or like a flag for one."""
    last = name_key(_WORD_START.sub("_", field)).rpartition(".")[2]
    rest = _AROUND_A_FLAG.sub("", last)
    is_flag = rest != last if classes is None else rest in map(name_key, classes)
    return (is_flag or bool(_CLASS.search(name_key(field)))) and not is_truth(field)


def may_be_answer(field: str) -> bool:
    """Whether a field could hold a classifier's answer, and as well something else."""
    return may_name_classes(field) or bool(_ANSWER.search(name_key(field)))


def may_hold_probabilities(field: str) -> bool:
    return bool(_PROBABILITIES.search(name_key(field)))
