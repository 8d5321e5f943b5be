"""What the results have in common: a JSON form, and a page in a notebook."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from densa.notebook import ShowsItself


@dataclass(frozen=True)
class Result(ShowsItself):
    def to_dict(self) -> dict[str, Any]:
        return as_json(asdict(self))


def as_json(value: Any) -> Any:
    """Lists for arrays and tuples, and None for an undefined figure."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        undefined = value.dtype.kind == "f" and not np.isfinite(value).all()
        return as_json(value.tolist()) if undefined else value.tolist()
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
