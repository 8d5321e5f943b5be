"""Read a gzip, bzip2, xz or zip file as the one file inside it, up to the limit on unpacking."""

import bz2
import gzip
import io
import lzma
import re
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile, ZipInfo

from densa import limits
from densa.errors import DensaError
from densa.io.files import is_auxiliary, table_names
from densa.wording import listed

_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_DESCRIPTION = re.compile(r"readme.*|licen[cs]e.*|index|.*\.(?:names|md|pdf|docx?|html?)", re.I)


def unpacked(name: str, stored: BinaryIO) -> BinaryIO:
    """`stored` itself unless it is packed. Closing the result closes it."""
    magic = stored.read(10)
    stored.seek(0)
    inner: Any = None
    if magic.startswith(b"\x1f\x8b"):
        inner = gzip.GzipFile(fileobj=stored)
    elif re.match(rb"BZh\d(?:1AY&SY|\x17rE8P\x90)", magic):
        inner = bz2.BZ2File(stored)
    elif magic.startswith(b"\xfd7zXZ\0"):
        inner = lzma.LZMAFile(stored)  # noqa: SIM115
    elif magic.startswith(b"PK\x03\x04"):
        inner = _zipped_table(name, stored)
    if inner is None:
        stored.seek(0)
        return stored
    return io.BufferedReader(_Unpacking(name, inner, stored))


class _Unpacking(io.RawIOBase):
    """Counts what it unpacks, as the size that a packed file declares may be absent or wrong."""

    def __init__(self, name: str, inner: BinaryIO, stored: BinaryIO) -> None:
        self._name, self._inner, self._stored = name, inner, stored
        self._start, self._count = stored.tell(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._inner.read(len(buffer))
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
    except BadZipFile:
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
