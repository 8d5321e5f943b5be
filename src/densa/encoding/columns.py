"""What is known about one column. A model stores these, and later files are read by them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Kind = Literal["number", "category", "date", "text", "identifier", "constant", "empty"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    missing: int = 0
    examples: tuple[str, ...] = ()
    left_out: str | None = None  # why it is not a feature
    is_target: bool = False
    named: bool = True  # False if the name only stands for a position

    # How it was spelled, where the cells showed it.
    decimal: str | None = None
    unit: str | None = None  # written after every number, or one of those in `numbers`
    date_order: str | None = None
    is_clock: bool = False  # a date column that holds only times of day
    missing_codes: tuple[str, ...] = ()
    real_words: tuple[str, ...] = ()  # categories that elsewhere would mean missing
    labels: tuple[str, ...] = ()  # of a target

    @property
    def is_feature(self) -> bool:
        return self.left_out is None and not self.is_target

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Column":
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
        }
        return cls(**fields)
