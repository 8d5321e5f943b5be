"""How often `evaluate` warns of fresh rows from the same source, and of a rate risen by half.

    python benchmarks/watch.py DATA/suite DATA/wide --models FOLDER [--seeds 3]

The folders of tables are as for accuracy.py. Each table is shuffled, and `densa train` gets half
of it, at most 4,000 rows. The others are cut into batches that share no row. Any warning is an
alarm, as for --strict. The rarer of two classes is made half as common again in 2,000 rows, by
relabelling rows of the other at random, and by drawing more of its own. Models are kept in FOLDER.
"""

import argparse
import io
import tempfile
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import polars as pl
from accuracy import read_sets

import densa
from densa.cli.app import main as command
from densa.findings import muted

MOST_TRAINING_ROWS, SIZES, MOST_BATCHES, RISEN_ROWS = 4_000, (100, 500, 2_000), 8, 2_000


def trained(rows, target, task, path):
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            rows.write_parquet(table := f"{folder}/rows.parquet")
            words = ["train", table, "--target", target, "--task", task, "--out", str(path)]
            quiet = io.StringIO()
            with suppress(SystemExit), redirect_stdout(quiet), redirect_stderr(quiet):
                command(words)
    return densa.load(path)


def alarms(model, rows, target):
    with muted():
        findings = densa.evaluate(model, rows.drop(target), rows[target]).findings
    return {own.code for own in findings if own.level == "warning"}


def batches(fresh, size):
    return [own for own in fresh.iter_slices(size) if own.height == size][:MOST_BATCHES]


def risen(fresh, target, rng):
    """By its way, each batch in which the rarer class's rate is 1.5 times the table's."""
    counts = fresh[target].value_counts().sort("count")
    rare, rate = counts[target][0], counts["count"][0] / fresh.height
    is_rare = (fresh[target] == rare).to_numpy()
    for number, rows in enumerate(batches(fresh, RISEN_ROWS)):
        turns = np.flatnonzero(rng.random(rows.height) < 0.5 * rate / (1 - rate))
        yield "relabelled", rows.with_columns(rows[target].clone().scatter(turns, rare))
        count = rng.binomial(RISEN_ROWS, 1.5 * rate)
        if count <= is_rare.sum():
            sides = (fresh.filter(is_rare), count), (fresh.filter(~is_rare), RISEN_ROWS - count)
            yield "drawn", pl.concat(own.sample(n, seed=number) for own, n in sides)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.models.mkdir(exist_ok=True)
    tried, raised = Counter(), Counter()
    for seed in range(options.seeds):
        for about in read_sets(options.folders):
            name, target, rng = about["name"], about["target"], np.random.default_rng(seed)
            table = pl.read_parquet(about["file"])
            table = table[rng.permutation(table.height)]
            cut = min(table.height // 2, MOST_TRAINING_ROWS)
            path, fresh = options.models / f"{name}-{seed}.densa", table[cut:]
            model = trained(table[:cut], target, about["task"], path)
            cases = [(f"fresh, {n:,} rows", own) for n in SIZES for own in batches(fresh, n)]
            if about["task"] == "classification" and table[target].n_unique() == 2:
                cases += [(f"risen, {way}", own) for way, own in risen(fresh, target, rng)]
            for case, rows in cases:
                found = alarms(model, rows, target)
                tried[case] += 1
                raised[case] += bool(found)
                if bool(found) == case.startswith("fresh"):
                    print(
                        f"{name}, seed {seed}, {case}: {', '.join(found) or 'missed'}", flush=True
                    )
    for case, count in sorted(tried.items()):
        print(f"{case:20} {raised[case]:5} alarms in {count:5,} ({raised[case] / count:.1%})")


if __name__ == "__main__":
    main()
