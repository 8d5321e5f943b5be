"""The columns of a table: what is known of each, and finding them by name or position."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Literal

from densa.errors import DensaError
from densa.wording import by_face, counted, listed, setting

Kind = Literal["number", "category", "date", "text", "identifier", "constant", "empty"]
# What a column's values are once they are read. Only `ColumnKind` needs to know more than that.
Values = Literal["numbers", "dates", "levels", "words", "names", "nothing"]
_HOLDS: dict[Kind, Values] = {
    "number": "numbers",
    "date": "dates",
    "category": "levels",
    "text": "words",
    "identifier": "names",
}


@dataclass(frozen=True)
class Column:
    """A model stores these, and later files are read by them."""

    name: str
    kind: Kind
    missing: int = 0
    examples: tuple[str, ...] = ()
    left_out: str | None = None  # why it is not a feature
    is_target: bool = False
    named: bool = True  # False if the name only stands for a position
    # 1 or -1 if an amount, or the second of two classes, may only rise or fall as this grows.
    direction: int = field(default=0, kw_only=True)

    # How it was spelled, where the cells showed it.
    decimal: str | None = None
    unit: str | None = None  # written after every number, or numbers.ABBREVIATED or DURATION
    date_order: str | None = None
    is_clock: bool = False  # a date column that holds only times of day
    last_year: int | None = field(default=None, kw_only=True)  # the latest that two digits mean
    missing_codes: tuple[str, ...] = ()
    real_words: tuple[str, ...] = ()  # categories that elsewhere would mean missing
    labels: tuple[str, ...] = ()  # of a target
    zone: str | None = None  # times that state their zone are read on this one's clock
    is_exact: bool = False  # spellings that would be merged are levels of their own
    has_words: bool = False  # a category whose levels are read as text too
    names_rows: bool = False  # text that differs in nearly every row, as an identifier does

    @property
    def holds(self) -> Values:
        return _HOLDS.get(self.kind, "nothing")

    @property
    def is_feature(self) -> bool:
        return self.left_out is None and not self.is_target

    @property
    def is_needed(self) -> bool:
        """A table to predict for must have it. Text that is absent counts as empty."""
        return self.is_feature and self.holds != "words"


def target_of(columns: Sequence[Column]) -> str | None:
    return next((column.name for column in columns if column.is_target), None)


def check_usable(columns: Sequence[Column], source: str) -> None:
    if any(column.is_feature for column in columns):
        return
    others = [column for column in columns if not column.is_target]
    if not others:
        raise DensaError(
            f"{source} has no column to learn from but the target. "
            f"If its lines were not split into columns, use {setting('separator')}."
        )
    raise DensaError(
        f"{source} has no usable column: {listed([column.name for column in others])} left out "
        f"(the first because {others[0].left_out}). "
        + by_face(
            "--keep uses one anyway.",
            "To use one anyway, give it the category type.",
            "To use one anyway, tick it under Columns.",
        )
    )


def positional_names(count: int) -> list[str]:
    return [f"column_{position}" for position in range(1, count + 1)]


def has_names(names: Sequence[str]) -> bool:
    return any(name != f"column_{position}" for position, name in enumerate(names, 1))


def unique_names(header: Sequence[str]) -> list[str]:
    """The second "x" becomes "x_2", and a column with no name is called by its position."""
    written = [name.strip() for name in header]
    taken = set(written)
    if len(taken) == len(written) and "" not in taken:
        return written
    names, seen = [], Counter[str]()
    for given, fallback in zip(written, positional_names(len(header)), strict=True):
        name = base = given or fallback
        seen[base] += 1
        if seen[base] > 1 or (not given and name in taken):
            while name in taken:
                seen[base] = max(seen[base], 2)
                name = f"{base}_{seen[base]}"
                seen[base] += name in taken
        taken.add(name)
        names.append(name)
    return names


def name_beside(name: str, added: Container[str]) -> str:
    """Of a user's column in a table of results, where the `added` columns keep their names."""
    return f"{name}_input" if name in added else name


