"""Numbers and labels, spelled as Weka prints them."""

import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal

MAX_DECIMALS = 340
# Digits enough for the largest float, with all those decimals.
_HALF_UP = Context(prec=310 + MAX_DECIMALS, rounding=ROUND_HALF_UP)
_ESCAPES = str.maketrans(
    {"\n": r"\n", "\r": r"\r", "\t": r"\t"} | {mark: "\\" + mark for mark in "\\'\"%"}
)


def in_full(value: float) -> str:
    """Java's Double.toString: the shortest digits that read back the same."""
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    digits, power = f"{Decimal(repr(value)).normalize():E}".split("E")
    return f"{digits}{'' if '.' in digits else '.0'}E{int(power)}"


def short(value: float, decimals: int) -> str:
    """At most so many decimals, with no zeros at the end."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    # Java adds no digits to the shortest spelling, but settles a tie by the exact value.
    shortest = Decimal(repr(float(value)))
    fits = int(shortest.as_tuple().exponent) >= -decimals
    text = _rounded(shortest if fits else Decimal(value), decimals)
    return text.rstrip("0").rstrip(".") if decimals else text


def aligned(value: float, width: int, decimals: int) -> str:
    """`short`, padded so that the decimal points of a column line up. What is too long is not."""
    text = short(value, decimals)
    whole = len(text.partition(".")[0])
    room = width - decimals - 1 if decimals else width
    return text if whole > room else (" " * (room - whole) + text).ljust(width)


def rate(value: float) -> str:
    """A figure in the table by class."""
    return "?" if math.isnan(value) else _rounded(Decimal(repr(value)), 3)


def quoted(label: str) -> str:
    """As in an ARFF file."""
    escaped = label.translate(_ESCAPES)
    is_plain = escaped == label and label not in ("", "?") and not re.search("[ ,{}]", label)
    return label if is_plain else f"'{escaped}'"


def _rounded(value: Decimal, decimals: int) -> str:
    return f"{value.quantize(Decimal(10) ** -decimals, context=_HALF_UP):f}"
