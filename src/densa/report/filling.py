"""What `fill` did, and how far to trust it."""

from collections.abc import Iterator, Mapping
from typing import Any

from densa.analysis.filling import Filling
from densa.analysis.training import Training
from densa.model.intervals import USUAL_LEVEL
from densa.model.metrics import RegressionScores
from densa.report.conclusion import conclusion
from densa.report.forecasting import how_it_did, what_was_found
from densa.wording import amount, counted, listed, shown

_FEW_TEST_ROWS = 30


def filling_summary(filling: Filling) -> Iterator[str]:
    cells = filling.cells
    yield (
        f'Filled {counted(cells.height, "cell")} of "{shown(filling.target)}", by a model of the '
        f"{counted(filling.rows_learned, 'row')} that have one."
    )
    yield f"Added the columns {listed(cells.columns[2:], most=8)}."
    if filling.forecast:
        yield "Blanks after the last value of their series were forecast."
        yield from what_was_found(filling.forecast)
        yield from how_it_did(filling.forecast)
    if filling.forecast and filling.training:
        yield "The other blanks were filled by a model of single rows."
    if filling.training:
        yield from _trust(filling.training, filling.expected)


def _trust(training: Training, expected: Mapping[str, Any]) -> Iterator[str]:
    scores, intervals = training.evaluation.scores, training.model.intervals
    yield conclusion(training.evaluation, training.scored_on)
    if isinstance(scores, RegressionScores):
        yield f"Expect a filled value to be off by about {amount(expected['mae'])}, on average."
        if rows := intervals and intervals.rows:
            yield f"About {USUAL_LEVEL:.0%} of the true values should lie from low to high."
            if rows < _FEW_TEST_ROWS:
                yield f"The ranges rest on only {counted(rows, 'held-out row')}, so they are rough."
    else:
        yield f"Expect about {1 - expected['accuracy']:.0%} of the filled cells to be wrong."
    if scores.rows < _FEW_TEST_ROWS:
        yield f"With only {counted(scores.rows, 'row')} to test on, these figures are rough."
    yield "That holds only if the rows with blanks are like the others."
