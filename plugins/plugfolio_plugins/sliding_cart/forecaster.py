"""`SlidingCart`: follows a leading stock when a decision tree trusts the match."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

import plugfolio
from plugfolio_plugins.sliding_cart.descriptors import describe, predicted_returns, shape_agreement
from plugfolio_plugins.sliding_cart.drawing import draw_tree
from plugfolio_plugins.sliding_cart.search import Search
from plugfolio_plugins.timing import bars_to_fill

# The paper's PE, gross margin and float shares.
_PAPER_COLUMNS = ("pe_ttm", "pe", "gross_margin", "gpmargin", "float_shares")
_MOST_TRAINING_ROWS = 100_000
_LEAD_COLUMNS = ["row", "target", "leader", "lag", "similarity", "probability", "forecast"]


@plugfolio.checked
@dataclass(kw_only=True)
class SlidingCart(Search):
    """Forecasts that a stock repeats its leader's last returns (Liu and Yin, 2017).

    A match is right if the stock then rises, falls or stays within `flat` as its leader did, on
    the share `agreement` of the lag's days. An entropy tree of `depth` learns that from the matches
    of the last `cutoffs` training days whose outcome is known, using their descriptors and the
    market's `columns`. Of a stock's matches that it gives a chance of `accept` or more, the
    likeliest is followed. By default `accept` is the share of right training matches, at most 0.5.
    """

    flat: Annotated[float, Field(ge=0, le=1)] = 0.01
    agreement: Annotated[float, Field(gt=0, le=1)] = 1.0
    cutoffs: PositiveInt = 250
    depth: Annotated[int, Field(ge=1, le=20)] = 5
    min_leaf: PositiveInt = 20
    accept: Annotated[float, Field(ge=0, le=1)] | None = None
    columns: tuple[str, ...] | None = None
    seed: int | None = None

    unit: ClassVar[str] = "return"
    cross_sectional: ClassVar[bool] = True
    uses_features: ClassVar[bool] = False
    feature_lookback: ClassVar[int] = 0
    releases_gil: ClassVar[bool] = True

    def first_row(self, market: plugfolio.Market, row: int) -> int:
        # On a multiple of `refresh`, so that the refreshes fall on the same days in any fold.
        first = row - self.refresh - max(self.history, self.window) - self.max_lag - 1
        return max(0, first - first % self.refresh)

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> SlidingCart:
        from sklearn.tree import DecisionTreeClassifier

        market, wanted = panel.market, target.known
        days = np.flatnonzero(wanted.any(axis=1))
        wanted[days[: -self.cutoffs]] = False
        self.horizon_, self.delay_ = target.horizon, bars_to_fill(target)
        self.columns_ = self._columns(market, wanted)
        descriptors, right = self._training_rows(market, wanted)
        self.accept_ = min(0.5, right.mean()) - 1e-9 if self.accept is None else self.accept
        self.tree_ = DecisionTreeClassifier(
            criterion="entropy",
            max_depth=self.depth,
            min_samples_leaf=self.min_leaf,
            random_state=self.seed or 0,
        ).fit(descriptors, right)
        by_lag = pd.Series(right).groupby(descriptors["lag"].to_numpy()).agg(["size", "mean"])
        self.by_lag_ = by_lag.reset_index().set_axis(["lag", "matches", "share right"], axis=1)
        self.latest_ = pd.DataFrame()
        return self

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        """The leader's returns, compounded over the label's span as far as the lag reaches.

        NaN where no match is accepted; `abstentions_` counts those cells.
        """
        leads = self._leads(panel, start)
        scores = np.full(panel.eligible[start:].shape, np.nan)
        scores[leads["row"] - start, leads["target"]] = leads["forecast"]
        silent = int(panel.eligible[start:].sum()) - len(leads)
        self.abstentions_ = +Counter({"a symbol had no accepted leader on a day": silent})
        self.latest_ = _named(panel.market, leads.tail(20)[::-1])
        return scores

    def leads(self, panel: plugfolio.Panel, start: int) -> pd.DataFrame:
        """One row a forecast: date, symbol, leader, lag, similarity, probability, forecast."""
        return _named(panel.market, self._leads(panel, start))

    def judged(self, panel: plugfolio.Panel, start: int) -> Iterator[pd.DataFrame]:
        """Every match from row `start` on, a refresh at a time, accepted or not.

        The columns are those of `matches`, the descriptors, the tree's `probability` that the match
        is right, and its `forecast`.
        """
        market, wanted = panel.market, panel.eligible.copy()
        wanted[:start] = False
        for matches in self._tradable_matches(market, wanted):
            descriptors = self._descriptors(market, matches)
            ahead = predicted_returns(market.array("returns"), matches)[:, self.delay_ :]
            yield matches.assign(
                **descriptors,
                probability=self.tree_.predict_proba(descriptors) @ self.tree_.classes_,
                forecast=np.nanprod(1 + ahead[:, : self.horizon_], axis=1) - 1,
            )

    def explain(self) -> dict[str, Any]:
        return {
            "Latest leaders and lags": self.latest_,
            "The tree: upper branches are yes, green leaves are followed": draw_tree(
                self.tree_, self.accept_
            ),
            "Training matches by lag": self.by_lag_,
        }

    def _tradable_matches(
        self, market: plugfolio.Market, wanted: plugfolio.Bools
    ) -> Iterator[pd.DataFrame]:
        """Those whose predicted returns are all known, and not over before an order can fill."""
        returns, min_lag = market.array("returns"), 1 + self.delay_
        if self.max_lag < min_lag:
            raise plugfolio.InputError(
                "Orders fill at the next close, so `max_lag` must be 2 or more."
            )
        for matches in self.matches(returns, wanted, min_lag):
            whole = np.isfinite(predicted_returns(returns, matches)).sum(axis=1) == matches["lag"]
            if whole.any():
                yield matches[whole]

    def _training_rows(
        self, market: plugfolio.Market, wanted: plugfolio.Bools
    ) -> tuple[pd.DataFrame, plugfolio.Bools]:
        most = max(_MOST_TRAINING_ROWS * self.refresh // max(self.cutoffs, self.refresh), 1)
        tables, outcomes = [], []
        for found in self._tradable_matches(market, wanted):
            matches = found.sample(most, random_state=0) if len(found) > most else found
            shares = shape_agreement(market.array("returns"), matches, self.flat)
            if (ended := np.isfinite(shares)).any():
                tables.append(self._descriptors(market, matches[ended]))
                outcomes.append(shares[ended] >= self.agreement)
        if not tables:
            raise plugfolio.Abstain("no symbol had a leader in the training window")
        right = np.concatenate(outcomes)
        if not right.any():
            raise plugfolio.Abstain("no leader was ever right in the training window")
        return pd.concat(tables), right

    def _columns(
        self, market: plugfolio.Market, wanted: plugfolio.Bools
    ) -> list[tuple[str, str | None]]:
        """Each numeric column with None, and each text column with each label in training."""
        names = [name for name in market.columns if name.casefold() in _PAPER_COLUMNS]
        columns: list[tuple[str, str | None]] = []
        for name in sorted(names) if self.columns is None else self.columns:
            values = market.array(name)[wanted]
            if name in market.labels:
                labels = [market.labels[name][code] for code in np.unique(values[values >= 0])]
                columns += [(name, label) for label in sorted(labels)]
            elif np.isfinite(values).any():
                columns.append((name, None))
        return columns

    def _descriptors(self, market: plugfolio.Market, matches: pd.DataFrame) -> pd.DataFrame:
        cells = matches["row"].to_numpy(), matches["target"].to_numpy()
        extra = {}
        for name, label in self.columns_:
            values = market.array(name)[cells]
            if label is None:
                extra[name] = np.where(abs(values) < np.finfo(np.float32).max, values, np.nan)
            else:
                extra[f"{name} is {label}"] = values == market.labels[name].index(label)
        table = describe(market, matches, self, self.flat)
        return pd.concat([table, pd.DataFrame(extra, table.index)], axis=1)

    def _leads(self, panel: plugfolio.Panel, start: int) -> pd.DataFrame:
        chosen = [
            matches.loc[matches["probability"] >= self.accept_, _LEAD_COLUMNS]
            .sort_values(["row", "target", "probability", "similarity"])
            .drop_duplicates(["row", "target"], keep="last")
            for matches in self.judged(panel, start)
        ]
        return pd.concat(chosen) if chosen else pd.DataFrame(columns=_LEAD_COLUMNS, dtype=int)


def _named(market: plugfolio.Market, leads: pd.DataFrame) -> pd.DataFrame:
    symbols = pd.Index(market.symbols)
    named = leads.assign(
        row=market.dates[leads["row"]],
        target=symbols[leads["target"]],
        leader=symbols[leads["leader"]],
    )
    return named.rename(columns={"row": "date", "target": "symbol"}).reset_index(drop=True)
