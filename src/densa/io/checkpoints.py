"""Save a long run's state beside its output, so that it can resume after a crash.

A checkpoint is a folder of safetensors files. Each is written whole or not at all, holds only
JSON and arrays under a checksum, and names the data and the settings of its run. Runs that share
an output share the folder, so each reads only the files that name it.
"""

import hashlib
import json
import shutil
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from densa.errors import DensaError
from densa.findings import warn
from densa.io.files import expanded, is_device, table_files, write_atomically
from densa.version import VERSION

INTERVAL = 30.0  # seconds
_SUFFIX = ".safetensors"


class Checkpoint:
    """Named parts, each any nest of dicts, lists, JSON values and arrays. Threads may share it."""

    def __init__(self, folder: Path, run: dict[str, Any], resumed: bool) -> None:
        self.folder, self.resumed = folder, resumed
        # Whether the folder holds this run's parts, and not those of an earlier one.
        self.begun = resumed
        self._run, self._opened_at = run, time.monotonic()
        self._kept_at: dict[str, float] = {}
        self._pending: dict[str, Any] = {}
        self._lock = threading.Lock()

    def read(self, name: str) -> Any:
        """The part as the resumed run left it, with lists for tuples; or None."""
        run, part = _read(self.folder / (name + _SUFFIX)) if self.resumed else (None, None)
        return part if run == self._run else None

    def is_due(self, name: str) -> bool:
        """For a part that keeps changing: whether it is time to keep it again."""
        return time.monotonic() - self._kept_at.get(name, self._opened_at) >= INTERVAL

    def keep(self, name: str, part: Any) -> None:
        """Write a part, which must not change afterwards. In a run's first `INTERVAL`, parts
        only wait in memory, so a short run touches no disk."""
        with self._lock:
            self._pending[name], self._kept_at[name] = part, time.monotonic()
            if not (self.begun or time.monotonic() - self._opened_at >= INTERVAL):
                return
            try:
                self._write_pending()
            except (OSError, DensaError) as error:
                reason = str(error).rpartition(": " if isinstance(error, DensaError) else "] ")[2]
                warn(
                    "no_checkpoint",
                    f"the run goes on, but cannot checkpoint in {self.folder}: {reason}",
                    private=True,
                )

    def remove(self) -> None:
        """For when the run's result has been written."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def _write_pending(self) -> None:
        if not self.begun:
            self.remove()
        self.folder.mkdir(exist_ok=True)  # Another run may have removed it.
        self.begun = True
        for name in list(self._pending):
            arrays: dict[str, np.ndarray] = {}
            part = _without_arrays(self._pending[name], arrays)
            texts = {"run": json.dumps(self._run), "part": json.dumps(part)}
            texts["checksum"] = checksum([texts["run"], texts["part"]], arrays)
            write_atomically(self.folder / (name + _SUFFIX), save(arrays, metadata=texts))
            del self._pending[name]


def open_checkpoint(
    out: Path | None, sources: Iterable[str | None], settings: Mapping[str, Any], resume: bool
) -> Checkpoint | None:
    """The checkpoint of the run that will write `out`, or None if it can have none.

    `settings` are all that shape the result, by the names of their flags, without dashes.
    """
    data = [source for source in sources if source is not None]
    if requirement := _unmet_requirement(out, data):
        if resume:
            raise DensaError(f"--resume needs {requirement}.")
        return None
    assert out is not None
    folder = out.with_name(f"{out.name}.checkpoint")
    parts = sorted(folder.glob(f"*{_SUFFIX}"))
    if folder.exists() and not _holds_only_parts(folder):
        raise DensaError(f"{folder} is in the way of this run's checkpoint. Move it.")
    run = {"version": VERSION, "data": list(map(_digest, data)), "settings": settings}
    run = json.loads(json.dumps(run, default=str))
    if parts and resume:
        runs = [found for found, _ in map(_read, parts) if found]
        if runs and run not in runs:
            _check_same(folder, runs[0], run)
    elif parts:
        warn(
            "unfinished_run",
            f"starting afresh, though {folder} holds an unfinished run; --resume goes on.",
            private=True,
        )
    return Checkpoint(folder, run, resumed=bool(parts) and resume)


def checksum(header: Any, tensors: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of a safetensors file's content. Model files hold it, so it must never change."""
    names = sorted(tensors)
    layout = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([header, layout], separators=(",", ":")).encode())
    for name in names:
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _unmet_requirement(out: Path | None, sources: list[str]) -> str | None:
    if out is None or is_device(out):
        return "the --out file of the run that it goes on with"
    for source in sources:
        path = expanded(source)
        if source == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
            return "data in files, as a pipe cannot be read again"
    return None


def _holds_only_parts(folder: Path) -> bool:
    return folder.is_dir() and all(path.suffix in (_SUFFIX, ".part") for path in folder.iterdir())


def _digest(source: str) -> list[str]:
    """By content, so that data may be moved or copied."""
    if source.startswith("sample:"):
        return [source]
    digests = []
    for file in table_files(source):
        with file.path.open("rb") as stream:
            digests += [hashlib.file_digest(stream, "sha256").hexdigest(), str(file.partitions)]
    return [hashlib.sha256("".join(digests).encode()).hexdigest()]


def _check_same(folder: Path, saved: dict[str, Any], current: dict[str, Any]) -> None:
    old, new = saved["settings"], current["settings"]
    changes = [
        f"--{name.replace('_', '-')} was {_shown(old.get(name))} and is {_shown(new.get(name))}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]
    if saved["data"] != current["data"]:
        changes = ["the data has changed"]
    if saved["version"] != current["version"]:
        changes = [f"densa {saved['version']} wrote it"]
    if changes:
        raise DensaError(
            f"cannot resume from {folder}: {'; '.join(changes)}. "
            "Run what was run then, or leave out --resume to start afresh."
        )


def _shown(setting: Any) -> str:
    if isinstance(setting, list):
        return " ".join(map(str, setting))
    return "not given" if setting is None else str(setting)


def _without_arrays(part: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(part, np.ndarray):
        key = str(len(arrays))
        arrays[key] = np.ascontiguousarray(part)
        return {"__array__": key}
    if isinstance(part, Mapping):
        return {key: _without_arrays(value, arrays) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_without_arrays(value, arrays) for value in part]
    return part.item() if isinstance(part, np.generic) else part


def _read(path: Path) -> tuple[dict[str, Any] | None, Any]:
    """The run and its part, or two Nones if there is no such file."""
    try:
        with safe_open(path, framework="numpy") as file:
            texts, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}

        def with_arrays(stored: dict[str, Any]) -> Any:
            return arrays[stored["__array__"]] if "__array__" in stored else stored

        run, part = texts.pop("run"), texts.pop("part")
        # Earlier releases wrote no checksum.
        if texts in ({}, {"checksum": checksum([run, part], arrays)}):
            return json.loads(run), json.loads(part, object_hook=with_arrays)
    except FileNotFoundError:
        return None, None
    except (SafetensorError, AttributeError, LookupError, TypeError, ValueError):
        pass
    raise DensaError(f"{path} is damaged. Leave out --resume to start afresh.")
