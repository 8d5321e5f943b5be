"""Which files a table is in: one, or all those of a folder or a pattern."""

import filecmp
import glob
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from densa.errors import DensaError

_TABLE_NAME = re.compile(r".*\.(?:(?:csv|tsv|arff)(?:\.gz)?|parquet|pq|xlsx)", re.IGNORECASE)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class TableFile(NamedTuple):
    path: Path
    # Columns that only the file's folders hold, as in year=2024/part-0.parquet.
    partitions: dict[str, str | None]


def expanded(path: str | Path) -> Path:
    """With `~` as the home folder. `Path.expanduser` would raise on a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def names_many(source: str | Path) -> bool:
    path = expanded(source)
    return path.is_dir() or (not path.exists() and any(mark in str(source) for mark in "*?["))


def table_files(source: str | Path) -> list[TableFile]:
    """In order of name, with part-2 before part-10."""
    path = expanded(source)
    if not names_many(source):
        if not path.exists():
            raise DensaError(f"there is no file {source}.")
        return [TableFile(path, {})]
    if path.is_dir():
        root, nothing = path, f"{source} is a folder with no CSV, TSV, Parquet, xlsx or ARFF file."
        found = [file for file in path.rglob("*") if _TABLE_NAME.fullmatch(file.name)]
    else:
        root = next(folder for folder in path.parents if not re.search(r"[*?[]", str(folder)))
        nothing = f"no file matches {source}."
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = [file for file in found if file.is_file() and not _is_aside(file.relative_to(root))]
    if not files:
        raise DensaError(nothing)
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
        file.path.samefile(alike) or filecmp.cmp(file.path, alike, shallow=False)
        for file in table_files(other)
        for alike in by_size[file.path.stat().st_size]
    )


def _is_aside(path: Path) -> bool:
    """Hidden files, Spark's _SUCCESS and Excel's locks."""
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in path.parts)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], path.as_posix()


def _partitions(path: Path) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}
