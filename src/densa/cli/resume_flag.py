"""The `--resume` flag of the commands that checkpoint."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from densa.cli.output import Output

if TYPE_CHECKING:
    from densa.files.checkpoints import Checkpoint

Resume = Annotated[
    bool, Option("--resume", help="Go on from the checkpoint that a long run left beside --out.")
]

# The test file counts by its content, and threads change no result.
_NOT_SETTINGS = ("test", "jobs")


def checkpoint_for(
    out: Path | None,
    sources: list[str | None],
    groups: list[Any],
    resume: bool,
    output: Output,
    **more_settings: Any,
) -> "Checkpoint | None":
    """`groups` are the command's groups of flags. Call this before the data is read."""
    from densa.files.checkpoints import open_checkpoint

    flags = {name: value for group in groups for name, value in asdict(group).items()}
    settings = {name: value for name, value in flags.items() if name not in _NOT_SETTINGS}
    checkpoint = open_checkpoint(out, sources, settings | more_settings, resume)
    if checkpoint is not None and resume:
        found = "Resuming from" if checkpoint.resumed else "Starting afresh, as there is no"
        output.say(f"{found} {checkpoint.folder}.")
    return checkpoint
