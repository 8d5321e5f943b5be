"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from densa.errors import DensaError
from densa.files.folders import names_many, table_files


def check_writable(path: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    target = Path(path)
    try:
        if target.is_dir() or str(path).endswith(("/", os.sep)):
            raise DensaError(f"{path} is a folder. Name a file to write.")
        if not target.parent.is_dir():
            raise DensaError(f"cannot write {path}: there is no folder {target.parent}.")
        for source in _files_among(inputs):
            if target.exists() and source.exists() and target.samefile(source):
                raise DensaError(f"{path} is also an input, and would be lost. Name another file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise DensaError(f"cannot write {path}: the file is read-only.")
        if not _is_device(target):
            probe = _temporary(target.resolve())
            probe.touch(exist_ok=False)
            probe.unlink()
    except OSError as error:
        raise _cannot_write(path, error) from None


def write_atomically(path: str | Path, data: bytes | Callable[[BinaryIO], object]) -> None:
    """Write bytes, or let a function write them. A failure leaves any old file as it was."""
    write = (lambda stream: stream.write(data)) if isinstance(data, bytes) else data
    try:
        if _is_device(Path(path)):
            with Path(path).open("wb") as stream:
                write(stream)
        else:
            _replace(Path(path).resolve(), write)
    except OSError as error:
        raise _cannot_write(path, error) from None


def _replace(target: Path, write: Callable[[BinaryIO], object]) -> None:
    temporary = _temporary(target)
    try:
        with temporary.open("xb") as stream:
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _files_among(inputs: Iterable[str | Path]) -> Iterator[Path]:
    for source in inputs:
        if names_many(source):
            yield from (file.path for file in table_files(source))
        else:
            yield Path(source)


def _is_device(path: Path) -> bool:
    """A pipe or a device must be written to, never renamed over."""
    return path.exists() and not path.is_file()


def _temporary(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")


def _cannot_write(path: str | Path, error: OSError) -> DensaError:
    return DensaError(f"cannot write {path}: {error.strerror or error}.")
