"""The `--report` flag of every command that has a page to show."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from densa.cli.output import Output
from densa.errors import DensaError

Report = Annotated[
    Path | None, Option(metavar="PAGE", help="Write the result, with plots, as one HTML file.")
]


def check_report(
    page: Path | None, inputs: Iterable[str | Path | None], out: Path | None = None
) -> None:
    """Before any work: refuse a page that cannot be written, or would replace another file."""
    if page is None:
        return
    from densa.files.extensions import PAGE, check_extension
    from densa.files.saving import check_writable

    check_writable(page, [source for source in inputs if source is not None])
    if out is not None and page.resolve() == out.resolve():
        raise DensaError(f"--report and --out both name {page}. Give each its own file.")
    check_extension(page, PAGE)


def write_page(result: object, page: Path | None, output: Output) -> None:
    if page is None:
        return
    from densa.report.pages.page import write_report

    write_report(result, page)
    output.say(f"The report is in {page}.")
