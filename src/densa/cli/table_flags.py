"""The flags that name a table, and say how to read it, what to predict and what to test on."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from densa.cli.training_flags import FitFlags
from densa.errors import DensaError
from densa.findings import about, warn
from densa.io.files import share_a_file
from densa.wording import file_name

if TYPE_CHECKING:
    import polars as pl

    from densa.encoding.reader import ReadOptions
    from densa.encoding.table import Table
    from densa.training.dataset import Dataset

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, xlsx, Parquet, JSON, ARFF, Stata, SPSS or SAS file, which may be zipped; "
        "a folder or quoted pattern of them; - for standard input; or sample:wdbc.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from densa train --out.")]
TableOut = Annotated[
    Path | None,
    Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file; else CSV to stdout."),
]
Target = Annotated[
    str | None, Option(metavar="COL", help="The column to predict: a name, or a position from 1.")
]

_file = partial(Option, rich_help_panel="Reading the file (worked out unless given)")
_columns = partial(Option, metavar="COL", rich_help_panel="Columns (repeat a flag, or use commas)")
_testing = partial(Option, rich_help_panel="Testing")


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

    def options(self, **more: Any) -> "ReadOptions":
        from densa.encoding.reader import ReadOptions

        given = {name: value for name, value in asdict(self).items() if value is not None}
        lists = {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        return ReadOptions(**given | lists | more)


@dataclass(frozen=True)
class TableFlags(FileFlags):
    drop: Annotated[list[str] | None, _columns(help="Leave this column out.")] = None
    keep: Annotated[list[str] | None, _columns(help="Use a column that would be left out.")] = None
    categorical: Annotated[
        list[str] | None, _columns(help="Take this column's numbers as codes, not amounts.")
    ] = None
    text: Annotated[list[str] | None, _columns(help="Learn from this column's words.")] = None


@dataclass(frozen=True)
class DatasetFlags:
    target: Target = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(
            "--task", metavar="TASK", help="classification or regression; inferred from the target."
        ),
    ] = None
    test_size: Annotated[
        float | None,
        _testing(metavar="SHARE", help="Rows to test on: 0.2 by default; 0 trains on them all."),
    ] = None
    test: Annotated[str | None, _testing(metavar="DATA", help="Test on this file instead.")] = None
    split: Annotated[
        Literal["auto", "random"],
        _testing(help="auto tests by the table's time and repeated entities; random ignores them."),
    ] = "auto"
    group: Annotated[
        str | None, _testing(metavar="COL", help="Keep rows that share this value together.")
    ] = None
    time: Annotated[
        str | None, _testing(metavar="COL", help="Test on the latest rows by this column.")
    ] = None
    weight: Annotated[
        str | None, Option(metavar="COL", help="How much each row counts, in training and scores.")
    ] = None
    exposure: Annotated[
        str | None,
        Option(metavar="COL", help="With --loss poisson: what a count is per, such as years."),
    ] = None
    increasing: Annotated[
        list[str] | None, _columns(help="The prediction may only rise as this column grows.")
    ] = None
    decreasing: Annotated[
        list[str] | None, _columns(help="The prediction may only fall as this column grows.")
    ] = None
    seed: Annotated[
        int, _testing(metavar="N", min=0, max=2**32 - 1, help="Fixes the splits and the weights.")
    ] = 0

    def __post_init__(self) -> None:
        if self.test_size is not None and not 0 <= self.test_size < 1:
            raise DensaError(
                f"--test-size is a share from 0 to below 1, such as 0.2, not {self.test_size:g}."
            )
        if self.test is not None and self.test_size is not None:
            raise DensaError("--test and --test-size both choose the test rows. Give one of them.")

    def load(
        self,
        data: str,
        options: "ReadOptions",
        fitting: FitFlags,
        loss: str | None,
        sample_only: bool = False,
        table: "Table | None" = None,
        to_predict: "pl.DataFrame | None" = None,
    ) -> "Dataset":
        """With `sample_only`, a large table's sample stands for all of it.

        `table` is `data`, if that has been read already. The test imitates any rows `to_predict`.
        """
        from densa.encoding.table import Table, sample_table, tell_of_sampling
        from densa.training.building import dataset_of_table
        from densa.training.dataset import Roles
        from densa.training.holdouts import USUAL_TEST_SIZE

        class_weight = fitting.class_weights()
        read = partial(sample_table, options=options, labelled=True)
        table = table or read(data, target=self.target, needs_all_rows=not sample_only)
        typed = self.group, self.time, self.weight, self.exposure
        roles = Roles(*(None if name is None else table.find(name) for name in typed))
        tables = [table]
        if self.test is not None:
            like = roles._replace(exposure=None).applied_to(table.columns)
            with about(file_name(self.test)):
                tables.append(read(self.test, like=like))
            if share_a_file(data, self.test):
                warn(
                    "leak",
                    "the test file holds training rows, so its scores will flatter the model. "
                    "Give none, and some rows are set aside.",
                )
        used = [Table(t.name, t.frame, t.columns) for t in tables] if sample_only else tables
        dataset = dataset_of_table(
            *used,
            task=self.task,
            loss=loss,
            roles=roles,
            class_weight=class_weight,
            test_size=USUAL_TEST_SIZE if self.test_size is None else self.test_size,
            seed=self.seed,
            split=self.split,
            to_predict=to_predict,
            directions=self._directions(table),
            positive=fitting.positive,
        )
        if sample_only:
            for each in tables:
                tell_of_sampling(each)
        return dataset

    def _directions(self, table: "Table") -> dict[str, int]:
        from densa.encoding.columns import find_columns

        names = [column.name for column in table.columns]
        rising, falling = (
            find_columns(typed or (), names, table.name)
            for typed in (self.increasing, self.decreasing)
        )
        if both := rising & falling:
            raise DensaError(
                f'"{min(both)}" cannot be both --increasing and --decreasing. Give one of them.'
            )
        return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)


def as_words(*groups: Any) -> Iterator[str]:
    """The flags that were given, to show on a page. A page is passed on, so it names no folders."""
    for name, value, usual in (
        (own.name, getattr(group, own.name), own.default)
        for group in groups
        for own in fields(group)
    ):
        flag = name.replace("_", "-")
        if isinstance(value, bool) and value != usual:
            yield f"--{flag}" if value else f"--no-{flag}"
        elif value != usual:
            for item in value if isinstance(value, list) else [value]:
                yield from (f"--{flag}", file_name(item) if name == "test" else str(item))
