"""The arguments that name a table, and the flags that say how to read it."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from densa.model.tables import ReadOptions

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, xlsx, Parquet or ARFF file, or a folder or quoted pattern of them; "
        "- for standard input; or sample:wdbc.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from densa train --out.")]
Target = Annotated[
    str | None, Option(metavar="COL", help="The column to predict: a name, or a position from 1.")
]

_file = partial(Option, rich_help_panel="Reading the file (worked out unless given)")
_columns = partial(Option, metavar="COL", rich_help_panel="Columns (repeat a flag, or use commas)")


@dataclass(frozen=True)
class FileFlags:
    encoding: Annotated[str | None, _file(metavar="NAME", help="Such as shift_jis.")] = None
    sheet: Annotated[
        str | None, _file(metavar="NAME", help="A workbook's sheet; the first by default.")
    ] = None
    separator: Annotated[str | None, _file(metavar="CHAR", help="What divides the cells.")] = None
    header: Annotated[
        bool | None, _file("--header/--no-header", help="Whether a row names the columns.")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, _file(help="The decimal mark: settles what 1,234 means.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _file(help="Day or month first: settles 03/04/2020.")
    ] = None
    missing: Annotated[
        list[str] | None, _file(metavar="CODE", help="A code for missing, such as -200.")
    ] = None


@dataclass(frozen=True)
class ColumnFlags:
    drop: Annotated[list[str] | None, _columns(help="Leave this column out.")] = None
    keep: Annotated[list[str] | None, _columns(help="Use a column that would be left out.")] = None
    categorical: Annotated[
        list[str] | None, _columns(help="Take this column's numbers as codes, not amounts.")
    ] = None


def read_options(*groups: FileFlags | ColumnFlags) -> "ReadOptions":
    from densa.model.tables import ReadOptions

    given = {name: value for group in groups for name, value in asdict(group).items()}
    for name, value in given.items():
        given[name] = tuple(value) if isinstance(value, list) else value
    return ReadOptions(**{name: value for name, value in given.items() if value is not None})
