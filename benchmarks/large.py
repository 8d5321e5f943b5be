"""Train on and predict a generated Parquet table, streamed and in memory; or train on a 1.4 GB CSV.

    python benchmarks/large.py [ROWS [COLUMNS]]
    python benchmarks/large.py --csv [FLAGS OF TRAIN]

The Parquet table is sorted by its target. It is streamed at ROWS, and at a tenth of that both
streamed and in memory, in turns, for the median of three. Each run is a process of its own, with
the plain recipe and one epoch. The files take about 14 bytes a cell in the temporary folder, and
are removed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

GROUP_ROWS, TEST_ROWS = 250_000, 200_000
CSV_BYTES = 1.4e9

# The command line as it is, but for the size at which it streams and a clock around the epoch.
COMMAND = """
import sys, time
from densa import limits
from densa.cli.app import main
from densa.training import ensemble

def timed(*arguments, train=ensemble.train, **named):
    began, cpu = time.perf_counter(), time.thread_time()
    reason = train(*arguments, **named)
    sys.stderr.write(f"epoch {time.perf_counter() - began} {time.thread_time() - cpu}\\n")
    return reason

ensemble.train, limits.LARGE_BYTES = timed, float(sys.argv[1])
main(sys.argv[2:])
"""


def write_table(path, rows, columns, seed):
    """Two classes of equal size that overlap, and differ in their means and in a correlation."""
    random = np.random.default_rng(seed)
    names = [f"x{number}" for number in range(1, columns)]
    schema = pa.schema([*((name, pa.float64()) for name in names), ("label", pa.int64())])
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for start in range(0, rows, GROUP_ROWS):
            y = (np.arange(start, min(start + GROUP_ROWS, rows)) >= rows // 2).astype(np.int64)
            x = random.normal(size=(len(names), len(y)))
            x[:10] += 0.3 * y
            x[1] += (y - 0.5) * x[0]
            writer.write_table(pa.table([*x, y], schema=schema))


def write_csv(path):
    """18 columns of decimals, 6 of whole numbers, 5 of categories and a class. Returns the rows."""
    random, rows = np.random.default_rng(0), 0
    words = pl.Series(["north", "south", "east", "west", "centre", "overseas"])
    with path.open("wb") as file:
        while file.tell() < CSV_BYTES:
            x, count = random.normal(size=(19, 50_000)), 50_000
            columns = [*(50 + 20 * x[1:]).round(4), *random.integers(0, 1000, (6, count))]
            columns += map(words.gather, random.integers(0, len(words), (5, count)))
            frame = pl.DataFrame({f"c{i}": cells for i, cells in enumerate(columns)})
            label = pl.Series(["no", "yes"]).gather((x[0] + x[1] + x[2] * x[3] > 0).astype(int))
            frame.with_columns(label=label).write_csv(file, include_header=not rows)
            rows += count
    return rows


def run(streamed, *words):
    """What the command prints, its seconds in all, and its peak private memory in GB."""
    command = [sys.executable, "-c", COMMAND, "0" if streamed else "inf", *map(str, words)]
    began, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.02)
    seconds = time.perf_counter() - began
    out, err = process.communicate()
    if process.returncode:
        sys.exit(err)
    return out, err, seconds, peak / 1e9


def measure(folder, rows, streamed):
    data, model = folder / f"{rows}.parquet", folder / "model.densa"
    flags = "--target", "label", "--recipe", "plain", "--epochs", 1, "--json", "--out", model
    out, err, seconds, memory = run(streamed, "train", data, *flags)
    result, epoch = json.loads(out), float(err.rpartition("epoch ")[2].split()[0])
    *_, predicting, memory_predicting = run(
        streamed, "predict", model, data, "--out", folder / "answers.parquet"
    )
    loss = json.loads(run(False, "evaluate", model, folder / "test.parquet", "--json")[0])[
        "log_loss"
    ]
    print(
        f"| {rows:,} | {'streamed' if streamed else 'in memory'} | {seconds:.1f} | {epoch:.2f} "
        f"| {result['rows'] / epoch:,.0f} | {memory:.2f} | {loss:.4f} | {predicting:.1f} "
        f"| {memory_predicting:.2f} |",
        flush=True,
    )
    return np.array([seconds, epoch, predicting, loss])


def train_on_csv(*flags):
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "table.csv")
        rows = write_csv(data)
        run(False, "train", "sample:wdbc", "--epochs", 1)  # Any compiling is done here.
        before = os.times()
        flags = "--target", "label", "--json", "--out", data.with_suffix(".densa"), *flags
        out, err, seconds, memory = run(True, "train", data, *flags)
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
        epochs = [float(line.split()[2]) for line in err.splitlines() if line.startswith("epoch ")]
        print(
            f"{data.stat().st_size / 1e9:.2f} GB, {rows:,} rows: {seconds:.0f} s; {cpu:.0f} s of "
            f"CPU, {sum(epochs):.0f} of them in epochs; {memory:.2f} GB of private memory; "
            f"test accuracy {json.loads(out)['test']['accuracy']:.4f}"
        )


def main(rows=20_000_000, columns=50):
    with tempfile.TemporaryDirectory() as name:
        folder, tenth = Path(name), rows // 10
        for count in (tenth, rows):
            write_table(folder / f"{count}.parquet", count, columns, seed=0)
        write_table(folder / "test.parquet", TEST_ROWS, columns, seed=1)
        run(False, "train", "sample:wdbc", "--epochs", 1)  # Any compiling is done here.
        print(
            "| rows | | train, s | its epoch, s | rows/s in the epoch | GB | test log-loss "
            "| predict, s | GB |\n" + "|---" * 9 + "|"
        )
        turns = [[measure(folder, tenth, way) for way in (False, True)] for _ in range(3)]
        in_memory, streamed = np.median(turns, axis=0)
        full = measure(folder, rows, True)
    train, epoch, predict, loss = in_memory / streamed
    print(
        f"\nStreamed rate, of that in memory: train {train:.0%}, its epoch {epoch:.0%}, "
        f"predict {predict:.0%}.\nStreamed test loss: {1 / loss - 1:+.2%}.\n"
        f"Ten times the rows: {full[1] / streamed[1]:.1f} times the epoch, "
        f"{full[0] / streamed[0]:.1f} times the command."
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--csv"]:
        train_on_csv(*sys.argv[2:])
    else:
        main(*map(int, sys.argv[1:]))
