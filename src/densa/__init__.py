"""Neural networks for tables, with backpropagation written from scratch."""

import re
import sys
from importlib import import_module
from pkgutil import get_data

from densa.pickles import OldModuleFinder
from densa.version import VERSION

__version__ = VERSION

sys.meta_path.append(OldModuleFinder())

# Each name is imported on first use: scikit-learn takes over a second to load.
_STUB = (get_data(__name__, "__init__.pyi") or b"").decode()
_HOMES = {name: home for home, name in re.findall(r"^from (\S+) import (\w+)", _STUB, re.MULTILINE)}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'densa' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
