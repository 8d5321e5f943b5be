"""densa inspect"""

from densa.cli.output import AsJson, Output, print_json
from densa.cli.reading_flags import ColumnFlags, Data, FileFlags, Target, read_options


def inspect(
    *,
    data: Data,
    target: Target = None,
    as_json: AsJson = False,
    columns: ColumnFlags,
    file: FileFlags,
) -> None:
    """Show how a file is read, column by column."""
    from densa.model.streams import sample_table
    from densa.report.inspection import describe_inspection
    from densa.study.inspection import inspect_table

    inspection = inspect_table(sample_table(data, read_options(file, columns), target=target))
    if as_json:
        print_json(inspection.to_dict())
    else:
        Output(data_only=False).show(describe_inspection(inspection))
