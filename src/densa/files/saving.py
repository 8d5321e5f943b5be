"""Write a file whole or not at all."""

import io
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from densa.errors import DensaError
from densa.files.folders import expanded, names_many, table_files


class Sink(io.RawIOBase):
    """Writes to a stream until that fails. It then keeps the `error`, and discards the rest."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and self.error is None:
                rest = rest[self._stream.write(rest) :]
                self._stream.flush()
        except OSError as error:
            self.error = error
        return len(data)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._stream.isatty())

    def fileno(self) -> int:
        return int(self._stream.fileno())


def check_writable(path: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    target = expanded(path)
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
        if target.is_file():
            try:
                os.close(os.open(target, os.O_WRONLY))
            except PermissionError:
                raise DensaError(
                    f"cannot write {path}: another program has it open. Close it there, or name "
                    "another file."
                ) from None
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
        if _is_device(target := expanded(path)):
            with target.open("wb") as stream:
                write(stream)
        else:
            _replace(target.resolve(), write)
    except OSError as error:
        raise _cannot_write(path, error) from None


def _replace(target: Path, write: Callable[[BinaryIO], object]) -> None:
    temporary = _temporary(target)
    try:
        with temporary.open("xb+") as stream:
            write(stream)
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(OSError):  # There may be no old file, or no modes on this disk.
            shutil.copymode(target, temporary)
        try:
            temporary.replace(target)
        except OSError as error:
            kept = temporary.rename(target.with_stem(f"{target.stem[:40]}-{secrets.token_hex(4)}"))
            raise DensaError(
                f"cannot replace {target}, which another program may have open: {error.strerror}. "
                f"The new file is saved as {kept}."
            ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _files_among(inputs: Iterable[str | Path]) -> Iterator[Path]:
    for source in inputs:
        if names_many(source):
            yield from (file.path for file in table_files(source))
        else:
            yield expanded(source)


def _is_device(path: Path) -> bool:
    """A pipe or a device must be written to, never renamed over."""
    return path.exists() and not path.is_file()


def _temporary(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")


def _cannot_write(path: str | Path, error: OSError) -> DensaError:
    return DensaError(f"cannot write {path}: {error.strerror or error}.")
