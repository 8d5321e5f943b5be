"""Where a table's bytes come from, and how they become text."""

import codecs
import gzip
import io
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from charset_normalizer import from_bytes

from densa.errors import DensaError
from densa.files.folders import expanded

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_LINE = 1 << 26  # characters
_LOOK_AHEAD = 1 << 16


@dataclass(frozen=True)
class Source:
    """Bytes that can be read from the start as often as needed."""

    name: str
    content: Path | bytes

    @property
    def is_zipped(self) -> bool:
        with self._open_as_stored() as stream:
            return stream.read(2) == b"\x1f\x8b"

    @property
    def size(self) -> int:
        """In bytes once unzipped, going by how well the opening was packed."""
        size = len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size
        if not self.is_zipped:
            return size
        with self._open_as_stored() as stored, gzip.open(stored) as stream:
            return size * len(stream.read(1 << 24)) // stored.tell()

    def open(self) -> BinaryIO:
        if not self.is_zipped:
            return self._open_as_stored()
        stored = io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content
        return cast(BinaryIO, gzip.open(stored))

    def _open_as_stored(self) -> BinaryIO:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return self.content.open("rb")


class Passage(NamedTuple):
    """Whole lines of text, each ending in a line feed."""

    text: str
    is_last: bool


def find_source(source: str | Path) -> Source:
    if source == "-":
        return Source("standard input", sys.stdin.buffer.read())
    path = expanded(source)
    if not path.exists():
        raise DensaError(f"there is no file {source}.")
    # A pipe can be read only once.
    return Source(str(source), path if path.is_file() else path.read_bytes())


def name_encoding(source: Source, given: str | None) -> str:
    if given is not None:
        try:
            "".encode(given)
        except LookupError:
            raise DensaError(f'unknown --encoding "{given}". Try cp1250 or shift_jis.') from None
        return codecs.lookup(given).name
    # No threshold: tables of codes and signs look like noise to a test that is made for prose.
    matches = from_bytes(_telling_bytes(source), cp_isolation=ENCODINGS, threshold=math.inf)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if not possible:
        raise not_text(source.name)
    return min(possible, key=ENCODINGS.index)


def _telling_bytes(source: Source) -> bytes:
    """The first stretch that is not plain ASCII, ending on a whole character."""
    with source.open() as stream:
        while (chunk := stream.read(1 << 18)) and chunk.isascii():
            pass
        while chunk and chunk[-1] >= 0x80 and len(chunk) < 1 << 19 and (more := stream.read(2)):
            chunk += more
    return chunk


def passages(source: Source, encoding: str, size: int, skip: int = 0) -> Iterator[Passage]:
    """The text after `skip` lines, about `size` characters at a time.

    The last passage is never a scrap, so it holds all of the notes under a table.
    """
    with io.TextIOWrapper(source.open(), encoding) as stream:
        try:
            for _ in range(skip):
                stream.readline()
            ahead = "" if skip else stream.read(1).lstrip("\ufeff")
            while True:
                text = "".join([ahead, stream.read(size), _rest_of_line(stream, source.name)])
                ahead = stream.read(_LOOK_AHEAD)
                if len(ahead) < _LOOK_AHEAD:
                    text = (text + ahead).rstrip("\x1a\0")  # end marks and padding from DOS
                    yield Passage(text.removesuffix("\n") + "\n", True)
                    return
                yield Passage(text, False)
        except UnicodeError:
            raise DensaError(
                f"{source.name} is not {encoding.replace('_', '-')} text throughout. "
                "Name its encoding with --encoding."
            ) from None


def _rest_of_line(stream: io.TextIOWrapper, name: str) -> str:
    rest = stream.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise DensaError(f"{name} has a line of over {MAX_LINE:,} characters, which is the limit.")
    return rest


def not_text(name: str) -> DensaError:
    return DensaError(
        f"{name} is a binary file, not a table that densa reads (CSV, xlsx, Parquet or ARFF). "
        "If it is text, name its encoding with --encoding."
    )
