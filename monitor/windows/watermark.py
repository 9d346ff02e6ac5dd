"""The event time before which windows are final."""


def advance_watermark(
    watermark: int | None, read_through: int | None, now: float, lateness: int
) -> int | None:
    """The new watermark, once every file and partition is read up to `read_through`.

    It never goes back. The clock caps it, so that a producer's fast clock closes no pane early.
    """
    if read_through is None:
        return watermark
    candidate = min(read_through, int(now)) - lateness
    return candidate if watermark is None else max(watermark, candidate)
