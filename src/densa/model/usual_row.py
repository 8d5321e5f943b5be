"""The quick way to predict for one dict, if nothing in it needs parsing or draws a finding.

For one row, the time goes to Python and to NumPy's calls. So all that does not depend on the row is
worked out once, and any doubt sends the row the general way, which gives the same answer.
"""

from operator import le
from typing import TYPE_CHECKING, Any

import numpy as np

from densa.encoding.columns import has_names
from densa.encoding.encoder import LARGEST_INPUT, Encoder
from densa.engine.rows import Rows

if TYPE_CHECKING:
    from densa.model.model import Model

_NUMBER_TYPES, _LEVEL_TYPES = {float, int, np.float64, np.int64}, {str, int, np.int64}
_LARGEST_EXACT = 2.0**53


def takes_usual_rows(encoder: Encoder) -> bool:
    """Whether every input is a named column's number or level, as it is given."""
    used = [encoder.by_name[name] for name in encoder.feature_names]
    is_plain = all(own.holds in ("numbers", "levels") and not own.missing_codes for own in used)
    return is_plain and has_names(encoder.feature_names) and not encoder.learned


class UsualRow:
    """Buffers for one row. They belong to one thread at a time."""

    def __init__(self, model: "Model") -> None:
        encoder = model.encoder
        inputs, groups = encoder.number_inputs, encoder.code_inputs
        self._used = set(encoder.feature_names)
        self._known = self._used | encoder.unused_names
        self._number_names, self._lows, self._highs = [own.column for own in inputs], [], []
        for own in inputs:
            # A percentage below 1 may be a fraction, given by mistake.
            least = 1 if encoder.by_name[own.column].unit == "%" else -_LARGEST_EXACT
            unclipped = own.spread * LARGEST_INPUT / 2
            self._lows.append(max(own.low, own.centre - unclipped, least))
            self._highs.append(min(own.high, own.centre + unclipped, _LARGEST_EXACT))
        self._levels = []
        for name, (place, group) in encoder.level_groups.items():
            first, other = int(encoder.offsets[place]), len(group.levels)
            code_of = {level: first + min(n, other) for n, level in enumerate(group.plain_levels)}
            self._levels.append((place, name, code_of))
        # `Rows` notes the largest code, which is then checked against the networks.
        self._codes = np.full((1, len(groups)), encoder.indicators - 1, np.int32)
        self._rows = Rows(np.zeros((1, len(inputs)), np.float32), codes=self._codes)
        self._codes[:] = -1  # Those that flag a blank number stay so.
        self._ensemble = model.ensemble(self._rows, 1, threads=1)

    def estimates(self, model: "Model", row: dict[Any, Any]) -> np.ndarray | None:
        """None unless each number is within its training range, and each level spelled as there."""
        values: list[Any] = list(map(row.get, self._number_names))
        if not (
            self._used <= row.keys() <= self._known
            and _NUMBER_TYPES.issuperset(map(type, values))
            and all(map(le, self._lows, values))
            and all(map(le, values, self._highs))
        ):
            return None
        for place, name, code_of in self._levels:
            if type(level := row[name]) not in _LEVEL_TYPES or str(level) not in code_of:
                return None
            self._codes[0, place] = code_of[str(level)]
        numbers = self._rows.numbers
        numbers[0] = (np.array(values, float) - model.encoder.centres) / model.encoder.spreads
        outputs = model.mean_outputs(self._rows, self._ensemble)
        return None if model.marker.may_mark(numbers, outputs) else model.head.estimates(outputs)
