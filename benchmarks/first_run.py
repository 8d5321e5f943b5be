"""What a new user meets: start-up, and the first run's compiling.

python benchmarks/first_run.py [startup] [compiling]

Python keeps its bytecode, as an installed one does, whatever the shell sets.
"""

from workloads import best_times  # isort: skip

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial

TRAIN = ["-m", "densa", "train", "sample:wdbc", "--recipe", "plain"]
BARE_IMPORT = ["-c", "import sklearn.neural_network"]


def run_python(arguments: list[str], **variables: str) -> None:
    command, environment = [sys.executable, *arguments], {**os.environ, **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(command, env=environment, check=True, capture_output=True)


def startup() -> None:
    run_python(TRAIN)  # Compiles the engine and the bytecode.
    jobs = {"train": partial(run_python, TRAIN), "import": partial(run_python, BARE_IMPORT)}
    ours, bare = best_times(jobs, 5).values()
    print(f"densa train: {ours:.2f} s, {ours / bare:.2f} times importing sklearn.neural_network")


def compiling() -> None:
    with tempfile.TemporaryDirectory() as empty_cache:
        run = partial(run_python, TRAIN, DENSA_CACHE_DIR=empty_cache)
        first, second = best_times({"first": run, "second": run}, 1).values()
    print(f"the first run: {first:.1f} s, which is {first - second:.1f} s more than the second")


SECTIONS = {job.__name__: job for job in (startup, compiling)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    for section in parser.parse_args().sections:
        SECTIONS[section]()
