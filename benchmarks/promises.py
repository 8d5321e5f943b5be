"""Set the error and the ranges that densa promises beside what hidden rows then show.

python benchmarks/promises.py [--data FOLDER] [--seeds 3] [--only WORD] [--split auto] [--noise 100]

Each situation hides some rows and runs `densa fill`, or `densa train` and `densa predict`, with no
flag but the target. The error is the RMSE, or for classes the share that is wrong. The promise is
the test's error, or that in `new_rows` if the hidden rows are of a kind that it names. FOLDER holds
the real tables, in suite/, series/ and wild/.
"""

import argparse
import io
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import densa
from densa.cli.app import main as densa_main

Random = np.random.Generator
# A table whose target is "y", and which of its rows to hide.
Hidden = tuple[pl.DataFrame, np.ndarray]
BAND, LEAST_HELD = (0.6, 1.3), 0.85


class Situation(NamedTuple):
    name: str
    command: str
    kind: str  # of the hidden rows: "random", "later" or "unseen"
    make: Callable[[Random], Hidden]


def days(numbers: np.ndarray) -> np.ndarray:
    return np.datetime64("2022-01-03") + numbers.astype("m8[D]")


def independent(random: Random, known: int = 600) -> Hidden:
    x = random.normal(size=(known + 200, 3))
    y = 2 * x[:, 0] + np.sin(2 * x[:, 1]) + random.normal(size=len(x))
    table = pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": y})
    return table, random.permutation(len(x)) >= known


def idle_date_and_id(random: Random) -> Hidden:
    table, _ = independent(random)
    day, customer = random.integers(700, size=(2, table.height))
    table = table.with_columns(
        date=days(day), customer=pl.Series([f"C{n % 150}" for n in customer])
    )
    return table, day >= 525


def doubling(random: Random) -> Hidden:
    day, promotion = np.arange(730), random.random(730) < 0.2
    mean = 100 * 2 ** (day / 300) * (1 + 0.2 * (day % 7 > 4) + 0.15 * promotion)
    y = mean * (1 + random.normal(0, 0.05, 730))
    return pl.DataFrame({"date": days(day), "promotion": promotion, "y": y}), day >= 702


def wandering_shops(random: Random) -> Hidden:
    day, shop = np.divmod(np.arange(200 * 12), 12)
    levels = random.uniform(80, 200, 12) + random.normal(0, 2, (200, 12)).cumsum(axis=0)
    y = levels.ravel() + 15 * (day % 7 > 4) + random.normal(0, 6, len(day))
    return pl.DataFrame({"date": days(day), "shop": [f"S{n}" for n in shop], "y": y}), day >= 172


def gaps_in_shops(random: Random) -> Hidden:
    table, _ = wandering_shops(random)
    return table[:1500], random.random(1500) < 0.15


def creeping_prices(random: Random, rows: int = 1200) -> Hidden:
    day, area = np.sort(random.integers(1500, size=rows)), random.uniform(40, 160, rows)
    zone = random.integers(4, size=rows)
    y = (2 * area + 20 * zone) * np.exp(day / 3000) + random.normal(0, 15, rows)
    table = pl.DataFrame(
        {"sold": days(day), "area": area, "zone": np.array([*"ABCD"])[zone], "y": y}
    )
    return table, np.arange(rows) >= 0.88 * rows


def turning_effect(random: Random, rows: int = 1200) -> Hidden:
    day, x = np.sort(random.integers(900, size=rows)), random.normal(size=(rows, 2))
    y = x[:, 0] * (3 - day / 180) + x[:, 1] + random.normal(0, 0.7, rows)
    return pl.DataFrame({"date": days(day), "a": x[:, 0], "b": x[:, 1], "y": y}), day >= 790


def visits(random: Random, known: int = 200, each: int = 6, with_id: bool = True) -> Hidden:
    people = known + 100
    who, age = np.repeat(np.arange(people), each), random.integers(20, 70, people)
    height, x = random.normal(170, 10, people).round(1), random.normal(size=len(who))
    y = (random.normal(0, 2, people) + age / 15)[who] + x + random.normal(0, 0.6, len(who))
    table = pl.DataFrame({"age": age[who], "height": height[who], "load": x, "y": y})
    if with_id:
        table = table.with_columns(member=pl.Series([f"M{number:04}" for number in who]))
    return table, who >= known


def returning_members(random: Random) -> Hidden:
    table, _ = visits(random, known=100)
    return table, random.random(table.height) < 0.2


def some_new_members(random: Random) -> Hidden:
    table, is_new = visits(random)
    return table[:1440], (is_new | (random.random(table.height) < 0.2))[:1440]


