"""The section on trading: what it cost, what the market refused, and how much it could take."""

import numpy as np
import pandas as pd

from plugfolio.report import charts, tables
from plugfolio.report.blocks import Block, Table
from plugfolio.report.view import ResultView

_STATUSES = ("filled", "cut", "refused")


def section(view: ResultView) -> list[Block]:
    settlements = view.result.tables.get("settlements", pd.DataFrame({"traded_again": []}))
    # A symbol that traded again was settled too soon, so those come first.
    settlements = settlements.sort_values("traded_again", ascending=False, kind="stable")
    return [
        charts.ladder(view),
        _costs(view),
        _orders(view),
        charts.capacity(view),
        tables.listing(
            view,
            "Holdings settled in cash, after a delisting or a long halt",
            settlements.rename(columns={"name": "model"}),
            "settlements",
        ),
    ]


def unfilled(orders: pd.DataFrame, dates: pd.DatetimeIndex) -> pd.DataFrame:
    """The orders that were cut or refused, the latest first.

    An order stands until it fills, so one that met the same obstacle on consecutive bars is one
    row. Its `size` is what it first asked for, where the result records that.
    """
    columns = ["date", "symbol", "shares", "wanted", "reason"]
    rows = orders[orders["status"] != "filled"].reindex(columns=columns)
    keys = [
        dates.get_indexer(rows["date"]),
        *(rows[k].factorize()[0] for k in ("reason", "symbol")),
    ]
    order = np.lexsort(keys)
    bars, reason, symbol = (key[order] for key in keys)
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(symbol) != 0) | (np.diff(reason) != 0) | (np.diff(bars) > 1)
    first, last = rows.iloc[order[starts]], bars[np.roll(starts, -1)]
    spells = pd.DataFrame(
        {
            "date": first["date"],
            "until": dates[last].where(last > bars[starts]),
            "bars": last - bars[starts] + 1,
            "symbol": first["symbol"],
            "side": np.sign(first["wanted"]).map({1: "buy", -1: "sell"}),
            "size": first["wanted"].abs(),
            "filled": abs(np.bincount(starts.cumsum() - 1, rows["shares"].to_numpy(float)[order])),
            "reason": first["reason"],
        }
    )
    return spells.sort_values("date", ascending=False, kind="stable").dropna(axis=1, how="all")


def by_reason(spells: pd.DataFrame) -> pd.DataFrame:
    """The rows of `unfilled`, counted by reason."""
    if spells.empty:
        return spells
    counts = spells.groupby("reason", observed=True).agg(
        orders=("bars", "size"), bars=("bars", "sum")
    )
    return counts.sort_values("orders", ascending=False).reset_index()


def _costs(view: ResultView) -> Table:
    rows = {}
    for name in view.traded:
        # A result in format 1 has no slippage, and its cell is then n/a.
        paid = view.table("orders", name).reindex(columns=["fee", "slippage"])
        paid = paid.sum(skipna=False)
        rows[name] = {
            "turnover": view.figure(name, "turnover"),
            "fees": paid["fee"],
            "slippage": paid["slippage"],
            **{metric: view.figure(name, metric) for metric in ("paid_bps", "break_even_bps")},
        }
    note = (
        "Turnover is how many times a year the portfolio is replaced. The cost paid is the two "
        "amounts in basis points of the value traded. At the break-even cost, the model would "
        f"only match {view.against}; 0 means that it trails even when trading is free."
    )
    return tables.by_model(view, "Costs paid, and the cost that it could bear", note, rows)


def _orders(view: ResultView) -> Table:
    rows = {}
    for name in view.traded:
        orders = view.table("orders", name)
        spells = unfilled(orders, view.growth(name).index)
        cut = int((spells["filled"] > 0).sum()) if len(spells) else 0
        counts = (orders["status"] == "filled").sum(), cut, len(spells) - cut
        rows[name] = dict(zip(_STATUSES, counts, strict=True))
        rows[name]["invested"] = view.figure(name, "invested")
    note = (
        "A cut order filled in part. One that met the same obstacle on one bar after another "
        "counts once. Each model's tab lists them. Invested is the mean share of equity held."
    )
    return tables.by_model(view, "Orders", note, rows)
