"""The user's files and the app's own, held in memory so that none is ever left on a disk."""

import os
import re
import secrets
import sys
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from densa.errors import DensaError
from densa.io.files import expanded

MAX_UPLOAD_BYTES, MAX_HELD_BYTES = 200_000_000, 1_000_000_000
TOO_LARGE = (
    f"an upload can be at most {MAX_UPLOAD_BYTES // 10**6} MB. "
    "Name a larger table in the command instead: densa app FILE"
)
_NOT_ON_WINDOWS = r'[\\/:*?"<>|\x00-\x1f]'
_MOST_NAME_BYTES, _MOST_STEM_BYTES = 255, 190


@dataclass(frozen=True)
class File:
    """It never changes, so tabs can share it. One with a `source` is read from there instead."""

    name: str
    content: bytes = field(default=b"", compare=False, repr=False)
    source: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def stem(self) -> str:
        """For the names of results, which any system can save, with room for their endings."""
        stem = re.sub(_NOT_ON_WINDOWS, "_", Path(self.name.removeprefix("sample:")).stem)
        return safe_name(stem.encode()[:_MOST_STEM_BYTES].decode(errors="ignore"))

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """What to give the library, which reads paths."""
        with folder_of(self) as folder:
            yield self.source or str(folder / self.name)


def safe_name(name: str) -> str:
    """A file name on this system, and neither a path, a flag nor a sample."""
    forbidden = _NOT_ON_WINDOWS if os.name == "nt" else r"[/\x00-\x1f]|(?<=^sample):"
    name = re.sub(forbidden, "_", name.lstrip(".-~ "))
    return name.encode()[-_MOST_NAME_BYTES:].decode(errors="ignore") or "table"


def named_file(data: str) -> File:
    """The DATA of the command."""
    if data == "-":
        return File("standard input", sys.stdin.buffer.read())
    return File(data, source=data if data.startswith("sample:") else str(expanded(data).absolute()))


class Files:
    """Past `MAX_HELD_BYTES`, the uploads and results that were used longest ago are let go."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, File] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, file: File) -> File:
        with self._lock:
            self._held[file.id] = file
            while sum(len(own.content) for own in self._held.values()) > MAX_HELD_BYTES:
                del self._held[next(key for key, own in self._held.items() if own.content)]
        return file

    def __getitem__(self, key: str) -> File:
        with self._lock:
            if key not in self._held:
                raise DensaError("densa app no longer holds that file. Open it again.")
            self._held.move_to_end(key)
            return self._held[key]


@contextmanager
def folder_of(*files: File) -> Iterator[Path]:
    """The library reads and writes paths, so files lie in a private folder while it works."""
    with TemporaryDirectory(prefix="densa-app-") as folder:
        for file in files:
            if file.source is None:
                Path(folder, file.name).write_bytes(file.content)
        yield Path(folder)


def without_folders(message: str) -> str:
    """A message names a file as its user knows it."""
    folder = re.escape(gettempdir() + os.sep) + r"densa-app-\w+" + re.escape(os.sep)
    return re.sub(folder, "", message)
