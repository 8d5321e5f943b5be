"""What the results have in common: findings, a JSON form, and a page in a notebook."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from densa.findings import Finding
from densa.model.labels import plain_labels
from densa.notebook import ShowsItself


@dataclass(frozen=True)
class Result(ShowsItself):
    findings: tuple[Finding, ...] = field(default=(), kw_only=True, compare=False)

    def with_findings(self, findings: tuple[Finding, ...]) -> Self:
        return replace(self, findings=findings)

    def figures(self) -> dict[str, Any]:
        """The JSON form but for the findings, which a result inside another does not repeat."""
        return {key: as_json(item) for key, item in asdict(self).items() if key != "findings"}

    def to_dict(self) -> dict[str, Any]:
        return self.figures() | {"findings": [finding.to_dict() for finding in self.findings]}


def as_json(value: Any) -> Any:
    """Lists for arrays and tuples, None for an undefined figure, and text for any object."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        kind = value.dtype.kind
        is_plain = kind in "biuU" or (kind == "f" and np.isfinite(value).all())
        return value.tolist() if is_plain else as_json(value.tolist())
    if isinstance(value, tuple | list):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else plain_labels([value])[0]
