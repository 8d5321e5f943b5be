"""Matplotlib figures as inline SVG, in one style, whatever the user's own settings are."""

import io
import re
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullLocator, ScalarFormatter
from matplotlib.transforms import Bbox

from densa.report.document import plot_label
from densa.wording import amount

# In inches. At the first two widths, a plot's text is still 10 pixels high on a phone.
PANEL, HALF, WIDE = 3.5, 4.5, 10.5
HEIGHT = 3.1
# Colour-blind safe, after Okabe and Ito's palette.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#444444")
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#9aa5b1"
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}

_MARGIN = 4  # points
_STYLE: Any = {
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
    "axes.titleweight": "bold",
    "axes.titley": 1,
    "axes.formatter.useoffset": False,
    "image.aspect": "auto",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
}


def page_style() -> AbstractContextManager[None]:
    """Plots are made and written inside this."""
    # The browser draws the text, in its own fonts. The filter is only for densa's own plots.
    warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not", module=r"densa\.")
    defaults = {name: value for name, value in rcParamsDefault.items() if name != "backend"}
    return rc_context(defaults | _STYLE)


class Plot(Axes):
    """The one pair of axes of a figure."""

    figure: Figure

    def __init__(self, x: str = "", y: str = "", size: tuple[float, float] = (HALF, HEIGHT)):
        super().__init__(Figure(size), (0.15, 0.15, 0.8, 0.8), xlabel=x, ylabel=y)
        self.figure.add_axes(self)
        self.locator_params("x", nbins=5, steps=[1, 2, 5])  # More of six digits would touch.
        self.locator_params("y", nbins=7, steps=[1, 2, 5])

    def svg(self) -> str:
        """Without the XML prologue, the page-wide style, and ids that every plot would repeat."""
        for child in (self, *self.child_axes):
            _with_commas(child)
        stream, no_metadata = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
        # Not `savefig`, which draws twice.
        FigureCanvasSVG(self.figure).print_svg(stream, metadata=no_metadata)
        _, box, body = re.split(r'<svg [^>]*(viewBox="[^"]*")[^>]*>', stream.getvalue(), maxsplit=1)
        body = re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", body)
        return f'<svg class="plot" {box}>{body}'

    def draw(self, renderer: RendererBase) -> None:
        """First makes room for the labels. Matplotlib's own layout takes longer than drawing."""
        free = self.figure.bbox.padded(-_MARGIN).get_points()
        for legend in self.figure.legends:
            free[0, 1] = legend.get_window_extent(renderer).y1 + _MARGIN
        labelled = self.get_tightbbox(renderer, for_layout_only=True) or self.bbox
        low, high = free + self.bbox.get_points() - labelled.get_points()
        least = np.array(self.figure.bbox.size) / 5  # Labels too long for that are cut off.
        inner = Bbox([np.minimum(low, high - least), high])
        self.set_position(inner.transformed(self.figure.transFigure.inverted()))
        super().draw(renderer)

    def dots(self, x: Any, y: Any, colour: Any = BLUE, alpha: float = 0.5) -> Any:
        return self.scatter(x, y, 14, colour, alpha=alpha, linewidths=0, zorder=3)

    def guide(self, x: Any, y: Any) -> None:
        self.plot(x, y, ":", color=GREY)

    def add_legend(self, handles: Sequence[Any], labels: Sequence[str]) -> None:
        """Beneath the plot, where it hides nothing."""
        columns = max(1, int(12.5 * self.figure.get_figwidth()) // (_widest(labels) + 6))
        self.figure.legend(handles, labels, loc="lower center", ncols=columns, borderaxespad=0.2)

    def add_colour_bar(self, **settings: Any) -> None:
        width = 0.12 / self.figure.get_figwidth()
        self.figure.colorbar(self.images[0], self.inset_axes((1.02, 0, width, 1)), **settings)

    def label_rows(self, names: Sequence[object], width: int, margin: float) -> None:
        """Name the rows from the top down, in a figure as high as they and a `margin` need."""
        labels = [plot_label(name, width, lines=3) for name in names]
        self.set_yticks(range(len(labels)), labels)
        self.set_ylim(len(labels) - 0.4, -0.6)
        self.set_position((0.6, 0.1, 0.3, 0.8))  # What overhangs it now will fit once it is wider.
        lines = max(text.count("\n") for text in labels) + 1
        self.figure.set_figheight(margin + (0.07 + 0.16 * lines) * len(labels))

    def heatmap(
        self, values: np.ndarray, columns: Sequence[str], rows: Sequence[str], **colours: Any
    ) -> None:
        """The names of its columns are slanted if they would touch."""
        self.imshow(values, interpolation="none", **colours)
        inches = self.figure.get_figwidth()
        crowded = len(columns) * (_widest(columns) + 1) > inches / 0.12
        upright = len(columns) > 2 * inches or any("\n" in text for text in columns)
        slant = {"rotation": 90} if upright else SLANTED
        self.tick_params(left=False, bottom=False)
        self.set_xticks(range(len(columns)), columns, **(slant if crowded else {}))
        self.set_yticks(range(len(rows)), rows)
        self.spines[:].set_visible(False)

    def write_in_cell(self, row: int, column: int, words: str, on_dark: bool) -> None:
        size = 11 if max(self.images[0].get_size()) <= 4 else 9
        colour = "white" if on_dark else "black"
        self.text(
            column, row, words, ha="center", va="center", c=colour, size=size, in_layout=False
        )

    def log_scale(self, name: Literal["x", "y"]) -> None:
        """With plain numbers, since Matplotlib's own are mathematical markup."""
        self.set(**{f"{name}scale": "log"})
        axis = self.xaxis if name == "x" else self.yaxis
        low, high = sorted(axis.get_view_interval())
        axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
        axis.set(major_formatter=lambda value, _: amount(value), minor_locator=NullLocator())

    def log_scale_if_spread(self, losses: np.ndarray) -> None:
        if losses.size and 0 < 10 * losses.min() < losses.max():
            self.log_scale("y")

    def date_ticks(self, fewest: int, most: int) -> None:
        locator = AutoDateLocator(minticks=fewest, maxticks=most)
        self.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def _with_commas(axes: Any) -> None:
    """Matplotlib would write 250000, or 2.5 with a 1e6 in the corner."""
    for axis in (axes.xaxis, axes.yaxis):
        largest = np.abs(axis.get_view_interval()).max()
        if type(axis.get_major_formatter()) is ScalarFormatter and not 1e-4 < largest < 1e4:
            axis.set_major_formatter(lambda value, _: amount(value, 6))
            if axis is axes.xaxis and not 1e-4 < largest < 1e6:
                axes.locator_params("x", nbins=3, steps=None)


def _widest(labels: Sequence[str]) -> int:
    return max(len(line) for text in labels for line in text.split("\n"))
