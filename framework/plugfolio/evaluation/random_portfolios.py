"""A model's rank among portfolios that follow its strategy on random scores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.cache import Cache
from plugfolio.engine.replay import Replay
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import Rate, five_metrics, returns_of
from plugfolio.walkforward.signals import Signals
from plugfolio.walkforward.workers import side_by_side

# A model that scores less of its universe than this is compared with draws as silent as it is.
_FULL_COVERAGE = 0.9
_OFFSETS = 100_000

# Turns a draw's number into its scores.
_Dealer = Callable[[int], Floats]


@dataclass(frozen=True, eq=False)
class RandomPortfolios:
    """`free` trades from row `start` under the market's rules, at no cost."""

    free: Replay
    start: int
    draws: int
    seed: int
    cache: Cache

    def returns(
        self,
        strategy: Any,
        params: dict[str, Any],
        signals: Signals,
        threads: int,
        memo: Any = None,
    ) -> Floats:
        """Returns before costs, of shape (bars, draws).

        Models share them if they have one universe and one strategy, which only ranks the scores.
        Each draw starts from `memo`, what the allocator learned from the model's own scores.
        """

        def trade(scores: Floats) -> Floats:
            given = replace(signals, scores=scores)
            return returns_of(self.free.equity(strategy, params, given, dict(memo or {})))

        def trade_all(deal: _Dealer) -> Floats:
            def trade_one(draw: int) -> Floats:
                return trade(deal(draw)).astype("f4")

            if not Replay.by_table(strategy):
                # It decides in Python, which threads cannot share.
                works = [partial(trade_one, draw) for draw in range(self.draws)]
                return np.array(side_by_side(works, threads, "strategy")).T
            with ThreadPoolExecutor(threads) as pool:
                return np.array(list(pool.map(trade_one, range(self.draws)))).T

        uniform = self._uniform(signals.scores.shape)
        scored = signals.eligible & ~np.isnan(signals.scores)
        sparse = scored[self.start :].sum() < _FULL_COVERAGE * signals.eligible[self.start :].sum()

        def ranks(draw: int) -> Floats:
            return np.where(scored, uniform(draw), np.nan) if sparse else uniform(draw)

        first = trade(ranks(0))
        if not np.array_equal(first, trade(ranks(0) - 1)):
            return trade_all(self._like_past_scores(signals, uniform))
        if np.array_equal(first, trade(1 - ranks(0))):
            # It trades the reverse order alike too, so it heeds no score.
            return first[:, None]
        # The first draw's returns change with the account and with the strategy's code.
        inputs = first, signals.eligible, scored if sparse else None, params, self.draws
        return self.cache.recall(partial(trade_all, ranks), "random", *inputs)

    def _uniform(self, shape: tuple[int, ...]) -> _Dealer:
        """Windows on one long run of random numbers, which cost nothing to draw."""
        rng, size = np.random.default_rng(self.seed), np.prod(shape)
        noise = rng.random(size + _OFFSETS, np.float32)
        offsets = rng.choice(_OFFSETS, self.draws, replace=False)
        return lambda draw: noise[offsets[draw] :][:size].reshape(shape)

    def _like_past_scores(self, signals: Signals, uniform: _Dealer) -> _Dealer:
        """For a strategy that heeds the size or the sign of a score.

        Each day's scores are dealt from the model's own on a random day up to then. That keeps how
        often it is in the market, and how far its scores move together, without using its future.
        """
        own = np.where(signals.eligible[self.start :], signals.scores[self.start :], np.nan)
        rows, columns = np.nonzero(~np.isnan(own))
        cells = (rows + self.start) * own.shape[1] + columns
        values = own[rows, columns]
        _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)

        def deal(draw: int) -> Floats:
            days = np.random.default_rng([self.seed, draw]).integers(1 + np.arange(len(counts)))
            places = uniform(draw).ravel()[: len(cells)] * counts[days].repeat(counts)
            scores = np.full(signals.scores.size, np.nan, values.dtype)
            scores[cells] = values[firsts[days].repeat(counts) + places.astype(np.intp)]
            return scores.reshape(signals.scores.shape)

        return deal


def rank_among(
    drawn: Floats, gross: Floats, net: Floats, periods_per_year: float, risk_free: Rate
) -> Measures:
    """The share of `drawn` whose Sharpe ratio the model beats, a tie counting half.

    Random scores differ from a forecast in two ways that would flatter it. They change more often,
    so each draw pays the model's own costs, `gross` less `net` returns. And they never crowd into
    one sector, so each is made to stray from the average draw at least as widely as the model does.
    """
    if (drawn == drawn[:, :1]).all():
        return Measures(notes=["It has no rank among random portfolios: they all trade alike."])
    average = drawn.mean(axis=1, dtype=float)
    strays = drawn - average[:, None]
    boldness = max(1.0, (gross - average).std() / strays.std())
    charged = np.maximum((average - gross + net)[:, None] + boldness * strays, -1)
    theirs = pd.DataFrame(five_metrics(charged, periods_per_year, risk_free))[["arr", "sharpe"]]
    ours = five_metrics(net, periods_per_year, risk_free)["sharpe"]
    rank = (1 + np.sign(ours - theirs["sharpe"]).mean()) / 2
    return Measures({"random_rank": rank}, {"random": theirs.rename_axis("draw").reset_index()})
