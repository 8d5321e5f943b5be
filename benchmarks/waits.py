"""What a user waits for that is not training: imports, reading, checks, reasons and plots.

python benchmarks/waits.py DATA/suite [commands] [fits] [classes] [wide] [ctrl_c] [--other PYTHON]

Each figure comes from a fresh process, in CPU seconds, but that of Ctrl-C, which is by the clock.
Training is the time in the epoch loop.
`--other` names the Python of another installation, to run beside this. Each must have run before,
so that its engine is compiled.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

TABLES = ["telco_churn", "ames", "adult"]
FITTED = ["telco_churn", "adult", "abalone", "phoneme", "california_housing", "spambase"]
# Prints the CPU seconds of the work, and those of them in the epoch loop, on any thread.
TIMED = """
import sys, time
began, spent = 0, []
def time_training():
    from densa.training import ensemble
    def timed(*arguments, train=ensemble.train, **named):
        began = time.thread_time()
        try:
            return train(*arguments, **named)
        finally:
            spent.append(time.thread_time() - began)
    ensemble.train = timed
try:
{}
finally:
    print(time.process_time() - began, sum(spent))
"""
# The library loads inside `main`, as it does for a user, and so under its garbage collection.
COMMAND = """
    from densa.cli import app
    app._run = lambda words, run=app._run: time_training() or run(words)
    app.main()
"""
FIT = """
    import densa, polars
    time_training()
    path, target, task, rows = sys.argv[1:]
    X = polars.read_parquet(path).sample(int(rows), seed=0)
    kind = densa.TabularRegressor if task == "regression" else densa.TabularClassifier
    for _ in range(2):  # The first fit pays for imports.
        spent.clear()
        began = time.process_time()
        kind(n_jobs=1, random_state=0).fit(X.drop(target), X[target])
"""


def seconds(python: str, work: str, *arguments: object) -> np.ndarray:
    """In all, and in training."""
    command = [python, "-c", TIMED.format(work), *map(str, arguments)]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    return np.array(done.stdout.split()[-2:], float)


def commands(python: str, suite: dict, folder: Path) -> Iterator[str]:
    for name in TABLES:
        pl.read_parquet(suite[name]["file"]).write_csv(table := folder / f"{name}.csv")
        outputs = "--out", folder / "m.densa", "--report", folder / "page.html"
        arguments = "train", table, "--target", suite[name]["target"], *outputs
        whole, training = seconds(python, COMMAND, *arguments)
        yield f"train --out --report on {name}: {whole - training:.2f} s besides {training:.2f} s"


def fits(python: str, suite: dict, folder: Path) -> Iterator[str]:
    for rows in (500, 2_000):
        tables = ([suite[name][key] for key in ("file", "target", "task")] for name in FITTED)
        whole, training = sum(seconds(python, FIT, *own, rows) for own in tables)
        yield f"default fits on {rows:,} rows: {1 - training / whole:.0%} is not training"


def classes(python: str, suite: dict, folder: Path) -> Iterator[str]:
    random, table = np.random.default_rng(0), folder / "classes.csv"
    for count in (100, 1_000):
        y = np.arange(10_000) % count
        X = random.normal(size=(10_000, 10)) + 3 * random.normal(size=(count, 10))[y]
        pl.DataFrame(X.round(3)).with_columns(y=pl.Series([f"c{k}" for k in y])).write_csv(table)
        arguments = "train", table, "--target", "y", "--members", 5, "--epochs", 3
        bare, full = (
            seconds(python, COMMAND, *arguments, *more)[0]
            for more in ((), ("--report", folder / "page.html"))
        )
        yield f"{count:,} classes: {full:.1f} s with --report, {full / bare:.1f} times without"


def wide(python: str, suite: dict, folder: Path) -> Iterator[str]:
    X, table = np.random.default_rng(0).normal(size=(500, 20_000)).round(3), folder / "wide.csv"
    pl.DataFrame(X).with_columns(y=X[:, :5].sum(axis=1) > 0).write_csv(table)
    arguments = "train", table, "--target", "y", "--time-limit", 5, "--jobs", 1
    whole, training = seconds(python, COMMAND, *arguments)
    yield f"--time-limit 5 on 500 by 20,000: {whole:.1f} s, of which training is {training:.1f} s"


def ctrl_c(python: str, suite: dict, folder: Path) -> Iterator[str]:
    """From SIGINT, at several moments of `predict --reasons`, to the end of the process."""
    random, table, model = np.random.default_rng(0), folder / "rows.parquet", folder / "m.densa"
    for rows, columns, count in (20_000, 30, 2), (2_000, 1_000, 2), (5_000, 30, 1_000):
        y = np.arange(rows) % count
        X = random.normal(size=(rows, columns)) + random.normal(size=(count, columns))[y]
        pl.DataFrame(X).with_columns(y=pl.Series([f"c{k}" for k in y])).write_parquet(table)
        seconds(python, COMMAND, "train", table, "--target", "y", "--epochs", 1, "--out", model)
        command, waits = [python, "-m", "densa", "predict", model, table, "--reasons", "3"], []
        for delay in 0, 0.5, 2, 4:
            with subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as run:
                next(line for line in run.stderr if b"reasons are changes" in line)
                time.sleep(delay)
                run.send_signal(signal.SIGINT)
                sent = time.perf_counter()
                assert run.wait() == 130
                waits.append(time.perf_counter() - sent)
        yield f"Ctrl-C, {columns:,} columns, {count:,} classes: at most {max(waits):.2f} s"


SECTIONS = {job.__name__: job for job in (commands, fits, classes, wide, ctrl_c)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--other", metavar="PYTHON")
    given = parser.parse_args()
    listed = json.loads((given.data / "suite.json").read_text())
    suite = {own["name"]: own | {"file": given.data / own["file"]} for own in listed}
    with tempfile.TemporaryDirectory() as scratch:
        for section in given.sections:
            for label, python in ("this", sys.executable), ("other", given.other):
                for line in SECTIONS[section](python, suite, Path(scratch)) if python else ():
                    print(f"{label:5} {line}", flush=True)
