"""What the commands' plots share: a look, and a file to end up in."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from monitor.errors import UserError

COLOURS = ("#2563eb", "#dd8a00", "#13915a", "#9333ea", "#0891b2", "#a16207", "#db2777")
_STYLE = {
    "text.parse_math": False,  # names are text, also with dollar signs
    "text.usetex": False,
    "svg.fonttype": "none",
    "date.converter": "concise",
    "timezone": "UTC",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def check_plot_path(path: Path) -> None:
    """Call it before the work that the plot shows."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise UserError(f"--plot {path}: end the name in .png or .svg")


@contextmanager
def saved_figure(path: Path, inches: tuple[float, float]) -> Iterator[Figure]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=inches, layout="constrained")
        yield figure
        try:
            figure.savefig(path, dpi=130)
        except OSError as error:
            raise UserError(f"--plot {path}: {error.strerror}") from None
