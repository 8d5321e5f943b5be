"""How results and networks show themselves in a notebook.

A notebook asks the object itself, but drawing belongs to `report`, a room above. This is the one
place that looks upward: by name, and only when a notebook asks.
"""

from importlib import import_module


class ShowsItself:
    def _repr_html_(self) -> str:
        return import_module("densa.report.render").fragment_of(self)


class DrawsItself:
    def _repr_svg_(self) -> str | None:
        """None, for a network too large to draw, makes the notebook fall back on text."""
        drawing = import_module("densa.report.drawing")
        return drawing.svg_of(self) if drawing.can_draw(self) else None