def name_words(name: str) -> list[str]:
    """The words in "customerID" or "customer_id"."""
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def find_column(wanted: str, names: Sequence[str], source: str) -> str:
    """By name or, failing that, by 1-based position."""
    if wanted in names:
        return wanted
    alike = [name for name in names if _loose(name) == _loose(wanted)]
    if len(alike) == 1:
        return alike[0]
    if wanted.strip().isdecimal():
        if 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise DensaError(f"no column {wanted} in {source}: positions run from 1 to {len(names)}.")
    hint = _suggestion(wanted, names) or f"Its columns are {listed(names, 12)}."
    if not has_names(names):
        hint = f"It has no header, so give a position from 1 to {len(names)}"
        hint += by_face(", or use --header.", ".")
    raise DensaError(f'no column "{wanted}" in {source}. {hint}')


def find_columns(wanted: Sequence[str], names: Sequence[str], source: str) -> set[str]:
    """Each of `wanted` is a column, or several with commas between them."""
    parts = [part for item in wanted for part in ([item] if item in names else item.split(","))]
    return {find_column(part.strip(), names, source) for part in parts if part.strip()}


def match_columns(names: Sequence[str], columns: Sequence[Column], source: str) -> dict[str, int]:
    """Where each stored column is among `names`. Every needed one must be there."""
    if not has_names(names):
        return _match_by_position(len(names), columns, source)
    exact = {name: position for position, name in enumerate(names)}
    found = {column.name: exact[column.name] for column in columns if column.name in exact}
    absent = [column for column in columns if column.name not in found]
    if any(column.is_feature for column in absent) or len(found) < len(names):
        spare = [name for name in names if name not in found]
        counts = Counter(map(_loose, spare))
        alike = {_loose(name): exact[name] for name in spare if counts[_loose(name)] == 1}
        for column in absent:
            if _loose(column.name) in alike:
                found[column.name] = alike.pop(_loose(column.name))
    lacking = [column.name for column in absent if column.is_feature and column.name not in found]
    if lacking and any(column.is_feature and column.name in found for column in columns):
        lacking = [c.name for c in absent if c.is_needed and c.name not in found]
    if not lacking:
        return found
    if not any(column.named for column in columns):
        found = _match_by_position(len(names), columns, source)
        # pandas numbers the columns that have no names, and those numbers go with them.
        if all(str(position) in exact for position in range(len(names))):
            return {name: exact[str(position)] for name, position in found.items()}
        return found
    used = set(found.values())
    hint = _suggestion(lacking[0], [name for i, name in enumerate(names) if i not in used])
    noun, them = ("columns", "them") if len(lacking) > 1 else ("column", "it")
    advice = hint or f"Add {them}, with empty cells where a value is not known."
    raise DensaError(
        f"{source} lacks the {noun} {listed(lacking)}, which the model needs. {advice}"
    )


def known_by_name(names: Sequence[str], columns: Sequence[Column]) -> dict[str, Column]:
    """The stored columns that are among `names`, by their spelling there."""
    if not columns:
        return {}
    exact, alike = {own.name: own for own in columns}, {_loose(own.name): own for own in columns}
    return {name: own for name in names if (own := exact.get(name) or alike.get(_loose(name)))}


def positional_layouts(columns: Sequence[Column]) -> dict[int, list[Column]]:
    """By their number, the columns that a table with no names may hold."""
    features = [column for column in columns if column.is_feature]
    unlabelled = [column for column in columns if not column.is_target]
    needed = [column for column in features if column.is_needed] or features
    return {len(layout): layout for layout in (needed, features, unlabelled, list(columns))}


def _match_by_position(count: int, columns: Sequence[Column], source: str) -> dict[str, int]:
    layouts = positional_layouts(columns)
    if count not in layouts:
        expected = " or ".join(map(str, sorted(layouts)))
        raise DensaError(
            f"{source} has {counted(count, 'column')} and no names to match, but the model "
            f"expects {expected}, in the order that it was trained on."
        )
    return {column.name: position for position, column in enumerate(layouts[count])}


def _loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _suggestion(wanted: str, names: Sequence[str]) -> str | None:
    by_key = {_loose(name): name for name in names}
    close = difflib.get_close_matches(_loose(wanted), by_key, n=1)
    return f'Did you mean "{by_key[close[0]]}"?' if close else None
