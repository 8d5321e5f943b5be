"""Time and memory to read and encode a clean 30-column CSV, beside pandas.read_csv alone.

    python benchmarks/reading.py [--rows 1000000]
    python benchmarks/reading.py --train --rows 3000000    one epoch, beside polars.read_csv

The tables are generated. Each run is a fresh process on one thread; imports are not timed.
Memory is the rise in private resident memory, which needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

COLUMNS = 30
ONE_THREAD = os.environ | {"POLARS_MAX_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
SHAPES = {  # columns of decimals, of whole numbers and of categories
    "decimals": (30, 0, 0),
    "mixed": (18, 6, 6),
    "whole numbers": (0, 30, 0),
}


def write_table(path, rows, shape):
    import polars as pl

    random = np.random.default_rng(0)
    decimals, whole, categories = SHAPES[shape]
    words = pl.Series(["north", "south", "east", "west", "centre", "overseas"])
    columns = [random.normal(50, 20, rows).round(4) for _ in range(decimals)]
    columns += [random.integers(0, 1000, rows) for _ in range(whole)]
    columns += [words.gather(random.integers(0, len(words), rows)) for _ in range(categories)]
    pl.DataFrame({f"c{i}": cells for i, cells in enumerate(columns)}).write_csv(path)


def private_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("RssAnon:")[1].split()[0])


def reader(name):
    if name == "pandas":
        import pandas

        pandas.set_option("mode.max_threads", 1)
        return pandas.read_csv

    from densa.encoding.encoder import learn_encoder
    from densa.encoding.table import load_table

    def read_and_encode(path):
        table = load_table(path)
        encoder = learn_encoder(table.frame, scaling="standard", columns=table.columns)
        return encoder.encode(table.frame)

    return read_and_encode


def measure(name, path):
    read = reader(name)
    samples, done = [private_bytes()], threading.Event()

    def watch():
        while not done.wait(0.02):
            samples.append(private_bytes())

    threading.Thread(target=watch).start()
    wall, cpu = time.perf_counter(), time.process_time()
    result = read(path)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    samples.append(private_bytes())
    done.set()
    del result
    print(json.dumps({"wall": wall, "cpu": cpu, "bytes": max(samples) - samples[0]}))


def best_of(repeats, name, path, clock):
    command = [sys.executable, __file__, "--measure", name, str(path)]
    runs = [json.loads(subprocess.check_output(command, env=ONE_THREAD)) for _ in range(repeats)]
    return min(run[clock] for run in runs), max(run["bytes"] for run in runs)


def train_beside_polars(rows, repeats):
    """The whole command's CPU time, imports included, over that of `polars.read_csv` alone."""
    parse = "import polars, sys, time; t = time.process_time(); polars.read_csv(sys.argv[1]); "
    parse += "print(time.process_time() - t)"
    flags = ["--target", "c29", "--recipe", "plain", "--epochs", "1", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table.csv"), rows, "mixed")
        for _ in range(repeats):
            theirs = float(
                subprocess.check_output([sys.executable, "-c", parse, path], env=ONE_THREAD)
            )
            command = [sys.executable, "-m", "densa", "train", path, *flags]
            process = subprocess.Popen(command, env=ONE_THREAD, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(process.pid, 0)
            assert status == 0
            ours = used.ru_utime + used.ru_stime
            print(f"{ours:.1f} s over {theirs:.1f} s: {ours / theirs:.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--train", action="store_true")
    arguments = parser.parse_args()
    if arguments.train:
        return train_beside_polars(arguments.rows, arguments.repeats)
    if arguments.measure:
        return measure(*arguments.measure)
    rows, repeats, clock = arguments.rows, arguments.repeats, arguments.clock
    print(f"{rows:,} rows by {COLUMNS} columns; {clock} seconds, best of {repeats}")
    print("| table | densa | pandas | ratio | memory / float32 matrix | time / a tenth's |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        full, tenth = Path(folder, "full.csv"), Path(folder, "tenth.csv")
        for shape in SHAPES:
            write_table(full, rows, shape)
            write_table(tenth, rows // 10, shape)
            ours, memory = best_of(repeats, "densa", full, clock)
            theirs, _ = best_of(repeats, "pandas", full, clock)
            small, _ = best_of(repeats, "densa", tenth, clock)
            figures = [ours, theirs, ours / theirs, memory / (4 * rows * COLUMNS), ours / small]
            print(f"| {shape} |", " | ".join(f"{figure:.2f}" for figure in figures), "|")


if __name__ == "__main__":
    main()
