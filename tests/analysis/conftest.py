import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def shop():
    """Features, who leaves (by age and plan) and what they spend (by age alone)."""
    rng = np.random.default_rng(0)
    age, plan = rng.normal(45, 12, 400).round(1), rng.choice(["basic", "plus", "pro"], 400)
    logits = (age - 50) / 4 + 2 * (plan == "basic") - 1 + rng.logistic(size=400) / 2
    X = pl.DataFrame({"age": age, "plan": plan, "noise": rng.normal(size=400)})
    return X, np.where(logits > 0, "Yes", "No"), 20 * age + rng.normal(0, 10, 400)
