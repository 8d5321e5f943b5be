"""Split a command line in Weka's style into flags and their values."""

import difflib
import math
from collections.abc import Collection, Sequence

from densa.errors import DensaError


class Words:
    """`given` maps each flag, in the order typed, to its value; a switch has None."""

    def __init__(
        self,
        words: Sequence[str],
        valued: Collection[str],
        switches: Collection[str],
        refused: dict[str, str],
    ) -> None:
        self.given: dict[str, str | None] = {}
        rest = iter(words)
        for flag in rest:
            if flag in self.given:
                raise DensaError(f"{flag} is given twice. Keep one.")
            if flag in refused:
                raise DensaError(f"{flag} is not supported: {refused[flag]}")
            if flag in valued:
                value = self.given[flag] = next(rest, None)
                if value is None or value in valued or value in switches:
                    raise DensaError(f"{flag} needs a value after it.")
            elif flag in switches:
                self.given[flag] = None
            elif flag:
                raise _unknown(flag, [*valued, *switches])

    def __contains__(self, flag: str) -> bool:
        return flag in self.given

    def text(self, flag: str) -> str | None:
        return self.given.get(flag) or None

    def whole(self, flag: str, default: int) -> int:
        try:
            return int(self.text(flag) or default)
        except ValueError:
            raise DensaError(f'{flag} takes a whole number, not "{self.given[flag]}".') from None

    def number(self, flag: str, default: float = math.nan) -> float:
        try:
            return float(self.text(flag) or default)
        except ValueError:
            raise DensaError(f'{flag} takes a number, not "{self.given[flag]}".') from None


def _unknown(word: str, flags: list[str]) -> DensaError:
    if not word.startswith("-"):
        return DensaError(f'"{word}" belongs to no flag. The training file follows -t.')
    alike = [flag for flag in flags if flag.lower() == "-" + word.lstrip("-").lower()]
    alike += difflib.get_close_matches(word, flags, n=1, cutoff=0.75)
    hint = f"Did you mean {alike[0]}?" if alike else "densa weka -h lists the flags."
    return DensaError(f"unknown flag {word}. {hint}")
