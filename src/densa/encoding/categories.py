"""Category columns: which spellings are one level, and the one-hot inputs of the levels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.encoding.cells import (
    DURATION_FORM,
    MISSING_WORDS,
    Cells,
    ReadState,
    code_numbers,
    factorize,
    strip,
)
from densa.encoding.columns import Column
from densa.encoding.level_hash import LevelHash
from densa.findings import note, warn
from densa.wording import counted, listed, shown

MAX_LEVELS = 1_000
FEW_LEVELS = 32  # up to here, even a level with one row keeps its own input
MANY_LEVELS = 200  # beyond here, levels are encoded by their targets
_RARE_REMEMBERED = 100_000

_TRUTHS = {"yes": "1", "y": "1", "true": "1", "t": "1", "no": "0", "n": "0", "false": "0", "f": "0"}
_BESIDE_NORTH_AMERICA_OR_NAMIBIA = {"EU", "EMEA", "APAC", "LATAM", "AF", "OC", "ZA"}
_NUMBER = re.compile(r"[-+]?\d{1,15}(?:[.,]\d+)?")
_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[ t](\d\d:\d\d)(?::(\d\d(?:\.\d+)?))?(?:[-+][\d:]+|z)?)?"
)


@dataclass(frozen=True)
class CodeInput:
    """A one-hot group of inputs, in this order: the levels, other, missing."""

    column: str
    part: str  # "level", "gap" for a number's missing flag, or one of dates.CYCLES
    levels: tuple[str, ...] = ()
    rare: tuple[str, ...] = ()  # these share the "other" indicator, as unseen levels then do
    has_missing: bool = False
    hashing: LevelHash | None = None  # if some of the levels are kept only as hashes

    @property
    def names(self) -> list[str]:
        prefix = self.column if self.part in ("level", "gap") else f"{self.column}: {self.part}"
        extras = ["(other)"] * bool(self.rare) + ["(missing)"] * self.has_missing
        return [f"{prefix}={level}" for level in (*self.levels, *extras)]

    @property
    def size(self) -> int:
        return len(self.levels) + bool(self.rare) + self.has_missing

    @property
    def level_count(self) -> int:
        return len(self.levels) + len(self.rare)

    @property
    def plain_levels(self) -> tuple[str, ...]:
        """Those of `levels + rare` that are not hashes. They come first."""
        return (self.levels + self.rare)[: self.hashing.first if self.hashing else None]

    @cached_property
    def every_level(self) -> "CodeInput":
        """With an indicator for each rare level too."""
        return replace(self, levels=self.levels + self.rare, rare=())

    def hashed_from(self, first: int) -> "CodeInput":
        """With hashes in place of `levels + rare` from that number on."""
        names, common = self.levels + self.rare, len(self.levels)
        if self.hashing or first >= len(names):
            return self
        hashing = LevelHash.of(names, first)
        names = (*names[:first], *hashing.hashes(names[first:]))
        return replace(self, levels=names[:common], rare=names[common:], hashing=hashing)

    def of_cells(self, cells: Cells, column: Column) -> tuple[np.ndarray, dict[str, int]]:
        """Each row's indicator within the group, or -1; and the row count of each unseen level."""
        if isinstance(cells, list) and (found := self._finder.exact.get(cells[0])) is not None:
            return np.array([min(found, len(self.levels))]), {}
        spellings, rows = factorize(cells)
        missing = self.size - 1 if self.has_missing else -1
        other = len(self.levels) if self.rare else -1
        codes, unseen = [], {}
        for i, (cell, found) in enumerate(zip(spellings, self._places(spellings), strict=True)):
            is_missing = strip(cell) in MISSING_WORDS and strip(cell) not in column.real_words
            if is_missing or strip(cell) in column.missing_codes:
                codes.append(missing)
            elif found is None:
                codes.append(other)
                unseen[cell] = i
            else:
                codes.append(min(found, len(self.levels)))
        if unseen:
            counts = np.bincount(rows + 1)
            unseen = {cell: int(counts[i + 1]) for cell, i in unseen.items()}
        lookup = np.array([*codes, missing], dtype=np.int32)
        return lookup.take(rows), unseen

    def _places(self, cells: Sequence[str]) -> list[int | None]:
        """Among `levels + rare`. A hash cannot be respelt, so a cell is, in the likeliest ways."""
        if self.hashing is None:
            return list(map(self._finder.find, cells))
        places = list(map(self._hashes.get, self.hashing.hashes(list(map(strip, cells)))))
        places = [
            self._finder.find(x) if n is None else n for x, n in zip(cells, places, strict=True)
        ]
        keys = {i: level_key(cell) for i, cell in enumerate(cells) if places[i] is None}
        others = [
            (i, spelling)
            for i, key in keys.items()
            for spelling in (key, f"{key}.", key.lstrip("0"), key.zfill(self.hashing.length))
        ]
        for (i, _), hashed in zip(others, self.hashing.hashes([x for _, x in others]), strict=True):
            if places[i] is None:
                places[i] = self._hashes.get(hashed)
        return places

    @cached_property
    def _hashes(self) -> dict[str, int]:
        first = len(self.plain_levels)
        return {x: n for n, x in enumerate((self.levels + self.rare)[first:], first)}

    @cached_property
    def _finder(self) -> "LevelMatcher":
        """Not `_matcher`, under which pickles of densa 0.1.0 hold an older kind."""
        return LevelMatcher(self.plain_levels)


