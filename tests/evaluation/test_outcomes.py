import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.evaluation.outcomes import outcomes
from tests.evaluation.test_attribution import DATES, records


def table(fill, horizon=1, score=0.1):
    """A splits two for one on the fourth bar, and B has no scores."""
    opens = np.array([[10, 5], [12, 5], [14, 5], [8, 5], [9, 5]])
    factor = [[1, 1]] * 3 + [[2, 1]] * 2
    market = plugfolio.Market.from_arrays(
        DATES, ["A", "B"], open=opens, close=opens + 2, factor=factor
    )
    scores = np.column_stack([score * np.arange(1, 6), np.full(5, np.nan)])
    signals = plugfolio.Signals.of(market, scores, "return", horizon)
    return outcomes(market, signals, records(DATES, [1] * 5), fill)


@pytest.mark.parametrize(
    ("fill", "horizon", "expected"),
    [
        ("open", 1, [[6 * 1.1, 7, 6], [7 * 1.2, 8, 7], [8 * 1.3, 9, 8]]),
        ("open", 2, [[6 * 1.1, 8, 6], [7 * 1.2, 9, 7]]),
        ("close", 2, [[7 * 1.1, 10, 7], [8 * 1.2, 11, 8]]),
    ],
)
def test_forecasts_as_prices_on_paper(fill, horizon, expected):
    found = table(fill, horizon)
    np.testing.assert_allclose(found[["forecast", "outcome", "no_change"]], expected)
    assert pd.DatetimeIndex(found["date"]).equals(DATES[1 + horizon :])
    assert set(found["symbol"]) == {"A"}


def test_a_model_with_no_scores_has_no_outcomes():
    assert table("open", score=np.nan).empty
