"""Text in any script as n-grams: words, pairs of words, and runs of 3 and 4 characters."""

import re
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np

from densa.encoding.cells import MISSING_WORDS, Cells, as_text, strip
from densa.encoding.columns import Column

SAYS_NOTHING = "it holds text that says nothing more of the target"
MOST_CHARACTERS = 5_000  # of one cell
# Model files hold the hashes, so these never change.
_BASE, _MIXER = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(32, _BASE))
# Scripts that put no spaces between words, with the characters in a usual word of each.
_UNSPACED = (("[\u2e80-\u9fff]", 2), ("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]", 5))
# Punctuation that makes another word: C#, .NET, the grades A- and A*, and :( or :-).
_PUNCTUATED = re.compile(
    r"\b[^\W\d_]+#|(?<![^\s(/,])\.[a-z]+|(?<![\w-])[a-z]{1,2}[-*](?![\w*-])|[:;]-?[()]"
)
_PUNCTUATION = re.compile(r"[#*]|\.[a-z]|-(?!\w)|[:;]-?[()]")  # a quicker test, which they pass


def words_per_cell(sample: Sequence[str]) -> float:
    """Codes, numbers and addresses on the internet are not words."""
    text, words = " ".join(map(_folded, sample)), 0.0
    for script, length in _UNSPACED:
        text, characters = re.subn(script, " ", text)
        words += characters / length
    for token in re.split(r"[\s,;|]+", text):
        words += any(map(str.isalpha, token)) and not re.search(r"[\d@]", token)
    return words / max(1, len(sample))


def texts_of(cells: Cells, column: Column) -> list[str]:
    """A missing cell is empty."""
    missing = MISSING_WORDS.union(column.missing_codes)
    given = cells if isinstance(cells, list) else as_text(cells).to_list()
    return ["" if cell is None or strip(cell) in missing else cell for cell in given]


class _Spacing(dict[int, str]):
    """For `str.translate`: punctuation is a space, and a symbol or an ideograph is a word."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category, is_wide = unicodedata.category(character)[0], 0x2E80 <= code < 0xA000
        is_word = category == "S" or is_wide
        self[code] = " " if category in "PZC" else f" {character} " if is_word else character
        return self[code]


_SPACING = _Spacing()


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell[:MOST_CHARACTERS]).casefold()


def words_of(cell: str) -> list[str]:
    return _folded(cell).translate(_SPACING).split()


def _punctuated_words(cells: Sequence[str]) -> np.ndarray:
    """The cell's index and the word's hash, in 32 bits each.

    They come beside the other n-grams, so a model that has none of them is not affected.
    """
    found = [
        index << 32 | zlib.crc32(word.encode())
        for index, cell in enumerate(map(_folded, cells))
        if _PUNCTUATION.search(cell)
        for word in _PUNCTUATED.findall(cell)
    ]
    return np.array(found, np.uint64)


def hashed_ngrams(cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct n-gram of each cell, in order of cell: the cell's index, and a 32-bit hash."""
    padded = [f" {' '.join(words_of(cell))} " for cell in cells]
    codes = np.frombuffer("".join(padded).encode("utf-32-le"), np.uint32).astype(np.uint64)
    cell_of = np.repeat(np.arange(len(cells), dtype=np.uint64), list(map(len, padded)))
    is_letter = codes != ord(" ")

    # A run may start or end with a space, but has none inside.
    threes = (codes[:-2] * _BASE + codes[1:-1]) * _BASE + codes[2:]
    fours = threes[:-1] * _BASE + codes[3:]
    at_three = np.flatnonzero(is_letter[1:-1])
    at_four = np.flatnonzero(is_letter[1:-2] & is_letter[2:-1])

    starts = np.flatnonzero(~is_letter[:-1] & is_letter[1:])
    place = np.arange(len(codes))
    place -= np.maximum.accumulate(place * ~is_letter)
    words = np.add.reduceat(codes * is_letter * _POWERS[place % len(_POWERS)], starts)
    is_pair = cell_of[starts[:-1]] == cell_of[starts[1:]]
    pairs = (words[:-1] * _MIXER + words[1:])[is_pair]

    hashes = np.concatenate([threes[at_three], fours[at_four], words, pairs]) * _MIXER
    owners = cell_of[np.concatenate([at_three, at_four, starts, starts[1:][is_pair]])]
    both = np.sort(np.append(owners << 32 | hashes >> 32, _punctuated_words(cells)))
    both = both[np.append(both[1:] != both[:-1], True)[: len(both)]]
    return (both >> 32).astype(np.intp), both.astype(np.uint32)