class CategoryKind:
    """One indicator for each level."""

    def read(self, cells: pl.Series, column: Column, state: ReadState) -> pl.Series:
        levels = find_levels(cells, column.missing_codes, column.real_words, column.is_exact)
        if not column.is_target:
            return levels.series(pl.Categorical)
        matcher = LevelMatcher(column.labels)
        names = [x if (i := matcher.find(x)) is None else column.labels[i] for x in levels.names]
        return levels._replace(names=names).series(pl.String)

    def needs_reading(self, cells: pl.Series, column: Column) -> bool:
        return False  # `CodeInput` matches any spelling

    def learn(self, cells: pl.Series, column: Column, scaling: str) -> tuple[list, list[CodeInput]]:
        levels = find_levels(cells, column.missing_codes, column.real_words, column.is_exact)
        counts = np.bincount(levels.rows + 1, minlength=len(levels.names) + 1)
        has_missing, counts = bool(counts[0]), counts[1:]
        # By frequency, not by name, so that the spelling of a level cannot change the model.
        names = tuple(levels.names[i] for i in np.argsort(-counts, kind="stable"))
        common = len(names)
        if common > FEW_LEVELS:
            common = min(MAX_LEVELS, max(FEW_LEVELS, int(np.count_nonzero(counts > 1))))
        rare = names[common : common + _RARE_REMEMBERED]
        return [], [CodeInput(column.name, "level", names[:common], rare, has_missing)]


class Levels(NamedTuple):
    names: list[str]  # each in its commonest spelling, in order of appearance
    rows: np.ndarray  # each row's index in `names`, or -1 if it is missing
    merged: list[tuple[str, str]]  # a spelling, and the name that it was read as
    real_words: tuple[str, ...]

    def series(self, dtype: type[pl.DataType]) -> pl.Series:
        at = np.where(self.rows < 0, len(self.names), self.rows)
        return pl.Series([*self.names, None], dtype=dtype)[at.astype(np.uint32)]

    def tell_of_merges(self, column: str, advice: str) -> None:
        if self.merged:
            (spelling, name), others = self.merged[0], len(self.merged) - 1
            more = f", and merged {counted(others, 'other spelling')}" if others else ""
            message = f'in "{column}", read "{shown(spelling)}" as "{shown(name)}"{more}{advice}'
            note("levels_merged", message, column, private=True)


def level_key(cell: str) -> str:
    """The same for cells that differ only in case, spacing, a full stop or Unicode form."""
    key = " ".join(unicodedata.normalize("NFKC", strip(cell)).casefold().split())
    key = key.removesuffix(".") or key
    return key[:-2] if key.endswith((".0", ",0")) and _NUMBER.fullmatch(key) else key


