"""The flags that say what to predict and which rows to test on."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from densa.cli.output import Output, complain
from densa.cli.reading_flags import Target
from densa.errors import DensaError

if TYPE_CHECKING:
    from densa.model.tables import ReadOptions
    from densa.study.problem import Problem, Tables

_testing = partial(Option, rich_help_panel="Testing")


@dataclass(frozen=True)
class ProblemFlags:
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
    group: Annotated[
        str | None, _testing(metavar="COL", help="Keep rows that share this value together.")
    ] = None
    time: Annotated[
        str | None, _testing(metavar="COL", help="Test on the latest rows by this column.")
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
        if self.group is not None and self.time is not None:
            raise DensaError("--group and --time split the rows differently. Give one of them.")

    def load(self, data: str, options: "ReadOptions", output: Output) -> "Problem":
        """For a command that goes no further than the sample of a large table."""
        from densa.model.streams import sampling_notes

        problem, tables = self.load_with_tables(data, options, output)
        output.note(note for table in tables if table for note in sampling_notes(table))
        return problem

    def load_with_tables(
        self, data: str, options: "ReadOptions", output: Output
    ) -> tuple["Problem", "Tables"]:
        from densa.files.folders import share_a_file
        from densa.model.streams import sample_table
        from densa.study.problem import Split, Tables, pose, without_group_feature

        table = sample_table(data, options, target=self.target, labelled=True)
        output.note(table.notes)
        group, time = (
            None if typed is None else table.find(typed) for typed in (self.group, self.time)
        )
        if group is not None:
            table = without_group_feature(table, group)
        test = None
        if self.test is not None:
            test = sample_table(self.test, options, like=table.columns, labelled=True)
            output.note(f"{test.name}: {note}" for note in test.notes)
            if share_a_file(data, self.test):
                complain(
                    "warning",
                    f"--test {self.test} holds training rows, so its scores will flatter the "
                    "model. Leave out --test to set some rows aside.",
                )
        share = Split.test_size if self.test_size is None else self.test_size
        split = Split(share, group, time, self.seed)
        return pose(table, split, self.task, test), Tables(table, test)
