"""The flags that name a table, and say how to read it, what to predict and what to test on."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from densa.cli.flags import TARGET, flag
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


_file = partial(flag, rich_help_panel="Reading the file (worked out unless given)")
_columns = partial(flag, "COL", rich_help_panel="Columns (repeat a flag, or use commas)")
_testing = partial(flag, rich_help_panel="Testing")


@dataclass(frozen=True)
class FileFlags:
    encoding: str | None = _file("NAME", "Such as shift_jis.")
    sheet: str | None = _file("NAME", "A workbook's sheet; the first by default.")
    separator: str | None = _file("CHAR", "What divides the cells.")
    header: bool | None = _file(
        None, "Whether a row names the columns.", name="--header/--no-header"
    )
    decimal: Literal[".", ","] | None = _file(None, "The decimal mark: settles what 1,234 means.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = _file(
        None, "Day or month first: settles 03/04/2020."
    )
    missing: list[str] | None = _file("CODE", "A code for missing, such as -200.")

    def options(self, **more: Any) -> "ReadOptions":
        from densa.encoding.reader import ReadOptions

        given = {name: value for name, value in asdict(self).items() if value is not None}
        given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        return ReadOptions(**given | more)


@dataclass(frozen=True)
class TableFlags(FileFlags):
    drop: list[str] | None = _columns("Leave this column out.")
    keep: list[str] | None = _columns("Use a column that would be left out.")
    categorical: list[str] | None = _columns("Take this column's numbers as codes, not amounts.")
    text: list[str] | None = _columns("Learn from this column's words.")


@dataclass(frozen=True)
class DatasetFlags:
    target: str | None = TARGET
    task: Literal["classification", "regression"] | None = flag(
        "TASK", "classification or regression; inferred from the target.", name="--task"
    )
    test_size: float | None = _testing(
        "SHARE", "Rows to test on: 0.2 by default; 0 trains on them all."
    )
    test: str | None = _testing("DATA", "Test on this file instead.")
    split: Literal["auto", "random"] = _testing(
        None,
        "auto tests by the table's time and repeated entities; random ignores them.",
        default="auto",
    )
    group: str | None = _testing("COL", "Keep rows that share this value together.")
    time: str | None = _testing("COL", "Test on the latest rows by this column.")
    weight: str | None = flag("COL", "How much each row counts, in training and scores.")
    exposure: str | None = flag("COL", "With --loss poisson: what a count is per, such as years.")
    increasing: list[str] | None = _columns("The prediction may only rise as this column grows.")
    decreasing: list[str] | None = _columns("The prediction may only fall as this column grows.")
    seed: int = _testing("N", "Fixes the splits and the weights.", default=0, min=0, max=2**32 - 1)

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
