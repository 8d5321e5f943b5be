"""Write model files of the current format, and what they answer, for the tests to hold on to.

Run it once for a release with a new format: python tests/model/saved/write.py
"""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import densa
from densa.cli.app import main
from densa.model.file import VERSION

FOLDER = Path(__file__).with_name(f"version-{VERSION}")
SMALL = "--recipe tuned --hidden 4 --members 2 --epochs 15 --jobs 1"
# Each model's columns, of which the last is its target, and its flags.
MODELS = {
    "text-and-levels": ("age plan email comment outcome", "--positive leaves --min-recall 0.9"),
    "constrained": ("age plan years outcome", "--increasing age"),
    "trend": ("day age plan spend", "--time day"),
    "count": ("age plan years claims", "--loss poisson --exposure years"),
    "entities": ("age email balance", ""),
}


def customers(count=900):
    random = np.random.default_rng(0)
    words = np.array(["box", "refund", "cheap", "quick", "blue", "late", "broken", "kind"])
    who, said = random.integers(220, size=count), random.integers(8, size=(count, 5))
    age, years = random.integers(20, 70, count), random.uniform(0.5, 3, count).round(1)
    own, noise = random.normal(size=220)[who], random.normal(size=count)
    risk = 2 * own + 1.5 * ((said == 1).sum(axis=1) - 0.6) + (age - 45) / 15 + noise / 2
    return pl.DataFrame(
        {
            "day": [date(2022, 1, 1) + timedelta(n) for n in range(count)],
            "age": age,
            "plan": random.choice(["basic", "plus", "pro"], count),
            "years": years,
            "email": [f"c{n}@example.org" for n in who],
            "comment": [" ".join(words[row]) for row in said],
            "outcome": np.where(risk > 0, "leaves", "stays"),
            "spend": (100 + np.arange(count) / 5 + age + 5 * noise).round(1),
            "claims": random.poisson(years * age / 30),
            "balance": (500 + 100 * own + age + 10 * noise).round(1),
        }
    )


def run(*words):
    try:
        main(list(map(str, words)))
    except SystemExit as stop:
        assert stop.code == 0


def answers(path, table):
    model = densa.load(path)
    X = densa.read_table(table, like=model)[:8]
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict_interval"
    found = {name: getattr(model, name)(X).tolist() for name in ("predict", method)}
    reasons = densa.reasons(model, X).to_dict()
    return found | {"reasons": {key: reasons[key] for key in ("columns", "base", "values")}}


def write():
    FOLDER.mkdir(exist_ok=True)
    table, new, training, lines = customers(), FOLDER / "customers.csv", FOLDER / "all.csv", []
    table.sample(40, seed=0).write_csv(new)
    for name, (columns, flags) in MODELS.items():
        path, names = FOLDER / f"{name}.densa", columns.split()
        table[names].write_csv(training)
        run("train", training, "--target", names[-1], *f"{SMALL} {flags}".split(), "--out", path)
        ranges = [] if names[-1] == "outcome" else ["--interval", 0.9]
        run("predict", path, new, *ranges, "--out", path.with_suffix(".csv"))
        lines.append(f'"{name}": {json.dumps(answers(path, new))}')
    training.unlink()
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write()
