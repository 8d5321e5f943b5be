"""Forecast made-up daily sales: the default model beside a straight line and the recent past.

python benchmarks/trends.py

Each series has 1,095 days, of which the last fifth is the test. Run with another version of densa
on the path to compare the two.
"""

import argparse
import warnings
from collections.abc import Callable
from datetime import date

import numpy as np
import polars as pl

from densa import DensaWarning, TabularRegressor

DAYS, TRAINED, NOISE = 1_095, 876, 10
DAY = np.arange(DAYS)
SEASON = 30 * np.sin(2 * np.pi * DAY / 365.25)
# What each series adds to 100 + 20 weekend + 15 promotion + noise.
SERIES: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "a rise of 0.3 a day": lambda _: 0.3 * DAY,
    "a rise of 0.02 a day": lambda _: 0.02 * DAY,
    "a fall, and seasons": lambda _: 100 - 0.1 * DAY + SEASON,
    "growth of 60% a year": lambda _: 100 * 1.6 ** (DAY / 365),
    "a rise that ended": lambda _: 0.3 * np.minimum(DAY, 550),
    "no trend": lambda _: 0 * DAY,
    "seasons": lambda _: SEASON,
    "one step": lambda _: 40 * (DAY > 500),
    "a random walk": lambda random: random.normal(0, 2, DAYS).cumsum(),
}


def errors(series: str, seed: int) -> list[float]:
    """The RMSE of densa, of least squares on the true terms and a line, and of the recent mean."""
    random = np.random.default_rng(seed)
    dates = pl.date_range(date(2021, 1, 1), date(2023, 12, 31), eager=True)
    weekend, promotion = dates.dt.weekday().to_numpy() > 5, random.random(DAYS) < 0.2
    y = 100 + 20 * weekend + 15 * promotion + random.normal(0, NOISE, DAYS) + SERIES[series](random)
    table = pl.DataFrame({"date": dates, "promotion": promotion.astype(int)})
    model = TabularRegressor(random_state=seed, n_jobs=1)
    model.fit(table[:TRAINED], y[:TRAINED], time="date")
    terms = np.column_stack([np.ones(DAYS), DAY, weekend, promotion, SEASON])
    line = terms[TRAINED:] @ np.linalg.lstsq(terms[:TRAINED], y[:TRAINED])[0]
    forecasts = model.predict(table[TRAINED:]), line, y[TRAINED * 9 // 10 : TRAINED].mean()
    return [float(np.sqrt(np.mean((own - y[TRAINED:]) ** 2))) for own in forecasts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", DensaWarning)
    print("| series | densa | a straight line | the recent mean |\n|---|---|---|---|")
    for series in SERIES:
        means = np.mean([errors(series, seed) for seed in seeds], axis=0)
        print(f"| {series} |", " | ".join(f"{mean:.1f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
