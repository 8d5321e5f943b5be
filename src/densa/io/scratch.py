"""Temporary files for what does not fit in memory.

A scratch file has no name, so the system frees it however the process ends.
"""

import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from densa.errors import DensaError

_MOST_WRITTEN = 1 << 16  # Larger writes take huge pages of cache, which are slow to clear.
_ADVICE = "Free some space, or set TMPDIR to a folder on a larger disk."


def check_space(needed: int) -> None:
    folder = tempfile.gettempdir()
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise DensaError(
            f"this table needs {needed / 1e6:,.0f} MB of scratch space, and {folder} has "
            f"{free / 1e6:,.0f} MB. {_ADVICE}"
        )


def has_ample_space(size: int) -> bool:
    """For a copy that only saves time: it must leave room for the files that are needed."""
    return shutil.disk_usage(tempfile.gettempdir()).free > 8 * size


def batched(frames: Iterable[pl.DataFrame], least_bytes: int) -> Iterator[pl.DataFrame]:
    """Small frames joined into larger ones, since each block of rows has an overhead."""
    batch: list[pl.DataFrame] = []
    size = 0.0
    for frame in frames:
        if batch and (size >= least_bytes or frame.schema != batch[0].schema):
            yield pl.concat(batch, rechunk=len(batch) > 1)
            batch, size = [], 0
        batch.append(frame)
        size += frame.estimated_size()
    if batch:
        yield pl.concat(batch, rechunk=len(batch) > 1)


class Scratch:
    """Bytes that are appended, and then read by any number of threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @cached_property
    def _file(self) -> io.FileIO:
        """Made on first use, as a small table needs none."""
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        if "_file" in vars(self):
            self._file.close()

    def append(self, data: memoryview) -> None:
        self._file.seek(0, io.SEEK_END)
        try:
            while data:
                data = data[self._file.write(data[:_MOST_WRITTEN]) :]
        except OSError as error:
            where = tempfile.gettempdir()
            raise DensaError(f"cannot write in {where}: {error.strerror}. {_ADVICE}") from None

    def read_into(self, array: np.ndarray, offset: int) -> None:
        with self._lock:
            self._file.seek(offset)
            count = self._file.readinto(array.data)
        assert count == array.nbytes, "only what was appended is read"


class Spool(Scratch):
    """Frames that are stored on disk, and then read back in order as often as needed."""

    def __init__(self) -> None:
        super().__init__()
        self._sizes: list[int] = []

    def put(self, frame: pl.DataFrame) -> None:
        stream = io.BytesIO()
        frame.write_ipc_stream(stream)
        self.append(stream.getbuffer())
        self._sizes.append(stream.tell())

    def __iter__(self) -> Iterator[pl.DataFrame]:
        offset = 0
        for size in self._sizes:
            with self._lock:
                self._file.seek(offset)
                stored = self._file.read(size)
            offset += size
            yield pl.read_ipc_stream(stored)
