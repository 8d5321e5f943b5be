"""The flags that say how a network is trained."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from densa.errors import DensaError
from densa.weka.words import Words
from densa.wording import warn

T = TypeVar("T", int, float, str)

# -A and the long flags change nothing in Weka's results either.
VALUED = ("-L", "-M", "-N", "-V", "-S", "-E", "-H", "-batch-size", "-num-decimal-places")
SWITCHES = ("-B", "-C", "-I", "-R", "-D", "-A", "-output-debug-info", "-do-not-check-capabilities")

_WIDTH = re.compile(r"\s*(?:[aiot]|\+?0*[1-9][0-9]*(?:\.0*)?)\s*")
_WIDTH_OR_OTHER_NUMBER = re.compile(r"\s*(?:[aiot]|[-+]?[0-9.]{1,20})\s*")


@dataclass(frozen=True)
class Settings:
    rate: float = 0.3
    momentum: float = 0.2
    epochs: int = 500
    validation_percent: int = 0
    seed: int = 0
    worsenings: int = 20
    hidden: str = "a"
    one_hot: bool = True
    scale_target: bool = True
    scale_inputs: bool = True
    restart: bool = True
    decay: bool = False

    def widths(self, inputs: int, outputs: int) -> list[int]:
        if self.hidden.strip() == "0":
            return []
        both = inputs + outputs
        letters = {"i": inputs, "o": outputs, "t": both, "a": both // 2}
        names = [name.strip() for name in _layer_names(self.hidden)]
        return [letters.get(name) or int(name.partition(".")[0]) for name in names]


def read_settings(words: Words) -> Settings:
    def setting(
        flag: str, read: Callable[[str, T], T], default: T, rule: str, holds: Callable[[T], bool]
    ) -> T:
        if holds(value := read(flag, default)):
            return value
        warn(f"{flag} must be {rule}, not {words.text(flag)}; using {flag} {default} instead.")
        return default

    number, whole, usual = words.number, words.whole, Settings()
    return Settings(
        setting("-L", number, usual.rate, "above 0 and at most 1", lambda x: 0 < x <= 1),
        setting("-M", number, usual.momentum, "from 0 to 1", lambda x: 0 <= x <= 1),
        setting("-N", whole, usual.epochs, "1 or more", lambda x: x > 0),
        setting("-V", whole, usual.validation_percent, "from 0 to 99", lambda x: 0 <= x < 100),
        setting("-S", whole, usual.seed, "0 or more", lambda x: x >= 0),
        setting("-E", whole, usual.worsenings, "1 or more", lambda x: x > 0),
        setting(
            "-H",
            lambda flag, default: words.text(flag) or default,
            usual.hidden,
            "0, or a list of whole numbers above 0 and the letters a, i, o and t",
            _describes_layers,
        ),
        one_hot="-B" not in words,
        scale_target="-C" not in words,
        scale_inputs="-I" not in words,
        restart="-R" not in words,
        decay="-D" in words,
    )


def _layer_names(hidden: str) -> list[str]:
    return [name for name in hidden.split(",") if name]


def _describes_layers(hidden: str) -> bool:
    names = _layer_names(hidden)
    if not all(map(_WIDTH_OR_OTHER_NUMBER.fullmatch, names)):
        raise DensaError(f'-H takes widths such as 8,4 or the letters a, i, o, t, not "{hidden}".')
    return hidden.strip() == "0" or (bool(names) and all(map(_WIDTH.fullmatch, names)))
