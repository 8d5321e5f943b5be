"""Forecast the last dates of sets of series, beside statsforecast's AutoETS and AutoTheta.

python benchmarks/forecast.py [FOLDER] [--sets NAME ...] [--series N] [--no-peers] [--large]

FOLDER has series.json, which gives each set's `name`, `file`, `time`, `series`, `target`, `known`
columns, `horizon` and `season`. Without it the sets are made up. MASE is each series' mean absolute
error over its past error of guessing one season back, averaged over the series.
"""

import argparse
import json
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import densa

Set = tuple[pd.DataFrame, dict[str, Any]]


def as_set(name: str, values: np.ndarray, frequency: str, horizon: int, season: int) -> Set:
    dates = pd.date_range("2010-01-01", periods=values.shape[1], freq=frequency)
    ids = np.arange(len(values)).repeat(len(dates)).astype(str)
    table = pd.DataFrame({"id": ids, "date": np.tile(dates, len(values)), "y": values.ravel()})
    names = {"name": name, "time": "date", "series": ["id"], "target": "y", "known": []}
    return table, names | {"horizon": horizon, "season": season}


def growing_seasons(random: np.random.Generator, count: int, length: int) -> np.ndarray:
    t = np.arange(length)
    level = random.lognormal(4, 1, (count, 1)) * np.exp(
        random.normal(random.uniform(0, 0.012, (count, 1)), 0.01, (count, length)).cumsum(axis=1)
    )
    wave = np.sin(2 * np.pi * t / 12 + random.uniform(0, 2 * np.pi, (count, 1)))
    season = (
        random.uniform(0.2, 0.6, (count, 1)) * wave + random.normal(0, 0.1, (count, 12))[:, t % 12]
    )
    return level * np.exp(season + random.normal(0, 0.04, (count, length)))


def made_up() -> Iterator[Set]:
    random = np.random.default_rng(0)
    yield as_set("growing_seasons", growing_seasons(random, 30, 120), "MS", 24, 12)
    t = np.arange(168 * 10)
    is_weekend = t // 24 % 7 > 4
    cycles = 25 * np.sin(2 * np.pi * t / 24) * (1 - is_weekend / 2) - 20 * is_weekend
    noise = np.convolve(random.normal(0, 1.5, len(t)), 0.9 ** np.arange(60))[: len(t)]
    yield as_set("one_hourly", random.normal(100 + cycles + noise, 2)[None], "h", 48, 168)
    rates = random.lognormal(-1, 1, (60, 1)) * np.exp(random.normal(0, 0.03, (60, 120)).cumsum(1))
    yield as_set("mostly_zeros", random.poisson(rates).astype(float), "D", 14, 1)
    yield as_set("random_walks", random.normal(0, 5, (60, 150)).cumsum(axis=1), "D", 14, 1)


def peers(past: pd.DataFrame, future: pd.DataFrame, about: dict[str, Any]) -> pd.DataFrame:
    """They need series with no gaps, so those are interpolated."""
    from statsforecast import StatsForecast
    from statsforecast.models import MSTL, AutoETS, AutoTheta, SeasonalNaive

    dates = np.unique(np.concatenate([past["ds"], future["ds"]]))
    wide = past.pivot(index="ds", columns="unique_id", values="y")
    wide = wide.set_axis(dates.searchsorted(wide.index)).interpolate().rename_axis("ds")
    models = [own(about["season"]) for own in (AutoETS, AutoTheta, SeasonalNaive)]
    if about["season"] == 168:  # Hours have two cycles, for which statsforecast advises MSTL.
        models[:2] = (
            MSTL([24, 168], own, alias=own.alias) for own in (AutoETS(1, "ZZN"), AutoTheta())
        )
    long = wide.stack().dropna().rename("y").reset_index()
    found = StatsForecast(models, freq=1).forecast(about["horizon"], long)
    return found.assign(ds=dates[found["ds"]])


def row(table: pd.DataFrame, about: dict[str, Any], sample: int | None, with_peers: bool) -> str:
    table = table.rename(columns={about["time"]: "ds", about["target"]: "y"})
    table["unique_id"] = table.groupby(about["series"]).ngroup()
    if sample:
        table = table[table["unique_id"] % -(-table["unique_id"].nunique() // sample) == 0]
    table = table[["unique_id", "ds", "y", *about["known"]]].sort_values(["unique_id", "ds"])
    is_future = table["ds"] >= np.unique(table["ds"])[-about["horizon"]]
    past, future = table[~is_future], table[is_future]
    began = time.process_time()
    given = table.assign(y=table["y"].mask(is_future))
    result = densa.forecast(
        given, "y", "ds", about["horizon"], "unique_id", loss="absolute", n_jobs=1
    )
    seconds = time.process_time() - began
    ours = result.predictions.to_pandas().astype({"ds": future["ds"].dtype})
    both, names = future.merge(ours), ["prediction"]
    if with_peers:
        both = both.merge(peers(past, future, about))
        names += ["AutoETS", "AutoTheta", "SeasonalNaive"]
    changes = past.groupby("unique_id")["y"].diff(about["season"]).abs()
    scales = changes.groupby(past["unique_id"]).mean().replace(0, np.nan)
    errors = both[names].sub(both["y"], axis=0).abs().groupby(both["unique_id"]).mean()
    mase = " | ".join(f"{own:.3f}" for own in errors.div(scales, axis=0).mean())
    held = both["y"].between(both["low"], both["high"]).mean()
    return f"| {about['name']} | {len(scales):,} | {held:.1%} | {seconds:.0f} | {mase} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--sets", nargs="+", help="Only these.")
    parser.add_argument("--series", type=int, help="Only about so many of each set.")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--large", action="store_true", help="10,000 series of 200 months.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sets: Any = made_up()
    if options.large:
        sets = [
            as_set("large", growing_seasons(np.random.default_rng(0), 10_000, 212), "MS", 12, 12)
        ]
    elif options.folder:
        listed = json.loads((options.folder / "series.json").read_text())
        sets = ((pd.read_parquet(options.folder / own["file"]), own) for own in listed)
    with_peers = not (options.no_peers or options.large)
    names = ["set", "series", "in range", "CPU s", "densa's MASE"]
    names += ["AutoETS", "AutoTheta", "seasonal naive"] * with_peers
    print("|", " | ".join(names), "|\n" + "|---" * len(names) + "|")
    for table, about in sets:
        if about["name"] in (options.sets or [about["name"]]):
            print(row(table, about, options.series, with_peers), flush=True)


if __name__ == "__main__":
    main()
