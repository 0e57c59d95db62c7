"""How well a model's scores foretold returns, whatever was traded on them."""

import math

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats
from plugfolio.data.market import Market
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.significance import diebold_mariano, pesaran_timmermann
from plugfolio.features.panel import Target
from plugfolio.walkforward.signals import Signals

_QUANTILES = 5
# Two points always lie on a line.
_FEWEST_SYMBOLS = 3


def score_forecasts(market: Market, signals: Signals, start: int) -> Measures:
    """Judge the scores from row `start` on against the label that models are trained on."""
    scores = signals.scores[start:]
    labels = Target.of(market, signals.horizon, start).values[start:]
    scored = np.isfinite(scores)
    known = scored & np.isfinite(labels)
    found = Measures({"coverage": scored.sum() / max(signals.eligible[start:].sum(), 1)})
    if not known.any():
        return found | Measures(notes=["No forecast has a known outcome, so none is scored."])
    # Many symbols are never members in the period, and would only slow what follows.
    ever = known.any(axis=0)
    known = known.compress(ever, axis=1)
    scores, labels = (
        np.where(known, values.compress(ever, axis=1), np.float64("nan"))
        for values in (scores, labels)
    )
    found |= _directions(scores > 0, labels > 0, known, signals.horizon)
    found |= _orderings(scores, labels, known, market.dates[start:])
    if signals.unit == "return":
        found |= _errors(scores, labels, known, signals.horizon)
    return found


def _directions(called_up: Bools, went_up: Bools, known: Bools, horizon: int) -> Measures:
    calls, rises = called_up[known], went_up[known]
    called, rose, both = calls.mean(), rises.mean(), (calls & rises).mean()
    spread = math.sqrt(called * (1 - called) * rose * (1 - rose))
    return Measures(
        {
            "accuracy": (calls == rises).mean(),
            "base_rate": max(rose, 1 - rose),
            "recall": both / rose if rose else np.nan,
            "mcc": (both - called * rose) / spread if spread else 0.0,
            "pt_p": pesaran_timmermann(called_up, went_up, known, horizon).p_value,
        }
    )


def _errors(forecasts: Floats, labels: Floats, known: Bools, horizon: int) -> Measures:
    """Squared errors of the return, and percentage errors of the price that it implies."""
    dated = known.any(axis=1)
    saved_loss = np.nanmean((labels**2 - (labels - forecasts) ** 2)[dated], axis=1)
    actual = labels[known]
    figures = {"dm_p": diebold_mariano(saved_loss, horizon).p_value}
    for suffix, error in {"": actual - forecasts[known], "_no_change": actual}.items():
        figures[f"mse{suffix}"] = float(np.mean(error**2))
        figures[f"mape{suffix}"] = np.mean(np.abs(error) / (1 + actual))
    return Measures(figures)


def _orderings(scores: Floats, labels: Floats, known: Bools, dates: pd.DatetimeIndex) -> Measures:
    """IC, rank IC and returns by quantile, on the dates when the scores told symbols apart."""
    counts = known.sum(axis=1)
    usable = (counts >= _FEWEST_SYMBOLS) & _varies(scores) & _varies(labels)
    if not usable.any():
        reason = f"IC is undefined: no date has {_FEWEST_SYMBOLS} symbols with differing scores."
        return Measures(notes=[reason])
    scores, labels, counts = scores[usable], labels[usable], counts[usable]
    ranks = _ranks(scores)
    daily = pd.DataFrame(
        {
            "date": dates[usable],
            "ic": _correlations(scores, labels),
            "rank_ic": _correlations(ranks, _ranks(labels)),
        }
    )
    quantiles = _quantile_returns((ranks - 0.5) / counts[:, None], labels)
    figures = {"ic": daily["ic"].mean(), "rank_ic": daily["rank_ic"].mean()}
    return Measures(figures, {"ic": daily, "quantiles": quantiles})


def _quantile_returns(percentiles: Floats, labels: Floats) -> pd.DataFrame:
    """The mean label in each fifth of the scores, 1 the lowest, with every date weighing alike."""
    rows = []
    quantiles = np.floor(percentiles * _QUANTILES) + 1
    for quantile in range(1, _QUANTILES + 1):
        inside = quantiles == quantile
        counts = inside.sum(axis=1)
        if (filled := counts > 0).any():
            totals = np.where(inside, labels, 0).sum(axis=1)
            rows.append((quantile, np.mean(totals[filled] / counts[filled])))
    return pd.DataFrame(rows, columns=["quantile", "mean_return"])


def _varies(values: Floats) -> Bools:
    return np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)


def _ranks(values: Floats) -> Floats:
    return pd.DataFrame(values, copy=False).rank(axis=1).to_numpy()


def _correlations(left: Floats, right: Floats) -> Floats:
    """Pearson's, row by row, of two arrays with NaN in the same cells."""
    left, right = (
        np.where(np.isnan(side), 0, side - np.nanmean(side, axis=1, keepdims=True))
        for side in (left, right)
    )
    return np.vecdot(left, right) / np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
