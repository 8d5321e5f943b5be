"""The files that a user names: find those of a table, and write one whole or not at all.

The command line imports this as it starts, so it loads no heavy library.
"""

import filecmp
import glob
import io
import os
import re
import secrets
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain, count
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from densa.errors import DensaError

# The second kind counts only where the first is absent, as a download lies beside its contents.
_TABLE_NAMES = (
    r".*\.(?:(?:csv|tsv|arff)(?:\.gz)?|parquet|pq|xlsx)",
    r".*\.(?:csv|tsv|arff|jsonl|ndjson|dta|z?sav|por|sas7bdat|xpt)(?:\.(?:gz|bz2|xz|zip))?",
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
MODEL, GRAPH, PAGE, DRAWING = "a densa model", "an ONNX graph", "an HTML page", "an SVG drawing"

# The first extension of each is the usual one.
_EXTENSIONS = {
    MODEL: (".densa",),
    GRAPH: (".onnx",),
    PAGE: (".html", ".htm"),
    DRAWING: (".svg",),
    "a table": (".csv", ".tsv", ".tab", ".arff", ".parquet", ".pq", ".jsonl", ".dta", ".sav"),
    "a workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "a text file": (".txt", ".md", ".json"),
    "a document": (".pdf", ".docx", ".doc", ".pptx"),
    "an image": (".png", ".jpg", ".jpeg", ".gif", ".webp"),
    "a compressed file": (".gz", ".zip", ".bz2", ".xz"),
}


class TableFile(NamedTuple):
    path: Path
    # Columns that only the file's folders hold, as in year=2024/part-0.parquet.
    partitions: dict[str, str | None]


def expanded(path: str | Path) -> Path:
    """With `~` as the home folder. `Path.expanduser` would raise on a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_folder_or_pattern(source: str | Path) -> bool:
    path = expanded(source)
    return path.is_dir() or (not path.exists() and any(mark in str(source) for mark in "*?["))


def table_files(source: str | Path) -> list[TableFile]:
    """The one file, or those of a folder or a pattern, by name, with part-2 before part-10."""
    path = expanded(source)
    if not is_folder_or_pattern(source):
        if not path.exists():
            raise DensaError(f"there is no file {source}.")
        return [TableFile(path, {})]
    if path.is_dir():
        root, no_files = path, f"{source} is a folder with no table, such as a CSV or Parquet file."
        found = list(map(Path, table_names(list(map(str, path.rglob("*"))))))
    else:
        root = next(folder for folder in path.parents if not re.search(r"[*?[]", str(folder)))
        no_files = f"no file matches {source}."
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = [file for file in found if file.is_file() and not is_auxiliary(file.relative_to(root))]
    if not files:
        raise DensaError(no_files)
    files.sort(key=_natural_order)
    return [TableFile(file, _partitions(file.relative_to(root))) for file in files]


def share_a_file(one: str, other: str) -> bool:
    """Whether two tables have a file in common, under any name or as an exact copy."""
    if any(source == "-" or source.startswith("sample:") for source in (one, other)):
        return one == other
    by_size = defaultdict(list)
    for file in table_files(one):
        by_size[file.path.stat().st_size].append(file.path)
    return any(
        file.path.samefile(same_size) or filecmp.cmp(file.path, same_size, shallow=False)
        for file in table_files(other)
        for same_size in by_size[file.path.stat().st_size]
    )


def table_names(names: list[str]) -> list[str]:
    """Those that end as a table's name does."""
    kinds = ([n for n in names if re.fullmatch(kind, n, re.IGNORECASE)] for kind in _TABLE_NAMES)
    return next(filter(None, kinds), [])


def is_auxiliary(path: PurePath) -> bool:
    """Hidden files, Spark's _SUCCESS and Excel's locks."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.as_posix()


def _partitions(path: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}


def standard_input() -> bytes:
    """All of it, however often it is asked for."""
    return _all_of(sys.stdin.buffer)


@lru_cache(maxsize=1)
def _all_of(stream: BinaryIO) -> bytes:
    return stream.read()


def is_model(path: Path) -> bool:
    """A safetensors file opens with the header's length in 8 bytes, and then its metadata."""
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:
        opening = file.read(1024)
    return opening[8:9] == b"{" and b'"densa"' in opening


def _is_read_from(target: Path, source: str | Path) -> bool:
    if source == "-":  # A pipe does not say which file feeds it, so contents are compared.
        size = target.stat().st_size if target.is_file() else None
        return bool(size) and size == len(data := standard_input()) and target.read_bytes() == data
    files = table_files(source) if is_folder_or_pattern(source) else []
    paths = [file.path for file in files] or [expanded(source)]
    return target.exists() and any(each.exists() and target.samefile(each) for each in paths)


def beside_any_file(path: Path, label: str) -> Path:
    """The path if no file is there; or else a free name like it, such as model-LABEL.densa."""
    stems = (f"{path.stem}-{label}" + f"-{n}" * (n > 1) for n in count(1))
    names = chain([path], map(path.with_stem, stems))
    return next(name for name in names if not expanded(name).is_file())


def check_writable(
    path: str | Path, inputs: Iterable[str | Path | None] = (), kind: str | None = None
) -> None:
    """Before any work: refuse a path that would fail, destroy an input, put something else in a
    model's place, or has the extension of another `kind` of file. No extension, or an unknown one,
    suits any kind."""
    target = expanded(path)
    try:
        if target.is_dir() or str(path).endswith(("/", os.sep)):
            raise DensaError(f"{path} is a folder. Name a file to write.")
        if not target.parent.is_dir():
            raise DensaError(f"cannot write {path}: there is no folder {target.parent}.")
        if any(_is_read_from(target, source) for source in filter(None, inputs)):
            raise DensaError(f"{path} is also an input, and would be lost. Name another file.")
        if kind != MODEL and os.access(target, os.R_OK) and is_model(target):
            raise DensaError(f"{path} is {MODEL}, and would be lost. Name another file.")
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
        if not is_device(target):
            probe = _temporary(target.resolve())
            probe.touch(exist_ok=False)
            probe.unlink()
    except OSError as error:
        raise _cannot_write(path, error) from None
    named = next((k for k in _EXTENSIONS if Path(path).suffix.lower() in _EXTENSIONS[k]), kind)
    if kind is not None and named != kind:
        raise DensaError(
            f"{path} is the name of {named}, but {kind} would be written there. "
            f"End it in {_EXTENSIONS[kind][0]}."
        )


def write_atomically(path: str | Path, data: bytes | Callable[[BinaryIO], object]) -> None:
    """Write bytes, or let a function write them. A failure leaves any old file as it was."""
    write = (lambda stream: stream.write(data)) if isinstance(data, bytes) else data
    try:
        if is_device(target := expanded(path)):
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


def is_device(path: Path) -> bool:
    """A pipe or a device must be written to, never renamed over."""
    return path.exists() and not path.is_file()


def _temporary(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.part")


def _cannot_write(path: str | Path, error: OSError) -> DensaError:
    return DensaError(f"cannot write {path}: {error.strerror or error}.")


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
