"""The error and the warning that densa raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


class DensaError(ValueError):
    """Bad input. The message is one line that says what is wrong, where, and what to do."""


class DensaWarning(UserWarning):
    """The job went on, but the user should know something about its result."""


@contextmanager
def naming_forbidden_memory() -> Iterator[None]:
    """Where memory may not be made executable, Polars fails on import, before the engine does."""
    try:
        yield
    except RuntimeError:
        import_module("densa.engine.simd.machine_code").check_executable_memory()
        raise
