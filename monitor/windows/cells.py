"""Two classes: a score is a cell of the fixed grid and a depth below that cell's upper edge."""

import numpy as np

from monitor.quantifiers.grid import EDGES, cell_of
from monitor.quantifiers.sample import Array
from monitor.windows.tally import POSITION_STEPS

_WIDTHS = np.diff(EDGES, prepend=-1.0)
_STEPS_PER_SCORE = POSITION_STEPS / _WIDTHS
# A little over half a step, which leaves room for floating-point error.
_HALF_STEP = np.where(EDGES > 0, 0.51 / _STEPS_PER_SCORE, 0.0)
_LOWEST = np.maximum(EDGES - (_WIDTHS - 1 / _STEPS_PER_SCORE), np.nextafter(EDGES - _WIDTHS, 1.0))
EXACT_DECIMALS = 6  # Scores with up to this many decimals come back from a pane unchanged.

# The last cell whose scores predict the first class.
LAST_NEGATIVE_CELL = int(np.searchsorted(EDGES, 0.5))


def locate(scores: Array) -> tuple[Array, Array]:
    """Each score's cell, and its depth in whole steps as a (1, n) array."""
    cells = cell_of(scores)
    depths = EDGES.take(cells)
    depths -= scores
    depths *= _STEPS_PER_SCORE.take(cells)
    # A full depth would be the edge of the cell below, which for 0.5 is the other class.
    np.clip(np.rint(depths, out=depths), 0, POSITION_STEPS - 1, out=depths)
    return cells, depths[None, :]


def mean_scores(cells: Array, depths: Array) -> Array:
    """The scores at these mean depths, given as shares of a cell.

    A cell that holds one rounded score, such as 0.37, gives it back to the bit, so that it still
    ties with the reference's.
    """
    highest = EDGES[cells]
    scores = highest - depths * _WIDTHS[cells]
    rounded = scores.round(EXACT_DECIMALS)
    was_rounded = (np.abs(rounded - scores) <= _HALF_STEP[cells]) & (depths > 0)
    return np.minimum(np.maximum(np.where(was_rounded, rounded, scores), _LOWEST[cells]), highest)
