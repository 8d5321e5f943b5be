"""The sizes past which densa refuses, before it allocates anything."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import numpy as np

from densa.errors import DensaError

MAX_COLUMNS = 100_000
MAX_CLASSES = 10_000
MAX_LAYERS = 1_000
MAX_MEMBERS = 1_000

# Past this many bytes, a packed file may unpack to only so many times its size.
FREELY_UNPACKED_BYTES, MAX_PACKING_RATIO = 100_000_000, 200

# A table is streamed from this size on, in bytes as read, unless it has so few rows that a sample
# would be most of it. Free memory plays no part, so a seed gives the same model on any machine.
LARGE_BYTES, LARGE_ROWS = 400_000_000, 20_000

_ALWAYS_FITS = 2**27


def total_memory(root: Path = Path("/")) -> int:
    """The machine's bytes of memory, or the least that any cgroup around this process allows."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for file in _cgroup_limit_files(root):
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append(int(file.read_text()))
    return min(limits)


def _cgroup_limit_files(root: Path) -> Iterator[Path]:
    """Of our group and all above it. A container may see its own group at the top."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # v1, v2
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            yield root / "sys/fs/cgroup" / controllers / folder / name


def check_memory(needed: int) -> None:
    """Refuse a network whose training takes more bytes than this process can have."""
    if needed <= _ALWAYS_FITS:
        return
    try:
        fits = needed <= total_memory()
        if fits:
            np.empty(needed, np.uint8)  # Never touched, so free; but it meets a process's cap.
    except MemoryError:
        fits = False
    if not fits:
        raise DensaError(
            f"training this network takes about {needed / 2**30:,.1f} GB, "
            "which does not fit in memory. Use fewer or narrower layers."
        )
