"""Write new amounts as a column's own are written: as finely rounded, and spelled alike."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from densa.encoding.cells import is_text, spread_sample
from densa.encoding.columns import Column
from densa.encoding.numbers import ABBREVIATED, DURATION

_SAMPLE = 1000
_NEGATIVE = re.compile(r"[-\u2212\u2013()]")
_PARTS = re.compile(r"(\D*?)(\d(?:[\d.,'\u2019\s]*\d)?)(\D*)")


def rounded(
    amounts: np.ndarray,
    known: np.ndarray,
    error: float,
    direction: Callable[[np.ndarray], np.ndarray] = np.round,
) -> np.ndarray:
    """To a tenth of the typical `error`, or to three digits if that is finer.

    But never finer than the `known` amounts: prices in whole thousands stay so.
    """
    with np.errstate(divide="ignore"):
        useful = np.floor(np.log10(np.minimum(error / 10, np.abs(amounts) / 100)))
    exponents = np.maximum(useful, _finest_exponent(known)).astype(int)
    steps = direction(np.round(amounts / 10.0**exponents, 6))
    return np.array([float(f"{s:z.0f}e{e}") for s, e in zip(steps, exponents, strict=True)])


def _finest_exponent(known: np.ndarray) -> int:
    """Of the largest power of ten that divides all the amounts, to a float32's precision."""
    sample = np.unique(known[known != 0])
    top = int(np.floor(np.log10(np.abs(sample).max())))
    for exponent in range(top, top - 15, -1):
        steps = sample / 10.0**exponent
        if np.allclose(steps, steps.round(), rtol=2e-7, atol=0):
            return exponent
    return top - 15


@dataclass(frozen=True)
class Spelling:
    """Such as $1,200.50, (1.200,5 €), 12 kg or 41:07."""

    decimal: str = "."
    ends: tuple[str, str] = ("", "")  # before and after the digits
    negative_ends: tuple[str, str] = ("-", "")
    group: str = ""
    is_indian: bool = False  # 12,00,000
    places: int = 0  # the fewest decimals
    is_duration: bool = False

    @classmethod
    def of(cls, cells: pl.Series, column: Column, decimal: str) -> Self:
        """`cells` are raw, and hold amounts. `decimal` is the table's mark."""
        decimal = column.decimal or decimal
        sample = spread_sample(cells, _SAMPLE) if is_text(cells) else []
        parts = [m.groups() for cell in sample if (m := _PARTS.fullmatch(cell.strip()))]
        if column.unit == DURATION or not parts:
            return cls(decimal, is_duration=column.unit == DURATION)
        ends: dict[bool, Counter[tuple[str, str]]] = {False: Counter(), True: Counter()}
        for before, _, after in parts:
            before = re.sub(r"(?<![^\W\d])[.,]$", "", before)  # .5, but Rs.5
            after = re.sub(r"^[.,]-*", "", after)  # 5. and the price 5,-
            if column.unit == ABBREVIATED:
                after = re.sub(r"\s?[^\W\d]+", "", after)
            ends[bool(_NEGATIVE.search(before + after))][before, after] += 1
        usual, negative = (max(own, key=own.__getitem__, default=None) for own in ends.values())
        before, after = usual or (_NEGATIVE.sub("", end) for end in negative or ())
        negative = negative or ("-" + before.lstrip("+"), after)
        wholes, _, fractions = zip(*(part[1].partition(decimal) for part in parts), strict=True)
        group = next((mark[0] for whole in wholes if (mark := re.search(r"\D", whole))), "")
        is_indian = any(re.search(r"\D\d\d\D", whole) for whole in wholes)
        return cls(decimal, (before, after), negative, group, is_indian, min(map(len, fractions)))

    def __call__(self, amount: float) -> str:
        before, after = self.negative_ends if amount < 0 else self.ends
        whole, _, fraction = np.format_float_positional(abs(amount), trim="-").partition(".")
        fraction = fraction.ljust(self.places, "0")
        fraction = fraction and self.decimal + fraction
        if self.is_duration:
            minutes, seconds = divmod(int(whole), 60)
            return f"{before}{minutes // 60}:{minutes % 60:02}:{seconds:02}{fraction}"
        groups = r"(?:\d\d)*\d{3}" if self.is_indian else r"(?:\d{3})+"
        return before + re.sub(rf"(?<=\d)(?={groups}$)", self.group, whole) + fraction + after
