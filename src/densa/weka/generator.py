"""The generator that Java's documentation specifies for java.util.Random."""

import numpy as np

_MULTIPLIER, _INCREMENT, _MASK = 0x5DEECE66D, 0xB, 2**48 - 1


class JavaRandom:
    def __init__(self, seed: int) -> None:
        self._state = (seed ^ _MULTIPLIER) & _MASK

    def below(self, bound: int) -> int:
        """Java's nextInt(bound)."""
        draw = self._bits(31)
        if bound & (bound - 1) == 0:
            return bound * draw >> 31
        # The last, partial run of `bound` values would favour the low ones.
        while draw - draw % bound + bound > 2**31:
            draw = self._bits(31)
        return draw % bound

    def fraction(self) -> float:
        """Java's nextDouble()."""
        return ((self._bits(26) << 27) + self._bits(27)) / 2**53

    def shuffled(self, rows: np.ndarray) -> np.ndarray:
        """From the last place down, each swaps with one at or before it."""
        order = rows.tolist()
        for place in range(len(order) - 1, 0, -1):
            other = self.below(place + 1)
            order[place], order[other] = order[other], order[place]
        return np.array(order, np.int64)

    def _bits(self, count: int) -> int:
        self._state = (self._state * _MULTIPLIER + _INCREMENT) & _MASK
        return self._state >> (48 - count)
