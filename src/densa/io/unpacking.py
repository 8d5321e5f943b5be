"""Read a gzip, bzip2, xz or zip file as the one file inside it, up to the limit on unpacking."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile, ZipInfo

from densa import limits
from densa.errors import DensaError
from densa.io.files import is_auxiliary, table_names
from densa.wording import listed

_CHUNK = 1 << 13
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_DESCRIPTION = re.compile(r"readme.*|licen[cs]e.*|index|.*\.(?:names|md|pdf|docx?|html?)", re.I)


def damaged(name: str, sign: str) -> DensaError:
    """The error for a file, of any format, that cannot be read whole."""
    return DensaError(
        f"cannot read {name}, which is damaged or unfinished: {sign}. Get another copy of it."
    )


def unpacked(name: str, stored: BinaryIO) -> BinaryIO:
    """`stored` itself unless it is packed. Closing the result closes it."""
    magic = stored.read(10)
    stored.seek(0)
    inner: Any = None
    if magic.startswith(b"\x1f\x8b"):
        inner = gzip.GzipFile(fileobj=stored)
    elif re.match(rb"BZh\d(?:1AY&SY|\x17rE8P\x90)", magic):
        inner = _Streams(stored, bz2.BZ2Decompressor)
    elif magic.startswith(b"\xfd7zXZ\0"):
        inner = _Streams(stored, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), padding=b"\0")
    elif magic.startswith(b"PK\x03\x04"):
        inner = _zipped_table(name, stored)
    if inner is None:
        stored.seek(0)
        return stored
    return io.BufferedReader(_Unpacking(name, inner, stored))


class _Streams(io.RawIOBase):
    """The streams of a bzip2 or xz file, one after another, as parallel packers write them.

    `BZ2File` and `LZMAFile` take padding, or a later stream that starts badly, for the end.
    """

    def __init__(self, stored: BinaryIO, new: Callable[[], Any], padding: bytes = b"") -> None:
        self._stored, self._new, self._padding = stored, new, padding
        self._stream = new()

    def read(self, size: int = -1) -> bytes:
        while True:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data.lstrip(self._padding)
                while not packed and (more := self._stored.read(_CHUNK)):
                    packed = more.lstrip(self._padding)
                if not packed:
                    return b""
                self._stream = self._new()
            elif self._stream.needs_input and not (packed := self._stored.read(_CHUNK)):
                raise EOFError("it ends too soon")
            if data := self._stream.decompress(packed, size):
                return data


class _Unpacking(io.RawIOBase):
    """Counts what it unpacks, as the size that a packed file declares may be absent or wrong."""

    def __init__(self, name: str, inner: BinaryIO, stored: BinaryIO) -> None:
        self._name, self._inner, self._stored = name, inner, stored
        self._start, self._count = stored.tell(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._inner.read(len(buffer))
        except (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile) as error:
            raise damaged(self._name, str(error)) from None
        buffer[: len(data)] = data
        self._count += len(data)
        _check_size(self._name, self._count, self._stored.tell() - self._start)
        return len(data)

    def close(self) -> None:
        self._inner.close()
        self._stored.close()
        super().close()


def _check_size(name: str, size: int, packed_size: int) -> None:
    if size > max(limits.FREELY_UNPACKED_BYTES, limits.MAX_PACKING_RATIO * packed_size):
        raise DensaError(
            f"{name} unpacks to over {limits.FREELY_UNPACKED_BYTES // 10**6} MB and over "
            f"{limits.MAX_PACKING_RATIO} times its size, which is the limit. "
            "If you trust it, unpack it first, or save it as CSV."
        )


def _zipped_table(name: str, stored: BinaryIO) -> Any:
    """None for a workbook, which is a zip too."""
    try:
        archive = ZipFile(stored)
        is_workbook = not _WORKBOOK_PARTS.isdisjoint(archive.namelist())
        members = archive.infolist() if is_workbook else [_only_table(name, archive)]
        size, packed = sum(m.file_size for m in members), sum(m.compress_size for m in members)
        _check_size(name, size, packed)
        return None if is_workbook else archive.open(members[0])
    except (BadZipFile, UnicodeError):
        raise DensaError(f"{name} is a damaged workbook or zip file.") from None
    except RuntimeError:  # a password, or a method such as Deflate64
        raise DensaError(
            f"{name} has a password, or is packed by a rare method. Unpack it first."
        ) from None


def _only_table(name: str, archive: ZipFile) -> ZipInfo:
    files = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not is_auxiliary(PurePosixPath(member.filename))
    ]
    others = [file for file in files if not _DESCRIPTION.fullmatch(PurePosixPath(file).name)]
    tables = table_names(others) or others or files
    if len(tables) != 1:
        held = f"{len(tables):,} files: {listed(tables)}" if tables else "no table"
        raise DensaError(f"{name} holds {held}. Unpack it, and name a table or their folder.")
    return archive.getinfo(tables[0])
