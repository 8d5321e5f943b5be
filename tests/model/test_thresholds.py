import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from densa.model.recipe import ThresholdGoal
from densa.model.thresholds import best_cut, count_alarms

validation_rows = st.lists(st.tuples(st.booleans(), st.integers(0, 10)), min_size=1).filter(
    lambda rows: any(positive for positive, _ in rows)
)


def arrays(rows):
    is_positive, tenths = map(np.array, zip(*rows, strict=True))
    return is_positive, tenths / 10


def every_rule(is_positive, probability):
    return [count_alarms(is_positive, probability >= cut) for cut in probability]


@given(validation_rows, st.floats(0.01, 1))
def test_the_recall_is_met_with_the_fewest_false_alarms(rows, recall):
    is_positive, probability = arrays(rows)
    cut = best_cut(is_positive, probability, ThresholdGoal(True, min_recall=recall))
    chosen = count_alarms(is_positive, probability >= cut)
    rules = every_rule(is_positive, probability)
    enough = [rule for rule in rules if rule.caught / is_positive.sum() >= recall]
    assert chosen in enough
    assert chosen.false_alarms == min(rule.false_alarms for rule in enough)


@given(validation_rows, st.integers(1, 50))
def test_no_other_cut_is_cheaper(rows, miss_cost):
    is_positive, probability = arrays(rows)

    def cost(rule):
        return miss_cost * rule.missed + rule.false_alarms

    cut = best_cut(is_positive, probability, ThresholdGoal(True, miss_cost=miss_cost))
    chosen = count_alarms(is_positive, probability >= cut)
    assert cost(chosen) == min(map(cost, every_rule(is_positive, probability)))
