"""How well a model's scores foretold returns, whatever was traded on them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats
from plugfolio.data.market import Market
from plugfolio.data.packed import row_blocks
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.significance import Directions, diebold_mariano, pesaran_timmermann
from plugfolio.features.panel import Target
from plugfolio.walkforward.signals import Signals

_QUANTILES = range(1, 6)
# Two points always lie on a line.
_FEWEST_SYMBOLS = 3
# Above this share of the variance of their ranks, scores are mostly one ranking between fits.
_MOSTLY_FIXED = 0.7
# So many days of each fold are enough to tell, and fewer are too few.
_DAYS_SAMPLED = 20


def score_forecasts(market: Market, signals: Signals, start: int, fill: str = "open") -> Measures:
    """Judge the scores from row `start` on against the return that an order could earn."""
    daily = daily_scores(market, signals.scores, start, signals.horizon, fill)
    found = Measures({"coverage": daily["scored"].sum() / max(signals.eligible[start:].sum(), 1)})
    daily = daily[daily["known"] > 0]
    if daily.empty:
        return found | Measures(notes=["No forecast has a known outcome, so none is scored."])
    found |= _directions(daily, signals.horizon) | _orderings(daily)
    if signals.unit == "return":
        found |= _errors(daily, signals.horizon)
    return found


def daily_scores(
    market: Market, scores: Floats, start: int, horizon: int, fill: str = "open"
) -> pd.DataFrame:
    """For each date from row `start`: its counts, its sums of errors, and its correlations.

    A date's row is known `horizon + 1` bars later.
    """
    blocks = []
    for rows in _blocks(market, start):
        # On a whole market, most symbols have no score in any one stretch of dates.
        columns = np.flatnonzero(np.isfinite(scores[rows]).any(axis=0))
        window = market.window(rows.start, rows.stop + horizon + 1, columns)
        labels = Target.of(window, horizon, fill=fill).values[: rows.stop - rows.start]
        blocks.append(pd.DataFrame(_by_date(scores[rows][:, columns], labels)))
    return pd.concat(blocks).set_axis(market.dates[start:].rename("date"))


def by_horizon(
    market: Market, signals: Signals, start: int, horizons: Iterable[int], fill: str
) -> Measures:
    """The table "horizons": the scores' IC and rank IC over each of `horizons`."""
    means = {
        horizon: daily_scores(market, signals.scores, start, horizon, fill)[
            ["ic", "rank_ic"]
        ].mean()
        for horizon in horizons
    }
    return Measures(tables={"horizons": pd.DataFrame(means).T.reset_index(names="horizon")})


