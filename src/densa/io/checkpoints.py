"""Save a long run's state beside its output, so that it can resume after a crash.

A checkpoint is a folder of safetensors files. Each is written whole or not at all, holds only
JSON and arrays under a checksum, and names the data and the settings of its run. Runs that share
an output share the folder. Each fresh start has its own files there, and touches no other's.
"""

import hashlib
import json
import secrets
import shutil
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from safetensors.numpy import save

from densa.errors import DensaError
from densa.findings import Remedy, warn
from densa.io.files import expanded, is_device, table_files, write_atomically
from densa.io.tensors import checksum, join_arrays, read_tensors, split_arrays
from densa.version import VERSION

INTERVAL = 30.0  # seconds
_SUFFIX = ".safetensors"


class _Part(NamedTuple):
    run: dict[str, Any]
    start: str  # which the names of one start's files begin with
    seconds: float  # of work since that start
    content: Any


class Checkpoint:
    """Named parts, each any nest of dicts, lists, JSON values and arrays. Threads may share it."""

    def __init__(self, folder: Path, run: dict[str, Any], resumed: bool) -> None:
        """A run that was started several times goes on from the start that got furthest."""
        parts = [own for own in _parts(folder) if own.run == run] if resumed else []
        self._seconds, self._start = max(
            ((own.seconds, own.start) for own in parts), default=(0.0, secrets.token_hex(4))
        )
        # `begun` is whether the folder holds parts of this start.
        self.folder, self.resumed, self.begun = folder, bool(parts), bool(parts)
        self._run, self._opened_at = run, time.monotonic()
        # Of the parts' names, for a run of several fits in turn.
        self.prefix = ""
        self._kept_at: dict[str, float] = {}
        self._pending: dict[str, Any] = {}
        self._lock = threading.Lock()

    def read(self, name: str) -> Any:
        """The part as the resumed run left it, with lists for tuples; or None."""
        part = _read(self._path(self.prefix + name)) if self.resumed else None
        return part and part.content

    def is_due(self, name: str) -> bool:
        """For a part that keeps changing: whether it is time to keep it again."""
        return time.monotonic() - self._kept_at.get(self.prefix + name, self._opened_at) >= INTERVAL

    def keep(self, name: str, part: Any) -> None:
        """Write a part, which must not change afterwards. In a run's first `INTERVAL`, parts
        only wait in memory, so a short run touches no disk."""
        name = self.prefix + name
        with self._lock:
            self._pending[name], self._kept_at[name] = part, time.monotonic()
            if not (self.begun or time.monotonic() - self._opened_at >= INTERVAL):
                return
            try:
                self._write_pending()
            except (OSError, DensaError) as error:
                reason = str(error).rpartition(": " if isinstance(error, DensaError) else "] ")[2]
                message = f"the run goes on, but cannot checkpoint in {self.folder}: {reason}"
                warn("checkpoint", message, private=True)

    def remove(self) -> None:
        """For when the run's result has been written."""
        with suppress(OSError):
            for path in self.folder.glob(f"{self._start}-*"):
                path.unlink()
            if all(path.suffix == ".part" for path in self.folder.iterdir()):  # of killed writes
                shutil.rmtree(self.folder)

    def _path(self, name: str) -> Path:
        return self.folder / f"{self._start}-{name}{_SUFFIX}"

    def _write_pending(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self.begun, seconds = True, self._seconds + time.monotonic() - self._opened_at
        for name in list(self._pending):
            part = _Part(self._run, self._start, seconds, self._pending[name])
            stored, arrays = split_arrays(part._asdict())
            text = json.dumps(stored)
            texts = {"part": text, "checksum": checksum(text, arrays)}
            write_atomically(self._path(name), save(arrays, metadata=texts))
            del self._pending[name]


def open_checkpoint(
    out: Path | None, sources: Iterable[str | None], settings: Mapping[str, Any], resume: bool
) -> Checkpoint | None:
    """The checkpoint of the run that will write `out`, or None if it can have none.

    `settings` are all that shape the result, by the names of their flags, without dashes.
    """
    data = [source for source in sources if source is not None]
    if out is None or is_device(out):
        if resume:
            raise DensaError("--resume needs the --out file of the run that it goes on with.")
        return None
    if any(own == "-" or (is_device(expanded(own)) and not expanded(own).is_dir()) for own in data):
        if resume:
            raise DensaError("--resume needs data in files, as a pipe cannot be read again.")
        return None
    folder = out.with_name(f"{out.name}.checkpoint")
    if folder.is_file() or any(path.suffix not in (_SUFFIX, ".part") for path in folder.glob("*")):
        raise DensaError(f"{folder} is in the way of this run's checkpoint. Move it.")
    given = {name: value for name, value in settings.items() if value is not None}
    run = {"version": VERSION, "data": list(map(_digest, data)), "settings": given}
    run = json.loads(json.dumps(run, default=str))
    checkpoint = Checkpoint(folder, run, resume)
    if resume and not checkpoint.resumed and (others := _parts(folder)):
        raise DensaError(
            f"cannot resume from {folder}: {_changes(others[0].run, run)}. "
            "Run what was run then; or to start afresh, delete it or leave out --resume."
        )
    if not resume and any(folder.glob(f"*{_SUFFIX}")):
        warn(
            "checkpoint",
            f"starting afresh, though {folder} holds an unfinished run, which is kept.",
            remedy=Remedy("resume", None, "go on with it"),
        )
    return checkpoint


def _digest(source: str) -> str:
    """By content, so that data may be moved or copied."""
    if source.startswith("sample:"):
        return source
    digests = []
    for file in table_files(source):
        with file.path.open("rb") as stream:
            digests += [hashlib.file_digest(stream, "sha256").hexdigest(), str(file.partitions)]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _changes(saved: dict[str, Any], current: dict[str, Any]) -> str:
    if saved["version"] != current["version"]:
        return f"densa {saved['version']} wrote it"
    if saved["data"] != current["data"]:
        return "the data has changed"
    old, new = saved["settings"], current["settings"]
    return "; ".join(
        f"--{name.replace('_', '-')} was {_shown(old.get(name))} and is {_shown(new.get(name))}"
        for name in old | new
        if old.get(name) != new.get(name)
    )


def _shown(setting: Any) -> str:
    if isinstance(setting, list):
        return " ".join(map(str, setting))
    return "not given" if setting is None else str(setting)


def _parts(folder: Path) -> list[_Part]:
    return list(filter(None, map(_read, sorted(folder.glob(f"*{_SUFFIX}")))))


def _read(path: Path) -> _Part | None:
    """None if there is no such file."""
    try:
        texts, arrays = read_tensors(path)
        if texts["checksum"] == checksum(texts["part"], arrays):
            stored = json.loads(texts["part"])
            join_arrays(stored, arrays)
            return _Part(**stored)
    except FileNotFoundError:
        return None
    except (SafetensorError, AttributeError, LookupError, TypeError, ValueError):
        pass
    raise DensaError(f"{path} is damaged, or from another release. Delete it to go on without.")
