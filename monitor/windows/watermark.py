"""The event time before which windows are final."""


def advance_watermark(
    watermark: int | None, read_through: int | None, front: int, lateness: int
) -> int | None:
    """The new watermark, once every file and partition is read up to `read_through`.

    It never goes back. The front caps it, since an earlier release let strays set the marks.
    """
    if read_through is None:
        return watermark
    candidate = min(read_through, front) - lateness
    return candidate if watermark is None else max(watermark, candidate)
