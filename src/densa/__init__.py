"""Neural networks for tables, with backpropagation written from scratch."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from densa.errors import naming_forbidden_memory
from densa.pickles import OldModuleFinder

if TYPE_CHECKING:
    from densa.api import (
        compare,
        evaluate,
        explain,
        load,
        read_table,
        reasons,
        save,
        search,
        to_onnx,
        trace,
    )
    from densa.errors import DensaError, DensaWarning
    from densa.estimators.mlp import MLPClassifier, MLPRegressor
    from densa.estimators.perceptron import Perceptron
    from densa.estimators.tabular import TabularClassifier, TabularRegressor
    from densa.network.network import Network
    from densa.report.render import write_report

__all__ = [
    "DensaError",
    "DensaWarning",
    "MLPClassifier",
    "MLPRegressor",
    "Network",
    "Perceptron",
    "TabularClassifier",
    "TabularRegressor",
    "compare",
    "evaluate",
    "explain",
    "load",
    "read_table",
    "reasons",
    "save",
    "search",
    "to_onnx",
    "trace",
    "write_report",
]

sys.meta_path.append(OldModuleFinder())

# Each name is imported on first use: scikit-learn takes over a second to load.
_HOMES = {
    "DensaError": "densa.errors",
    "DensaWarning": "densa.errors",
    "MLPClassifier": "densa.estimators.mlp",
    "MLPRegressor": "densa.estimators.mlp",
    "Network": "densa.network.network",
    "Perceptron": "densa.estimators.perceptron",
    "TabularClassifier": "densa.estimators.tabular",
    "TabularRegressor": "densa.estimators.tabular",
    "compare": "densa.api",
    "evaluate": "densa.api",
    "explain": "densa.api",
    "load": "densa.api",
    "read_table": "densa.api",
    "reasons": "densa.api",
    "save": "densa.api",
    "write_report": "densa.report.render",
    "search": "densa.api",
    "to_onnx": "densa.api",
    "trace": "densa.api",
}

if not TYPE_CHECKING:  # so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'densa' has no attribute '{name}'")
        with naming_forbidden_memory():
            return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