def fixed_ranking(signals: Signals, start: int, refit: int) -> Measures:
    """A note if the scores that tell symbols apart hardly move from one fit to the next."""
    fixed = whole = 0.0
    for first in range(start, len(signals.scores), refit):
        fold = signals.scores[first : first + refit]
        days = fold[:: max(len(fold) // _DAYS_SAMPLED, 1)]
        ranks = pd.DataFrame(_ranks(days[:, np.isfinite(days).sum(axis=0) >= _DAYS_SAMPLED]))
        spread = ranks.sub(ranks.mean(axis=1), axis=0)
        fixed += (spread.mean() ** 2 * spread.count()).sum()
        whole += (spread**2).sum().sum()
    if not fixed > _MOSTLY_FIXED * whole:
        return Measures()
    note = (
        f"Its scores hardly move within a fold: each symbol's average rank there explains "
        f"{fixed / whole:.0%} of the ranking. It may have learnt only each symbol's drift, so "
        'compare it with forecaster = "training-mean".'
    )
    return Measures(notes=[note])


def _blocks(market: Market, start: int) -> Iterator[slice]:
    for rows in row_blocks((len(market) - start, len(market.symbols))):
        yield slice(start + rows.start, start + rows.stop)


def _by_date(scores: Floats, labels: Floats) -> dict[str, Any]:
    scored = np.isfinite(scores)
    known = scored & np.isfinite(labels)
    scores, labels = (np.where(known, side, np.float64("nan")) for side in (scores, labels))
    sums = Directions.of(scores > 0, labels > 0, known)._asdict()
    for suffix, error in {"": labels - scores, "_no_change": labels}.items():
        sums[f"mse{suffix}"] = np.nansum(error**2, axis=1)
        # The error of the price that the forecast implies.
        sums[f"mape{suffix}"] = np.nansum(np.abs(error) / (1 + labels), axis=1)

    # Correlations and quantiles are left blank where the scores tell no symbols apart.
    counts = sums["known"]
    usable = (counts >= _FEWEST_SYMBOLS) & _varies(scores) & _varies(labels)
    scores[~usable] = labels[~usable] = np.nan
    ranks = _ranks(scores)
    with np.errstate(invalid="ignore"):
        sums["ic"] = _correlations(scores, labels)
        sums["rank_ic"] = _correlations(ranks, _ranks(labels))
        fifths = np.floor((ranks - 0.5) / counts[:, None] * len(_QUANTILES)) + 1
        for quantile in _QUANTILES:
            inside = fifths == quantile
            sums[f"q{quantile}"] = labels.sum(axis=1, where=inside) / inside.sum(axis=1)
    return {"scored": scored.sum(axis=1), **sums}


def _directions(daily: pd.DataFrame, horizon: int) -> Measures:
    by_date = Directions(*(daily[field].to_numpy() for field in Directions._fields))
    _, called, rose, both = (counts.sum() / by_date.known.sum() for counts in by_date)
    spread = math.sqrt(called * (1 - called) * rose * (1 - rose))
    return Measures(
        {
            "accuracy": 1 - called - rose + 2 * both,
            "base_rate": max(rose, 1 - rose),
            "recall": both / rose if rose else np.nan,
            "mcc": (both - called * rose) / spread if spread else 0.0,
            "pt_p": pesaran_timmermann(by_date, horizon).p_value,
        }
    )


def _errors(daily: pd.DataFrame, horizon: int) -> Measures:
    errors = daily[["mse", "mse_no_change", "mape", "mape_no_change"]].sum() / daily["known"].sum()
    saved_loss = ((daily["mse_no_change"] - daily["mse"]) / daily["known"]).to_numpy()
    return Measures({**errors.to_dict(), "dm_p": diebold_mariano(saved_loss, horizon).p_value})


def _orderings(daily: pd.DataFrame) -> Measures:
    """IC and rank IC, and the mean label in each fifth of the scores. Every date weighs alike."""
    daily = daily.dropna(subset="rank_ic")
    if daily.empty:
        return Measures()
    means = [(quantile, daily[f"q{quantile}"].mean()) for quantile in _QUANTILES]
    quantiles = pd.DataFrame(means, columns=["quantile", "mean_return"]).dropna(ignore_index=True)
    correlations = daily[["ic", "rank_ic"]]
    tables = {"ic": correlations.reset_index(), "quantiles": quantiles}
    return Measures(correlations.mean().to_dict(), tables)


def _varies(values: Floats) -> Bools:
    highest = np.fmax.reduce(values, axis=1, initial=-np.inf)
    return highest > np.fmin.reduce(values, axis=1, initial=np.inf)


def _ranks(values: Floats) -> Floats:
    return pd.DataFrame(values, copy=False).rank(axis=1).to_numpy(float)


def _correlations(left: Floats, right: Floats) -> Floats:
    """Pearson's, row by row, of two arrays with NaN in the same cells."""
    known = ~np.isnan(left)
    counts = known.sum(axis=1, keepdims=True)
    left, right = (
        np.where(known, side - np.nansum(side, axis=1, keepdims=True) / counts, 0)
        for side in (left, right)
    )
    return np.vecdot(left, right) / np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
