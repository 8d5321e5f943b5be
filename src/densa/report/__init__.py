"""Results as text, pages and plots."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    """`report.model_plots` is imported on first use, so the terminal never loads Matplotlib."""
    if not name.endswith(("_plots", "plotting", "overview")):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
