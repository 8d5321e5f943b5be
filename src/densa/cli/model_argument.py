"""Open the MODEL of a command that takes MODEL DATA."""

import shlex
from pathlib import Path

from densa.errors import DensaError
from densa.files.folders import expanded
from densa.model.model import Model
from densa.store.model_file import load_model, opens_as_model


def open_model(command: str, model_file: Path, data: str | None) -> Model:
    if data is not None and _is_model(expanded(data)) and not _is_model(model_file):
        mended = shlex.join(["densa", command, data, str(model_file)])
        raise DensaError(f"the model comes first, and then the table: {mended}")
    return load_model(model_file)


def _is_model(path: Path) -> bool:
    """A pipe is not looked into, as it can be read only once."""
    return path.is_file() and opens_as_model(path)
