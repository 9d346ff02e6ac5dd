"""What the commands' plots share: colours, a style, and saving to a file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from monitor.errors import UserError

COLOURS = ("#2563eb", "#dd8a00", "#13915a", "#9333ea", "#0891b2", "#a16207", "#db2777")
_DPI = 130  # a plot of 11 inches is then 1,430 pixels, about the width of a laptop's screen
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
    """Refuse an unknown file type. Call it first, so that no long work is wasted."""
    if path.suffix.lower() not in (".png", ".svg"):
        raise UserError(f"--plot {path}: end the name in .png or .svg")


@contextmanager
def saved_figure(path: Path, inches: tuple[float, float]) -> Iterator[Figure]:
    """A figure to draw on, which is saved when the block ends."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=inches, layout="constrained")
        yield figure
        try:
            figure.savefig(path, dpi=_DPI)
        except OSError as error:
            raise UserError(f"--plot {path}: {error.strerror}") from None
