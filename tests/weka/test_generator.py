import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from densa.weka.generator import JavaRandom


def test_draws_are_those_that_java_prints():
    random = JavaRandom(42)
    bounds = [10, 16, 1, 1000] + [1_500_000_000] * 4  # So large, that some draws are thrown away.
    expected = [0, 0, 0, 884, 662969970, 595021505, 1429255519, 196118093]
    assert [random.below(bound) for bound in bounds] == expected
    assert random.fraction() == 0.9033722646721782
    assert JavaRandom(-7).fraction() == 0.2691218093260761


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 50))
def test_a_shuffle_keeps_every_row(seed, rows):
    assert sorted(JavaRandom(seed).shuffled(np.arange(rows))) == list(range(rows))
