import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import plugfolio
from plugfolio.evaluation.forecasts import fixed_ranking, score_forecasts

START = 20


def scored(market, scores, unit="return", horizon=1):
    return score_forecasts(market, plugfolio.Signals.of(market, scores, unit, horizon), START)


def test_scores_match_scipy_and_scikit_learn_with_gaps_and_ties():
    market = plugfolio.simulate(16, 120, trend=0.2, events=True)
    scores = market.array("returns").round(2)
    scores[::7, 3] = np.nan
    opens = market.frame("open")
    pairs = pd.DataFrame(
        {
            "score": pd.DataFrame(scores, opens.index, opens.columns)
            .where(market.eligible)
            .stack(),
            "label": (opens.shift(-3) / opens.shift(-1) - 1).stack(),
        }
    ).loc[market.dates[START] :]
    spoken = pairs["score"].count()
    pairs = pairs.dropna()
    score, label = pairs["score"], pairs["label"]
    days = [(day["score"], day["label"]) for _, day in pairs.groupby("date")]
    expected = {
        "ic": np.mean([stats.pearsonr(*day).statistic for day in days]),
        "rank_ic": np.mean([stats.spearmanr(*day).statistic for day in days]),
        "accuracy": metrics.accuracy_score(label > 0, score > 0),
        "base_rate": (label > 0).value_counts(normalize=True).max(),
        "recall": metrics.recall_score(label > 0, score > 0),
        "mcc": metrics.matthews_corrcoef(label > 0, score > 0),
        "mse": metrics.mean_squared_error(label, score),
        "mse_no_change": (label**2).mean(),
        "mape": metrics.mean_absolute_percentage_error(1 + label, 1 + score),
        "mape_no_change": metrics.mean_absolute_percentage_error(1 + label, np.ones(len(label))),
        "coverage": spoken / market.eligible[START:].sum(),
    }
    figures = scored(market, scores, horizon=2).figures
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_a_perfect_forecast_sorts_the_quantiles():
    market = plugfolio.simulate(10, 60)
    labels = plugfolio.Target.of(market).values
    found = scored(market, labels)
    fifths = np.sort(labels[START:-2]).reshape(-1, 5, 2).mean(axis=(0, 2))
    assert found.tables["quantiles"]["mean_return"].to_numpy() == pytest.approx(fifths)
    assert found.tables["ic"]["date"].tolist() == market.dates[START:-2].tolist()
    assert (found.figures["accuracy"], found.figures["mse"]) == (1, 0)


def test_a_planted_signal_is_significant():
    market = plugfolio.simulate(20, 400, trend=0.3, sectors=0, factors=0)
    figures = scored(market, 0.25 * market.array("returns")).figures
    assert figures["ic"] > 0.15
    assert max(figures["dm_p"], figures["pt_p"]) < 0.001


def test_echoing_a_random_walk_shows_no_skill_however_good_the_price_chart():
    market = plugfolio.simulate(1, 1000)
    close = market.array("close")[:, 0]
    echo = 0.2 * market.array("returns")
    assert np.corrcoef((close * (1 + echo[:, 0]))[1:-1], close[2:])[0, 1] > 0.98
    figures = scored(market, echo).figures
    assert figures["mse"] > figures["mse_no_change"]
    assert min(figures["dm_p"], figures["pt_p"]) > 0.05


def test_errors_are_given_only_for_returns():
    market = plugfolio.simulate(5, 60)
    assert "mse" not in scored(market, market.array("returns"), "score").figures


def test_no_change_equals_its_own_baseline_and_has_no_ic():
    market = plugfolio.simulate(5, 60)
    found = scored(market, np.zeros(market.shape))
    assert found.figures["mse"] == found.figures["mse_no_change"]
    assert found.figures["mcc"] == 0
    assert "ic" not in found.figures


def test_a_silent_model_has_no_coverage():
    market = plugfolio.simulate(5, 60)
    found = scored(market, np.full(market.shape, np.nan))
    assert found.figures == {"coverage": 0}
    assert found.notes


def test_scoring_a_few_dates_at_a_time_changes_nothing(monkeypatch):
    market = plugfolio.simulate(16, 120, trend=0.2, events=True)
    scores = market.array("returns").copy()
    scores[40:60] = np.nan
    whole = scored(market, scores, horizon=3)
    monkeypatch.setattr("plugfolio.data.packed._BLOCK_CELLS", 16 * 7)
    in_blocks = scored(market, scores, horizon=3)

    assert in_blocks.figures == pytest.approx(whole.figures)
    pd.testing.assert_frame_equal(in_blocks.tables["ic"], whole.tables["ic"])


def test_the_outcome_runs_from_the_price_at_which_orders_fill():
    market = plugfolio.simulate(10, 60)
    closes = market.frame("close")
    signals = plugfolio.Signals.of(market, (closes.shift(-2) / closes.shift(-1) - 1).to_numpy())

    assert score_forecasts(market, signals, START, "close").figures["ic"] == pytest.approx(1)
    assert score_forecasts(market, signals, START, "open").figures["ic"] < 0.9


@pytest.mark.parametrize(("wobble", "noted"), [(0.1, True), (2, False)])
def test_scores_that_hardly_move_within_a_fold_are_pointed_out(wobble, noted):
    rng, market = np.random.default_rng(0), plugfolio.simulate(20, 200)
    by_fold = rng.normal(size=(4, 20)).repeat(50, axis=0)
    # What all symbols share on a day tells none of them apart.
    scores = by_fold + wobble * rng.normal(size=market.shape) + 10 * rng.normal(size=(200, 1))

    assert bool(fixed_ranking(plugfolio.Signals.of(market, scores), 0, 50).notes) == noted