def repeated_flats(random: Random) -> Hidden:
    area, floor = random.integers(30, 150, 400), random.integers(12, size=400)
    zone = random.integers(5, size=400)
    price = 3 * area + 4 * floor + 25 * zone + random.normal(0, 40, 400)
    flat = np.r_[np.repeat(np.arange(200), 3), 200:400]
    table = pl.DataFrame({"area": area, "floor": floor, "zone": np.array([*"ABCDE"])[zone]})[flat]
    return table.with_columns(y=price[flat] + random.normal(0, 4, len(flat))), flat >= 200


def coarse_customers(random: Random) -> Hidden:
    """No id, and attributes that many customers share."""
    who, x = np.repeat(np.arange(300), 5), random.normal(size=1500)
    age, region, plan = (random.integers(count, size=300) for count in (50, 8, 3))
    y = (random.normal(0, 2, 300) + age / 15 + plan)[who] + x + random.normal(0, 0.6, 1500)
    fixed = {"age": 20 + age, "region": np.array([*"ABCDEFGH"])[region], "plan": plan}
    return pl.DataFrame(fixed)[who].with_columns(basket=x, y=y), who >= 200


def as_classes(make: Callable[[Random], Hidden], random: Random) -> Hidden:
    table, is_hidden = make(random)
    y = table["y"].to_numpy()
    return table.with_columns(y=np.where(y > np.median(y), "high", "low")), is_hidden


def real(path: Path, target: str, most: int = 1500) -> pl.DataFrame:
    table = densa.read_table(path).rename({target: "y"})
    return table.sample(min(most, table.height), seed=0)


def at_random(path: Path, target: str, random: Random) -> Hidden:
    table = real(path, target)
    return table, random.random(table.height) < 0.3


