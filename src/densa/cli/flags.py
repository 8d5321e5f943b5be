"""How flags are declared, grouped and spelled, and those that several commands take."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

from typer import Argument, Option

from densa.io.files import expanded
from densa.wording import as_flags, file_name


def flag(metavar: str | None, help: str, default: Any = None, name: str = "", **more: Any) -> Any:
    """For a command's parameter, or a group's field. One whose `default` is `...` must be given."""
    return Option(default, *name.split(), metavar=metavar, help=help, **more)


def switch(name: str, help: str, **more: Any) -> Any:
    return Option(False, name, help=help, **more)


DATA = Argument(
    metavar="DATA",
    help="A CSV, xlsx, Parquet, JSON, ARFF, Stata, SPSS or SAS file, which may be zipped; "
    "a folder or quoted pattern of them; - for standard input; or sample:wdbc.",
)
MODEL_FILE = Argument(metavar="MODEL", help="A file from densa train --out.")
TABLE_OUT = flag("FILE", "A .csv, .tsv, .xlsx or .parquet file; else CSV to stdout.")
TARGET = flag("COL", "The column to predict: a name, or a position from 1.")


def with_flag_groups(command: Callable[..., object]) -> Callable[..., object]:
    """Lets commands share flags: a parameter typed as a dataclass stands for a flag per field.

    Typer is shown the fields, and the command gets the dataclasses, and paths with no `~`.
    """
    groups: dict[str, Any] = {}
    flags: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flags += signature(parameter.annotation).parameters.values()
        else:
            flags.append(parameter)

    @wraps(command)
    def gathered(**given: Any) -> object:
        given |= {name: expanded(path) for name, path in given.items() if isinstance(path, Path)}
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        return command(**given)

    named = [own.replace(kind=Parameter.KEYWORD_ONLY) for own in flags]
    gathered.__signature__ = Signature(named)  # type: ignore[attr-defined]
    gathered.__annotations__ = {own.name: own.annotation for own in flags}
    return gathered


def as_words(*groups: Any) -> Iterator[str]:
    """The flags that were given, to show on a page. A page is passed on, so it names no folders."""
    for group in groups:
        for own in fields(group):
            if (value := getattr(group, own.name)) != own.default.default:  # type: ignore[union-attr]
                yield from as_flags(own.name, file_name(value) if own.name == "test" else value)
