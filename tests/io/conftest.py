import warnings

import pytest

from densa.encoding.reader import ReadOptions
from densa.encoding.table import load_table
from densa.errors import DensaWarning
from densa.findings import collected


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and load it. `read.notes` are those of the last file."""

    def show(finding):
        if finding.level == "note":
            read.notes.append(str(finding))
        else:
            warnings.warn(str(finding), DensaWarning, stacklevel=1)

    def read(content, *, target=None, like=None, labelled=False, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        read.notes, options = [], ReadOptions(**options)
        with collected(show):
            return load_table(path, options, target=target, like=like, labelled=labelled)

    return read
