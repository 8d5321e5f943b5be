import pytest

from densa.encoding.reader import ReadOptions
from densa.encoding.table import load_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and load it."""

    def read(content, *, target=None, like=None, labelled=False, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(path, ReadOptions(**options), target=target, like=like, labelled=labelled)

    return read
