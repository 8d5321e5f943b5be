"""Where the default model's fit spends its time, and its GFLOP/s beside BLAS's, on one thread.

python benchmarks/speed_default.py
"""

from workloads import Workload, blas_rate, print_row  # isort: skip

import time
from collections import Counter
from typing import Any

import polars as pl
from threadpoolctl import threadpool_limits

from densa import TabularClassifier
from densa.engine.workspace import Workspace
from densa.network.layers import Dense

# Rows, columns of numbers, and columns of five levels.
TABLES = [(500, 30, 0), (2_000, 8, 4), (10_000, 20, 0), (50_000, 10, 5)]
CLOCK = time.process_time
totals: Counter[str] = Counter()
call_engine = Workspace._run


def counted_call(workspace: Workspace, name: str, order: Any, *rest: Any) -> None:
    """Count only the dense layers' products, and no one-hot inputs, which are looked up."""
    started = CLOCK()
    call_engine(workspace, name, order, *rest)
    totals[name] += CLOCK() - started
    layers = workspace.shape.layers
    dense = [layer for layer in layers if layer.kind is Dense]
    one_hot = layers[0].fan_in - workspace.shape.columns
    weights = sum(layer.fan_in * layer.fan_out for layer in dense) - one_hot * dense[0].fan_out
    totals["operations"] += (6 if name == "learn" else 2) * weights * len(order)


def main() -> None:
    Workspace._run = counted_call
    blas = blas_rate("float32", CLOCK)
    print(f"a large BLAS product: {blas:.0f} GFLOP/s\n")
    print_row("table", "fit, s", "training", "validation", "the rest", "GFLOP/s", "of BLAS")
    print_row(*["---"] * 7)
    # The first fit is not shown: it loads the code.
    for number, (rows, numbers, categories) in enumerate([TABLES[0], *TABLES]):
        X, y = Workload(rows, numbers + categories, (), 0, 0).data("float32")
        table = pl.DataFrame(X).with_columns(
            pl.nth(range(categories)).cut([-1, -0.3, 0.3, 1]).cast(pl.String)
        )
        totals.clear()
        started = CLOCK()
        TabularClassifier(n_jobs=1, random_state=0).fit(table, y)
        seconds = CLOCK() - started
        parts = totals["learn"], totals["predict"], seconds - totals["learn"] - totals["predict"]
        rate = totals["operations"] / seconds / 1e9
        if number:
            shares = [f"{part / seconds:.0%}" for part in parts]
            size = f"{rows:,} x {table.width}"
            print_row(size, f"{seconds:.2f}", *shares, f"{rate:.0f}", f"{rate / blas:.0%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
