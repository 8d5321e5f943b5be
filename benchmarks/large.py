"""Train on and predict a generated Parquet table, streamed and in memory.

    python benchmarks/large.py [ROWS [COLUMNS]]

The table is sorted by its target. It is streamed at ROWS, and at a tenth of that both streamed
and in memory, in turns, for the median of three. Each run is a process of its own, with the plain
recipe and one epoch. The files take about 14 bytes a cell in the temporary folder, and are removed.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

GROUP_ROWS, TEST_ROWS = 250_000, 200_000

# The command line as it is, but for the size at which it streams and a clock around the epoch.
COMMAND = """
import sys, time
from densa import limits
from densa.cli.app import main
from densa.model import members

def timed(*arguments, train=members.train, **named):
    began = time.perf_counter()
    reason = train(*arguments, **named)
    print("epoch", time.perf_counter() - began, file=sys.stderr)
    return reason

members.train, limits.LARGE_BYTES = timed, float(sys.argv[1])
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
    main(*map(int, sys.argv[1:]))
