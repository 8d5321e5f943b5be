"""Salted hashes, which stand for a category's levels in a model that is shared.

The hash is a sum of squares of random linear forms of the characters, modulo a prime. ONNX has no
SHA, but can compute this one, so an exported graph takes the same cells as the model. As with any
hash, a guess can be checked.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

# Model files hold the hashes, so these never change. The sum of squares stays below 2**62.
PRIME, FORMS = 2**29 - 3, 16
_MOST_CHARACTERS = 255


@dataclass(frozen=True)
class LevelHash:
    """Of the levels from number `first` on, which have these characters, and `length` at most."""

    salt: str
    alphabet: str
    length: int
    first: int

    @classmethod
    def of(cls, levels: Sequence[str], first: int) -> Self:
        """Only who has all the levels could predict the salt, and a fit stays reproducible."""
        salt = hashlib.sha256(repr(levels).encode()).hexdigest()[:32]
        characters = set("".join(levels[first:]))
        if len({level.lower() for level in levels}) == len(levels):  # Case tells none apart.
            characters = {x.lower() if x.lower().upper() == x else x for x in characters}
        else:
            characters |= {x.swapcase() for x in characters if len(x.swapcase()) == 1}
        length = min(max(map(len, levels[first:])), _MOST_CHARACTERS)
        return cls(salt, "".join(sorted(characters)), length, first)

    @cached_property
    def symbols(self) -> dict[str, int]:
        """Each character's number. Any other is 1, and a place past the end is 0."""
        own = {character: number for number, character in enumerate(self.alphabet, 2)}
        return {x.upper(): own[x] for x in own if len(x.upper()) == 1} | own

    @cached_property
    def forms(self) -> np.ndarray:
        """(length + 1, FORMS): the last place tells a longer cell from a level that starts it."""
        stream = hashlib.shake_256(self.salt.encode()).digest(4 * FORMS * (self.length + 1))
        return (np.frombuffer(stream, "<u4").astype(np.int64) % PRIME).reshape(-1, FORMS)

    @cached_property
    def _by_code_point(self) -> np.ndarray:
        table = np.ones(max(map(ord, self.symbols)) + 2, np.int32)
        table[[0, *map(ord, self.symbols)]] = [0, *self.symbols.values()]
        return table

    def hashes(self, cells: Sequence[str]) -> list[str]:
        """As "#" and hexadecimal digits."""
        width = self.length + 1
        points = np.array(cells, f"U{width}").view(np.uint32).reshape(-1, width)
        values = self._by_code_point.take(points, mode="clip") @ self.forms % PRIME
        return [f"#{total:x}" for total in (values * values).sum(axis=1).tolist()]
