"""The sizes past which densa refuses, before it allocates anything."""

MAX_COLUMNS = 100_000
MAX_CLASSES = 10_000
MAX_LAYERS = 1_000
