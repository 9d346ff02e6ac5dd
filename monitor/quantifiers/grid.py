"""The fixed grid on which two-class scores are summarised. Stored panes depend on it.

Cell i is (EDGES[i - 1], EDGES[i]]. Cell 0 holds exactly 0 and the last cell exactly 1. The
middle is cut in 320ths, which include the edges of 2, 4, 5, 8, 10, 16, 20, 32 and 64 bins. Within
1/40 of either end, where likelihood methods find their evidence, cells shrink geometrically.
"""

import numpy as np

from monitor.quantifiers.sample import Array

STEPS = 320
_TAIL_STEPS = 8  # 1/40 of the range
_TAIL = np.unique(
    np.concatenate(
        [
            2.0 ** np.arange(-52, -20, 1.0),
            2.0 ** np.arange(-20, -5.3, 0.25),
            np.arange(1, _TAIL_STEPS + 1) / STEPS,
        ]
    )
)
_MIDDLE = np.arange(_TAIL_STEPS + 1, STEPS - _TAIL_STEPS) / STEPS
_BELOW_ONE = np.nextafter(1.0, 0.0)

EDGES: Array = np.concatenate([[0.0], _TAIL, _MIDDLE, 1.0 - _TAIL[::-1], [_BELOW_ONE, 1.0]])
CELLS = len(EDGES)


def cell_of(scores: Array) -> Array:
    """The cell of each score in [0, 1]."""
    # Arithmetic is faster than a search (benchmarks/method_speed.py). The 1e-9 keeps a score that
    # is on an edge but for rounding, such as 0.35, in the lower cell.
    steps = np.ceil(scores * STEPS - 1e-9).astype(np.intp)
    cells = steps + (len(_TAIL) - _TAIL_STEPS)
    tails = np.flatnonzero((steps <= _TAIL_STEPS) | (steps > STEPS - _TAIL_STEPS))
    cells[tails] = np.searchsorted(EDGES, scores[tails])
    return cells
