"""`evaluate(by=...)` with values that only Python can give."""

import numpy as np
import polars as pl

import densa


def test_durations_are_grouped_by_their_seconds():
    table = pl.DataFrame({"x": np.arange(60.0), "amount": np.arange(60.0) % 7})
    X, y = table.select("x"), table["amount"]
    model = densa.TabularRegressor(hidden=2, epochs=2, random_state=0).fit(X, y)
    found = densa.evaluate(model, X, y, by=(np.arange(60) % 2).astype("m8[m]").astype("m8[us]"))
    assert [(own.value, own.rows) for own in found.by] == [(0, 30), (60, 30)]
