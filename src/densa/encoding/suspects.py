"""Warn of numbers like -999 that probably stand for a missing value."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column
from densa.wording import listed, warn

_CODE = re.compile(r"-1|-9+|-[1-9]00+|-?9{2,}[89]?|-?999+\.9+|-(?:7{2,}|8{2,})")


def warn_of_missing_codes(frame: pl.DataFrame, columns: Sequence[Column]) -> None:
    suspects = defaultdict(list)
    for column in columns:
        if column.kind == "number" and column.left_out is None:
            cells = unnamed(frame[column.name])
            for extreme in {cells.min(), cells.max()}:
                code = str(extreme).removesuffix(".0")
                if _CODE.fullmatch(code) and _stands_apart(cells.drop_nulls(), float(code)):
                    suspects[code].append(column.name)
    for code, names in suspects.items():
        warn(
            f"{code} stands apart from the other values in {listed(names)}. "
            f"If it means missing, add --missing {code}."
        )


def _stands_apart(cells: pl.Series, code: float) -> bool:
    values = cells.to_numpy()
    count = np.count_nonzero(values == code)
    sample = values[:: max(1, len(values) // 20_000)]
    others = sample[sample != code]
    if count < 2 or len(np.unique(others)) < 3:
        return False
    low, high = others.min(), others.max()
    if code == -1:  # an ordinary value, unless the rest are counts or sizes well above it
        return bool(low >= 0 and high > 10 and count > len(values) / 100)
    gap = low - code if code < low else code - high
    return bool(gap > (high - low) / 2 or code < 0 <= low)
