"""Each model on its own: what it is made of, what it held and traded, and its plugins' figures."""

from collections import Counter

import numpy as np
import pandas as pd

from plugfolio.errors import InputError
from plugfolio.evaluation.attribution import NO_SECTOR, mean_weights
from plugfolio.report import figures, tables, trading
from plugfolio.report.blocks import Block, Chart, Prose, Table, Tabs, from_exhibit
from plugfolio.report.view import ResultView
from plugfolio.result import strict_json
from plugfolio.result.formats import counted, moment, whole_percent
from plugfolio.result.roster import BUY_AND_HOLD, EQUAL_WEIGHT

_SECTORS = 12
_EXHIBIT_ROWS = 60
# For all exhibits together, so that the page stays small.
_EXHIBIT_BYTES = 2_000_000
_MARKUP_BYTES_A_CELL = 25
_BASELINES = {
    BUY_AND_HOLD: "Equal amounts of every member on the first day, never rebalanced.",
    EQUAL_WEIGHT: "Equal amounts of every member, rebalanced at intervals.",
}


def section(view: ResultView) -> list[Block]:
    exhibits = _exhibits(view)
    return [Tabs("", [(view.pens[n], [*_panel(view, n), *exhibits[n]]) for n in view.tabbed])]


def _panel(view: ResultView, name: str) -> list[Block]:
    holdings, orders = view.table("holdings", name), view.table("orders", name)
    equity = view.result.equity[name].dropna()
    latest = holdings[holdings["date"] == equity.index[-1]].drop(columns="date")
    latest = latest.assign(weight=latest["value"] / equity.iloc[-1])
    weights = mean_weights(holdings, equity)
    most_held = weights.drop(columns="size").set_axis(
        ["symbol", "mean_weight", "bars_held"], axis=1
    )
    fills = orders.loc[orders["shares"] != 0, ["date", "symbol", "shares", "price", "fee"]]
    upcoming = view.table("next_orders", name)
    if len(upcoming):
        upcoming = upcoming.sort_values("shares", key=lambda shares: shares == 0, kind="stable")
    unfilled = trading.unfilled(orders, equity.index)
    every = view.rows_in_a_tab
    return [
        _description(view, name),
        tables.monthly(equity),
        tables.listing(
            view,
            f"{counted(len(latest), 'holding')} on {moment(equity.index[-1])}",
            latest.sort_values("weight", key=abs, ascending=False),
            "holdings",
            every,
            half=True,
        ),
        tables.listing(
            view,
            "Targets and orders for the next bar",
            upcoming.rename(columns={"shares": "order"}),
            "next_orders",
            every,
            note="An order is in shares, and negative for a sale. Those that trade come first.",
            half=True,
        ),
        tables.listing(view, "Held most", most_held, "holdings", tables.FEW_ROWS, half=True),
        _sectors(view, name, weights),
        tables.listing(view, "Latest fills", fills[::-1], "orders", tables.FEW_ROWS, half=True),
        tables.listing(
            view,
            "Why orders were cut or refused",
            trading.by_reason(unfilled),
            "orders",
            note="An order that met the same obstacle on one bar after another counts once.",
            half=True,
        ),
        tables.listing(view, "Cut and refused orders, the latest first", unfilled, "orders", every),
    ]


def _description(view: ResultView, name: str) -> Prose:
    details = view.details(name)
    total = sum(map(abs, details.blend.values()))
    stages = {
        "Follows variants of": ", ".join(details.followed),
        "Universe": details.universe,
        "Reducers": ", then ".join(details.reducers),
        "Forecaster": details.forecaster,
        "Blend": ", ".join(f"{whole_percent(w / total)} {n}" for n, w in details.blend.items()),
        "Strategy": details.strategy,
        "Folds": details.folds and f"{details.folds:,}, with {details.cached_folds:,} reused",
    }
    lines = [
        " ".join(f"{stage}: {label}." for stage, label in stages.items() if label),
        details.audit and details.audit.text,
        *details.notes,
        _BASELINES.get(view.baselines.get(name, "")),
    ]
    return Prose("", [line for line in lines if line])


def _sectors(view: ResultView, name: str, weights: pd.DataFrame) -> Chart:
    totals: Counter[str] = Counter()
    if view.sectors:
        for symbol, weight in zip(weights["symbol"], weights["weight"], strict=True):
            sectors = view.sectors.get(symbol, NO_SECTOR).split(" | ")
            totals.update(dict.fromkeys(sectors, weight / len(sectors)))
    parts = pd.Series(totals, dtype=float).sort_values(key=np.abs, ascending=False)
    note = "Mean share of equity over every bar, by each stock's latest sector."
    if len(rest := parts.iloc[_SECTORS:]):
        note += f" Not drawn: {counted(len(rest), 'smaller sector')}, {whole_percent(rest.sum())}."
    return figures.bars("Sectors", note, parts.iloc[:_SECTORS], ".1%", view.pens[name].colour)


def _exhibits(view: ResultView) -> dict[str, list[Block]]:
    """What each model's plugins explained, for as long as there is room on the page."""
    blocks: dict[str, list[Block]] = {name: [] for name in view.tabbed}
    room = _EXHIBIT_BYTES
    for name in blocks:
        for title, exhibit in view.result.exhibits.get(name, {}).items():
            try:
                block = from_exhibit(str(title), exhibit, _EXHIBIT_ROWS)
            except InputError as error:
                # One plugin's odd exhibit must not cost the study its report.
                block = Prose(str(title), [str(error)])
            cells = sum(map(len, block.rows)) if isinstance(block, Table) else 0
            size = len(strict_json.dumps(vars(block))) + _MARKUP_BYTES_A_CELL * cells
            if size > room:
                block, size = Prose(str(title), ["Too large for this page. See exhibits.json."]), 0
            room -= size
            # A figure that asks for a height of its own wants the full width too.
            block.half |= isinstance(block, Prose) or (
                isinstance(block, Chart) and "height" not in block.figure["layout"]
            )
            blocks[name].append(block)
    return blocks
