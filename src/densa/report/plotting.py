"""Matplotlib figures as inline SVG, in one style, whatever the user's own settings are."""

import functools
import io
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, ScalarFormatter

from densa.report.names import plot_label
from densa.wording import amount

# In inches. At the first two widths, a plot's text is still 10 pixels high on a phone.
PANEL, HALF, WIDE = 3.5, 4.5, 10.5
HEIGHT = 3.1
# Colour-blind safe, after Okabe and Ito's palette.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#444444")
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#9aa5b1"
MOST_POINTS = 1_000
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}

_STYLE = {
    "svg.fonttype": "none",  # Text stays text, in any script that the browser has a font for.
    "svg.hashsalt": "densa",  # The same result gives the same bytes.
    "text.parse_math": False,  # A $ in a name is a $.
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.hspace": 0.08,
    "figure.constrained_layout.wspace": 0.05,
}


def as_svg(draw: Callable[..., Any]) -> Callable[..., str]:
    """Make a function that returns the axes or figure that it drew return SVG instead."""

    @functools.wraps(draw)
    def wrapper(*arguments: Any) -> str:
        stream = io.StringIO()
        # The browser draws the text, in its own fonts. The filter is only for densa's own plots.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not", module=r"densa\.")
        with style.context(["default", _STYLE]):
            no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            _with_commas(figure := draw(*arguments).figure)
            # Not `savefig`, which draws twice.
            FigureCanvasSVG(figure).print_svg(stream, metadata=no_metadata)
        return _inline(stream.getvalue())

    return wrapper


def _inline(document: str) -> str:
    """Without the XML prologue, the page-wide style, and ids that every plot would repeat."""
    opening = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', document)
    assert opening is not None
    body = re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", document[opening.end() :])
    return f'<svg class="plot" {opening[1]}>{body}'


def new_axes(x: str = "", y: str = "", size: tuple[float, float] = (HALF, HEIGHT)) -> Axes:
    axes = Figure(size).add_subplot()
    axes.set(xlabel=x, ylabel=y)
    axes.locator_params("x", nbins=5)  # More numbers of six digits would touch.
    return axes


def _with_commas(figure: Figure) -> None:
    """Matplotlib would write 250000, or 2.5 with a 1e6 in the corner."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        largest = np.abs(axis.get_view_interval()).max()
        if type(axis.get_major_formatter()) is ScalarFormatter and not 1e-4 < largest < 1e4:
            axis.set_major_formatter(lambda value, _: amount(value, 6))
            if axis.axis_name == "x" and not 1e-4 < largest < 1e6:
                axis.set_major_locator(MaxNLocator(3))


def label_rows(axes: Axes, places: Any, names: Sequence[object], width: int, margin: float) -> None:
    """Name the rows from the top down, in a figure as high as they and a `margin` need."""
    labels = [plot_label(name, width, lines=3) for name in names]
    axes.set_yticks(places, labels)
    lines = max(text.count("\n") for text in labels) + 1
    cast(Figure, axes.figure).set_figheight(margin + (0.07 + 0.16 * lines) * len(labels))


def widest(labels: Sequence[str]) -> int:
    return max(len(line) for text in labels for line in text.split("\n"))


def add_legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Beneath the plot, where it hides nothing."""
    columns = max(1, int(axes.figure.bbox.width / 8) // (widest(labels) + 6))
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def label_heatmap(axes: Axes, columns: Sequence[str], rows: Sequence[str]) -> None:
    """Label a heatmap, slanting the names of its columns if they would touch."""
    crowded = len(columns) * (widest(columns) + 1) > axes.figure.bbox.width / 12
    slant = {"rotation": 90} if len(columns) > 2 * axes.figure.bbox.width / 100 else SLANTED
    slant = {"rotation": 90} if any("\n" in text for text in columns) else slant
    axes.set_xticks(range(len(columns)), columns, **(slant if crowded else {}))
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def annotate_cell(axes: Axes, row: int, column: int, words: str, on_dark: bool) -> None:
    colour = "white" if on_dark else "black"
    size = 11 if max(axes.images[0].get_size()) <= 4 else 9
    axes.text(
        column, row, words, ha="center", va="center", color=colour, size=size, in_layout=False
    )


def label_log_axis(axis: Axis) -> None:
    """With plain numbers, since Matplotlib's own are mathematical markup."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_major_formatter(lambda value, _: amount(value))
    axis.set_minor_formatter(NullFormatter())


def sample_rows(rows: int, most: int = MOST_POINTS) -> np.ndarray:
    """Every row number, or a fixed random choice of `most`."""
    return np.sort(np.random.default_rng(0).choice(rows, min(rows, most), replace=False))


def sampling_note(rows: int, most: int = MOST_POINTS) -> str:
    return f" From {most:,} random rows of {rows:,}." if rows > most else ""
