"""The commands as `densa app` runs them: with no terminal, and with errors that name no flag."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

import typer

from densa.cli.progress import told_to
from densa.errors import DensaError
from densa.wording import setting


class EmbeddedCommands:
    def settings(self, name: str) -> set[str]:
        return {parameter.name for parameter in _group().commands[name].params}

    def run(self, words: Sequence[str], on_progress: Callable[[float], None]) -> object:
        """What the command returns, or else its exit status."""
        with told_to(on_progress), redirect_stdout(io.StringIO()):
            try:
                return _group().main(list(words), "densa", standalone_mode=False)
            except typer.BadParameter as error:
                name = error.param.opts[0].lstrip("-") if error.param else ""
                raise DensaError(f"{setting(name)}: {error.message or 'it is needed.'}") from None


def _group() -> Any:
    from densa.cli.app import app  # It imports this module.

    return typer.main.get_command(app)
