"""The sizes past which densa refuses, before it allocates anything."""

import numpy as np

from densa.errors import DensaError

MAX_COLUMNS = 100_000
MAX_CLASSES = 10_000
MAX_LAYERS = 1_000
MAX_MEMBERS = 1_000

# A table is streamed from this size on, in bytes as read, unless it has so few rows that a sample
# would be most of it. Free memory plays no part, so a seed gives the same model on any machine.
LARGE_BYTES, LARGE_ROWS = 400_000_000, 20_000

_ALWAYS_FITS = 2**27


def check_memory(needed: int) -> None:
    """Refuse a network whose training takes more bytes than this machine can give."""
    if needed <= _ALWAYS_FITS:
        return
    import psutil

    try:
        fits = needed <= psutil.virtual_memory().total
        if fits:
            np.empty(needed, np.uint8)  # Never touched, so free; but it meets a process's cap.
    except MemoryError:
        fits = False
    if not fits:
        raise DensaError(
            f"training this network takes about {needed / 2**30:,.1f} GB, "
            "which does not fit in memory. Use fewer or narrower layers."
        )
