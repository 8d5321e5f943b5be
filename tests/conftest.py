import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: an example may be the one that compiles the engine.
settings.register_profile(
    "densa",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("densa")

# A shell's background job ignores SIGINT, and tests that send it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data_folder():
    """Real tables (`suite/` and `wild/`) that are not ours to ship."""
    if "DENSA_DATA" not in os.environ:
        pytest.skip("set DENSA_DATA to the folder of real tables")
    return Path(os.environ["DENSA_DATA"])


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)
