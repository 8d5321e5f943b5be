"""The recipe "best" beside the default, on one thread: its loss, and its time over the limit.

    python benchmarks/best.py DATA/suite DATA/wide results.jsonl

Folders, splits and the results file are as in accuracy.py. On a busy machine, --cpu-clock makes
the limit count CPU time.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import LEFT_OUT_OF_MEANS, compile_densa, densa, measure, read_results, read_sets


def compare(table, about, split, limit):
    def best(*task):
        return densa(*task, recipe="best").set_params(time_limit=limit)

    default, own = (measure(table, about, model, split, threads=1) for model in (densa, best))
    return {
        "loss": own["loss"] / default["loss"],
        "time": own["seconds"] / limit,
        "CPU time": own["cpu_seconds"] / limit,
        "default's CPU seconds": default["cpu_seconds"],
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("results", type=Path)
    parser.add_argument("--time-limit", type=float, default=60.0)
    parser.add_argument("--most-rows", type=int, default=10_000)
    parser.add_argument("--sets", help="names from suite.json; all by default")
    parser.add_argument("--split", type=int, default=0, help="the seed of the 75/25 split")
    parser.add_argument("--cpu-clock", action="store_true")
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    compile_densa()
    if args.cpu_clock:
        time.monotonic = time.process_time
    run = {"split": args.split, "limit": args.time_limit}

    def results():
        return {r["set"]: r for r in read_results(args.results) if run.items() <= r.items()}

    for about in read_sets(args.folders):
        name, table = about["name"], pd.read_parquet(about["file"])
        is_wanted = name in args.sets.split(",") if args.sets else name not in LEFT_OUT_OF_MEANS
        if is_wanted and len(table) <= args.most_rows and name not in results():
            figures = compare(table, about, args.split, args.time_limit)
            with args.results.open("a") as file:
                print(json.dumps({"set": name} | run | figures), file=file)

    table = pd.DataFrame(results()).T.drop(columns=["set", *run]).astype(float)
    totals = {"geometric mean": np.exp(np.log(table).mean()), "least": table.min()}
    totals = pd.DataFrame(totals | {"most": table.max()}).T
    print(pd.concat([table, totals]).to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