def loose_key(cell: str) -> str:
    """Also the same for what another program makes of a cell: 007 as 7, yes as TRUE, and
    dates and durations with or without their zeros."""
    key = level_key(cell)
    key = _TRUTHS.get(key, key)
    if key.startswith(("(", "[")):  # pandas writes (1, 2] as (1.0, 2.0] in a column with gaps.
        return re.sub(r"\.0(?=[,\])])", "", key)
    if moment := _MOMENT.fullmatch(key):
        return f"{moment[1]} {moment[2] or '00:00'}:{float(moment[3] or 0)}"
    if (duration := re.fullmatch(DURATION_FORM, key)) and (duration[1] or duration[2]):
        days, hours, minutes, seconds = (float(part or 0) for part in duration.groups())
        return f"{((days * 24 + hours) * 60 + minutes) * 60 + seconds} s"
    return repr(float(key.replace(",", "."))) if _NUMBER.fullmatch(key) else key


def find_levels(
    cells: pl.Series,
    missing_codes: Sequence[str],
    real_words: Collection[str] | None = None,
    is_exact: bool = False,
    is_declared: bool = False,
) -> Levels:
    """`real_words` are levels although they usually mean missing. None infers them."""
    spellings, rows = factorize(cells)
    spellings = [strip(spelling) for spelling in spellings]
    if real_words is None:
        real_words = _real_words(set(spellings), is_declared)
    missing = (MISSING_WORDS - set(real_words)) | set(missing_codes)
    coded = set(map(repr, code_numbers(missing_codes)))
    keys = [
        None if cell in missing or (coded and loose_key(cell) in coded) else level_key(cell)
        for cell in spellings
    ]
    if is_exact:
        keys = [key and spelling for key, spelling in zip(keys, spellings, strict=True)]
    elif {"yes", "no", "true", "false"} & set(keys) and set(keys) <= {*_TRUTHS, "0", "1", None}:
        keys = [key and _TRUTHS.get(key, key) for key in keys]
    counts = np.bincount(rows + 1, minlength=len(spellings) + 1)[1:]
    commonest: dict[str | None, str] = dict.fromkeys(keys, "")
    for i in np.argsort(-counts, kind="stable")[::-1].tolist():
        commonest[keys[i]] = spellings[i]
    commonest.pop(None, None)
    index = {key: i for i, key in enumerate(commonest)}
    lookup = np.array([*(index.get(key, -1) for key in keys), -1], dtype=np.int32)
    merged = [
        (spelling, commonest[key])
        for spelling, key in zip(spellings, keys, strict=True)
        if key is not None and spelling != commonest[key]
    ]
    return Levels(list(commonest.values()), lookup.take(rows), merged, tuple(sorted(real_words)))


def _real_words(spellings: set[str], is_declared: bool) -> set[str]:
    """Words for missing that the rest of the column shows to be categories."""
    if is_declared:
        return (spellings & MISSING_WORDS) - {""}
    real = set()
    if "+" in spellings:
        real |= {"-", "--"}
    if spellings & _BESIDE_NORTH_AMERICA_OR_NAMIBIA:
        real.add("NA")
    return real & spellings


class LevelMatcher:
    """Finds a cell among known levels: as it is, then by `level_key`, then by `loose_key`."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels
        self.exact = {level: i for i, level in enumerate(levels)}
        self._by_key: list[dict[str, int]] = []

    def find(self, cell: str) -> int | None:
        for spelling in (cell, strip(cell)):
            if spelling in self.exact:
                return self.exact[spelling]
        if not self._by_key:
            backwards = list(enumerate(self._levels))[::-1]
            self._by_key = [{key(x): i for i, x in backwards} for key in (level_key, loose_key)]
        return self._by_key[0].get(level_key(cell), self._by_key[1].get(loose_key(cell)))


def warn_of_spellings(labels: Collection[object]) -> None:
    """For labels that must stay as they are given, though a file's would be merged."""
    words = [label for label in labels if isinstance(label, str)]
    levels = find_levels(pl.Series(words, dtype=pl.String), ()).rows.tolist()
    counts = Counter(levels)
    alike = [x for k, x in sorted(zip(levels, words, strict=True)) if k >= 0 and counts[k] > 1]
    if alike:
        warn(
            "alike_labels",
            f"the labels {listed(alike, 6)} look like spellings of one "
            "another, but each is a class of its own. Spell them alike in y.",
        )
