"""Lets commands share flags: a parameter typed as a dataclass stands for a flag per field."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from densa.files.folders import expanded


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields, and hand the command the dataclasses, and paths with no `~`."""
    groups: dict[str, Any] = {}
    flags: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += inspect.signature(parameter.annotation).parameters.values()
        else:
            flags.append(parameter)

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        given |= {name: expanded(path) for name, path in given.items() if isinstance(path, Path)}
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    named = [flag.replace(kind=inspect.Parameter.KEYWORD_ONLY) for flag in flags]
    gathered.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    gathered.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return gathered
