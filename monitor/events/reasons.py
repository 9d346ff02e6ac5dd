"""Why a record is refused. The words are metric labels, so they are few and fixed."""

from enum import StrEnum


class Reason(StrEnum):
    """A record with several faults gets the first, in this order."""

    UNREADABLE = "unreadable"
    TOO_LONG = "too_long"
    TOO_DEEP = "too_deep"
    MALFORMED = "malformed"
    MISSING_TIME = "missing_time"
    BAD_TIME = "bad_time"
    MISSING_SCORE = "missing_score"
    BAD_SCORE = "bad_score"
    BAD_PREDICTION = "bad_prediction"
    BAD_WEIGHT = "bad_weight"
    BAD_SEGMENT = "bad_segment"
    BAD_ID = "bad_id"
    BAD_LABEL = "bad_label"  # Of a label source's record.
    BAD_LABEL_PROBABILITY = "bad_label_probability"
    FUTURE = "future"
    TOO_LATE = "too_late"
    UNMATCHED_LABEL = "unmatched_label"
