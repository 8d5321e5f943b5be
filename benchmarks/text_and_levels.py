"""Loss, fit time and file size on tables with text, and with columns of many levels.

    python benchmarks/text_and_levels.py DATA/text DATA/wide results.jsonl

The folders are as for accuracy.py, and `text` in a suite.json names a table's text columns. Of
the others, only amazon_employee is run. Three more tables are made here. A fit that is in the
results file is not run again.
"""

import argparse
import json
import tempfile
import warnings
from functools import partial
from pathlib import Path

import accuracy
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder


def levels_table(rows, columns, levels):
    """Each level has an effect of its own. Their sum has a deviation of 1, and the noise 0.5."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["price", "size"])
    table["y"] = table["price"] - table["size"] / 2 + random.normal(0, 0.5, rows)
    for column in range(columns):
        codes = random.integers(levels, size=rows)
        table[f"store_{column}"] = [f"S{code}" for code in codes]
        table["y"] += random.normal(0, columns**-0.5, levels)[codes]
    return table


def coded_table():
    """The stores are numbered, so nothing says that they are categories."""
    table = levels_table(30_000, 1, 5_000)
    return table.assign(store_0=table["store_0"].str[1:].astype(int))


MADE = {
    "5000_levels": partial(levels_table, 30_000, 1, 5_000),
    "5000_numbers": coded_table,
    "50_columns": partial(levels_table, 50_000, 50, 1_000),
}


def catboost(about, X, *task):
    """It refuses a text column with too few words, so one of few values stays a category."""
    text = [name for name in about.get("text", []) if X[name].nunique() > 100]
    booster = accuracy.catboost_alone(X.drop(columns=text), *task, text_features=text or None)
    return make_pipeline(FunctionTransformer(accuracy.name_missing_levels), booster)


def target_encoding(about, X, classify, seed, threads):
    coded = [name for name in X if name in accuracy.categories(X) or name.startswith("store")]
    encoder = TargetEncoder(target_type="binary" if classify else "continuous", random_state=seed)
    return make_pipeline(
        make_column_transformer((encoder, coded), remainder="passthrough"),
        StandardScaler(),
        LogisticRegression() if classify else Ridge(),
    )


def densa(about, *task):
    return accuracy.densa(*task)


MODELS = {"densa": densa, "catboost": catboost, "target": target_encoding}


def measure(about, name, seed):
    table = MADE[about["name"]]() if about["name"] in MADE else pd.read_parquet(about["file"])
    made = []

    def make(*task):
        made.append(MODELS[name](about, *task))
        return made[0]

    figures = accuracy.measure(table, about, make, seed, threads=1)
    if MODELS[name] is densa:
        from densa import save

        with tempfile.TemporaryDirectory() as folder:
            save(made[0], path := Path(folder, "model.densa"))
            figures["megabytes"] = path.stat().st_size / 1e6
    return figures


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("results", type=Path)
    parser.add_argument("--models", default="densa,catboost,target", help=", ".join(MODELS))
    parser.add_argument("--sets", help="names of tables; all by default")
    parser.add_argument("--splits", default="0", help="seeds of the 75/25 splits")
    args = parser.parse_args()

    sets = accuracy.read_sets(args.folders)
    sets = [about for about in sets if "text" in about or about["name"] == "amazon_employee"]
    sets += [{"name": name, "target": "y", "task": "regression"} for name in MADE]
    sets = [about for about in sets if not args.sets or about["name"] in args.sets.split(",")]
    splits = [int(seed) for seed in args.splits.split(",")]
    done = {(r["set"], r["model"], r["split"]) for r in accuracy.read_results(args.results)}
    warnings.simplefilter("ignore")  # levels that only a test row has
    for name in filter(None, args.models.split(",")):
        if MODELS[name] is densa:
            accuracy.compile_densa()
        for about, seed in ((about, seed) for about in sets for seed in splits):
            if (about["name"], name, seed) in done or (name == "target" and "text" in about):
                continue
            key = {"set": about["name"], "model": name, "split": seed}
            line = json.dumps(key | measure(about, name, seed))
            with args.results.open("a") as results:
                print(line, file=results)

    results = pd.DataFrame(accuracy.read_results(args.results))
    results = results[results["split"].isin(splits)]
    for figure in ("loss", "cpu_seconds", "megabytes"):
        if figure in results:
            table = results.pivot_table(figure, "set", "model")
            print(figure, table.to_string(float_format="{:.4g}".format), sep="\n")


if __name__ == "__main__":
    main()