def latest(path: Path, target: str, time: str, steps: int, most: int, random: Random) -> Hidden:
    """The table ends at one of its last dates, and keeps about `most` rows."""
    table = densa.read_table(path).rename({target: "y"}).drop("casual", "registered", strict=False)
    dates = table[time].unique().sort()
    end = len(dates) - random.integers(len(dates) // 5)
    first = max(0, end - most * len(dates) // table.height)
    table = table.filter(pl.col(time).is_between(dates[int(first)], dates[int(end) - 1]))
    return table, (table[time] >= dates[int(end) - steps]).to_numpy()


def unseen(path: Path, target: str, names: list[str], random: Random) -> Hidden:
    table = real(path, target, 3000)
    entity = table.select(pl.struct(names).rank("dense")).to_series().to_numpy()
    return table, (random.random(entity.max() + 1) < 0.25)[entity]


def situations(data: Path | None) -> Iterator[Situation]:
    both, fill, train = ("fill", "train"), ("fill",), ("train",)
    table: list[tuple[str, tuple[str, ...], str, Callable[[Random], Hidden]]] = [
        ("rows at random", fill, "random", independent),
        ("200 more, from 30 known", fill, "random", partial(independent, known=30)),
        ("a date and an id that do not matter", train, "later", idle_date_and_id),
        ("next 28 days of sales that double", both, "later", doubling),
        ("next 28 days of 12 wandering shops", both, "later", wandering_shops),
        ("gaps in those shops' past", fill, "random", gaps_in_shops),
        ("latest sales, as prices creep up", both, "later", creeping_prices),
        ("latest rows, as an effect turns", train, "later", turning_effect),
        ("new members, with an id", both, "unseen", visits),
        ("members who return", train, "random", returning_members),
        ("half new members, half known", fill, "random", some_new_members),
        ("new members, with no id", train, "unseen", partial(visits, with_id=False)),
        ("new flats, where known ones stand thrice", fill, "unseen", repeated_flats),
        ("new customers, with coarse attributes", train, "unseen", coarse_customers),
        ("classes: new members", train, "unseen", partial(as_classes, visits)),
        ("classes: new flats", fill, "unseen", partial(as_classes, repeated_flats)),
        ("classes: as an effect turns", train, "later", partial(as_classes, turning_effect)),
    ]
    if data:
        suite, series = data / "suite", data / "series"
        mix = ["cement", "blast_furnace_slag", "fly_ash", "water", "superplasticizer"]
        churn = partial(at_random, suite / "telco_churn.parquet", "Churn")
        mixes = partial(unseen, suite / "concrete.parquet", "compressive_strength", mix)
        bikes = partial(latest, data / "wild" / "day.csv", "cnt", "dteday", 28, 730)
        homes = partial(latest, series / "texas_homes.parquet", "sales", "date", 4, 3000)
        juice = partial(latest, series / "orange_juice.parquet", "units", "date", 4, 3000)
        table += [
            ("classes: telco_churn at random", train, "random", churn),
            ("concrete: new mixes", train, "unseen", mixes),
            ("bike rentals: next 28 days", train, "later", bikes),
            ("texas_homes: next 4 months", train, "later", homes),
            ("orange_juice: next 4 weeks", train, "later", juice),
        ]
    for name, commands, kind, make in table:
        yield from (Situation(name, command, kind, make) for command in commands)


def run(*words: object) -> str:
    """What a command prints to stdout."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            densa_main(list(map(str, words)))
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(err.getvalue()) from None
    return out.getvalue()


def outcome(situation: Situation, seed: int, split: str, folder: Path) -> tuple[float, float]:
    """The real error over the promised one, and the share of the truths within the 90% ranges."""
    table, is_hidden = situation.make(np.random.default_rng(seed))
    given, out, model = (folder / name for name in ("given.parquet", "out.parquet", "m.densa"))
    flags = [given, "--target", "y", "--json", "--jobs", 1, "--split", split, "--out"]
    if situation.command == "fill":
        table.with_columns(y=pl.when(pl.Series(~is_hidden)).then("y")).write_parquet(given)
        test = json.loads(run("fill", *flags, out))["test"]
        names = {"y": "prediction", "y_low": "low", "y_high": "high"}
        answers = pl.read_parquet(out).filter(is_hidden).rename(names, strict=False)
    else:
        table.filter(~is_hidden).write_parquet(given)
        test = json.loads(run("train", *flags, model))["test"]
        test = next((own for own in test["new_rows"] if own["kind"] == situation.kind), test)
        table.filter(is_hidden).drop("y").write_parquet(given)
        run("predict", model, given, "--out", out, *["--interval", 0.9] * ("rmse" in test))
        answers = pl.read_parquet(out)
    truth = table["y"].filter(is_hidden)
    if "accuracy" in test:
        wrong = np.mean(answers["prediction"].cast(str).to_numpy() != truth.cast(str).to_numpy())
        return wrong / max(1 - test["accuracy"], 1e-3), np.nan
    low, predicted, high = answers["low", "prediction", "high"].to_numpy().T
    y = truth.to_numpy()
    return np.sqrt(np.mean((predicted - y) ** 2)) / test["rmse"], np.mean((low <= y) & (y <= high))


def claims_on_noise(seed: int, folder: Path) -> bool:
    """Whether densa says that it beats the guess, of a target that nothing tells."""
    random = np.random.default_rng(seed)
    who, kind = np.repeat(np.arange(40), 6), seed % 4
    columns: dict[str, Any] = {name: random.normal(size=240) for name in "abc"}
    y = random.normal(size=240)
    if kind == 2:  # A coin flip for each patient, whose rows are alike.
        columns = {name: own[who] + random.normal(0, 0.05, 240) for name, own in columns.items()}
        columns["patient"], y = [f"P{number:02}" for number in who], y[who]
    if kind == 3:  # A random walk.
        columns["date"], y = days(np.arange(240)), y.cumsum()
    target = np.where(y > 0, "yes", "no") if kind in (1, 2) else y
    pl.DataFrame(columns | {"y": target}).write_parquet(given := folder / "noise.parquet")
    test = json.loads(run("train", given, "--target", "y", "--json", "--jobs", 1))["test"]
    return bool([test, *test["new_rows"]][-1]["headline"]["beats_guess"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="situations with this in their name")
    parser.add_argument("--split", nargs="+", default=["auto", "random"])
    parser.add_argument("--noise", type=int, default=100, help="tables of noise")
    options = parser.parse_args()
    chosen = [own for own in situations(options.data) if options.only in own.name]
    kept = dict.fromkeys(options.split, 0)
    with tempfile.TemporaryDirectory() as name:
        print("| hidden rows | command |", *(f"{own}: times, held |" for own in kept))
        for situation in chosen:
            cells = []
            for split in kept:
                runs = [outcome(situation, n, split, Path(name)) for n in range(options.seeds)]
                times, held = np.mean(runs, axis=0)
                kept[split] += (is_kept := BAND[0] <= times <= BAND[1] and not held < LEAST_HELD)
                cell = f"{times:.2f}" + ("" if np.isnan(held) else f", {held:.0%}")
                cells.append(f"{cell} |" if is_kept else f"**{cell}** |")
            print(f"| {situation.name} | `{situation.command}` |", *cells, flush=True)
        print(*(f"{split}: {count} of {len(chosen)} in band." for split, count in kept.items()))
        claims = [claims_on_noise(seed, Path(name)) for seed in range(options.noise)]
        print(f"On noise, it claims to beat the guess in {sum(claims)} of {len(claims)} tables.")


if __name__ == "__main__":
    main()
