"""Each model on its own: what it is made of, what it held and traded, and its plugins' figures."""

import numpy as np
import pandas as pd

from plugfolio.errors import InputError
from plugfolio.report import charts, tables
from plugfolio.report.blocks import (
    Block,
    Cell,
    Chart,
    Prose,
    Table,
    Tabs,
    from_exhibit,
    from_frame,
)
from plugfolio.report.labels import COLUMNS, labelled
from plugfolio.report.view import ResultView
from plugfolio.result import strict_json
from plugfolio.result.formats import moment, whole

_ROWS = 12
_EXHIBIT_ROWS = 60
# For all exhibits together: with plotly and our own charts, the page stays under 10 MB.
_EXHIBIT_BYTES = 2_000_000
_MARKUP_BYTES_A_CELL = 25
_SECTOR_DAYS = 50


class ModelPanels:
    """Builds the panels, going through the long tables of orders and holdings once."""

    def __init__(self, view: ResultView) -> None:
        result = view.result
        self._result, self._view = result, view
        self._all_orders = result.orders.reset_index(drop=True)
        self._order_rows = result.orders.groupby("name", observed=True).indices
        self._names = [name for name in view.drawn if name in view.traded]
        self._days = {name: self._sample_days(name) for name in self._names}
        wanted = np.concatenate([result.equity.index[:0], *self._days.values()])
        self._holdings = result.holdings[result.holdings["date"].isin(wanted)]
        symbols = result.tables.get("symbols", pd.DataFrame({"symbol": []}))
        symbols = symbols.set_index("symbol").reindex(columns=["name", "sector"])
        self._titles, self._sectors = (
            {symbol: label for symbol, label in symbols[column].dropna().items() if label}
            for column in ("name", "sector")
        )
        self._room = _EXHIBIT_BYTES

    def tabs(self) -> Tabs:
        return Tabs("", [(self._view.pens[name], self._panel(name)) for name in self._names])

    def activity(self) -> Table:
        """How much each row traded, and how often the market said no."""
        rows = []
        for name in self._view.rows:
            if name in self._view.traded:
                orders = self._orders(name, ["status", "fee"])
                counts = orders["status"].value_counts()
                totals = [counts.get(status, 0) for status in ("filled", "cut", "refused")]
                cells = [Cell(whole(total), "number") for total in (*totals, orders["fee"].sum())]
                rows.append([tables.name_cell(self._view, name), *cells])
        heading = [
            Cell(label, "number") for label in ("Filled", "Cut", "Refused", "Fees and taxes")
        ]
        note = "Orders by outcome. A cut order filled in part. orders.csv has every one."
        return Table(
            "Orders", [Cell("Model", "name"), *heading], rows, style="metrics", note=note, half=True
        )

    def _panel(self, name: str) -> list[Block]:
        orders = self._orders(name, ["shares", "status", "reason"])
        trades = self._all_orders.loc[orders.index[orders["shares"] != 0][::-1][:_ROWS]]
        unfilled = orders[orders["status"] != "filled"]
        reasons = unfilled.groupby(["status", "reason"], observed=True, dropna=False).size()
        reasons = reasons.sort_values(ascending=False).reset_index(name="orders")
        held = self._holdings[self._holdings["name"] == name]
        held = held[held["date"].isin(self._days[name])]
        held = held.assign(
            weight=held["value"] / self._result.equity[name][held["date"]].to_numpy()
        )
        last_day = self._days[name][-1]
        latest = held[held["date"] == last_day].sort_values("weight", key=abs, ascending=False)
        return [
            self._description(name),
            tables.monthly(self._result.equity[name]),
            self._table(
                f"Holdings on {moment(last_day)}", latest[["symbol", "shares", "value", "weight"]]
            ),
            self._exposure(name, held),
            self._table("Latest trades", trades[["date", "symbol", "shares", "price", "fee"]]),
            self._table("Targets and orders for the next open", self._next_orders(name)),
            self._table("Cut and refused orders", reasons),
            *self._exhibits(name),
        ]

    def _description(self, name: str) -> Prose:
        details = self._view.details(name)
        stages = {
            "Universe": details.universe,
            "Reducers": ", then ".join(details.reducers),
            "Forecaster": details.forecaster,
            "Strategy": details.strategy,
        }
        lines = [" ".join(f"{stage}: {label}." for stage, label in stages.items() if label)]
        lines += [details.audit.text if details.audit else "", *details.notes]
        if name in self._view.baselines:
            lines.append("Equal amounts of every member on the first day, never rebalanced.")
        return Prose("", [line for line in lines if line])

    def _exposure(self, name: str, held: pd.DataFrame) -> Chart:
        by_symbol = held.groupby("symbol", observed=True)["weight"].sum() / len(self._days[name])
        totals: dict[str, float] = {}
        for symbol, weight in by_symbol.items() if self._sectors else ():
            sectors = self._sectors.get(symbol, "Unknown").split(" | ")
            for sector in sectors:
                totals[sector] = totals.get(sector, 0) + weight / len(sectors)
        parts = pd.Series(totals, dtype=float).sort_values(key=abs, ascending=False)
        if len(parts) > _ROWS + 1:
            rest = {f"{len(parts) - _ROWS} others": parts.iloc[_ROWS:].sum()}
            parts = pd.concat([parts.iloc[:_ROWS], pd.Series(rest)])
        note = f"Mean share of equity, over {len(self._days[name])} evenly spaced days."
        return charts.shares("Sectors", note, parts, self._view.pens[name])

    def _exhibits(self, name: str) -> list[Block]:
        blocks = []
        for title, exhibit in self._result.exhibits.get(name, {}).items():
            try:
                block = from_exhibit(str(title), exhibit, _EXHIBIT_ROWS)
            except InputError as error:
                # One plugin's odd exhibit must not cost the study its report.
                block = Prose(str(title), [str(error)])
            cells = sum(map(len, block.rows)) if isinstance(block, Table) else 0
            size = len(strict_json.dumps(vars(block))) + _MARKUP_BYTES_A_CELL * cells
            if size > self._room:
                block, size = Prose(str(title), ["Too large for this page. See exhibits.json."]), 0
            self._room -= size
            # A figure that asks for a height of its own wants the full width too.
            block.half |= isinstance(block, Prose) or (
                isinstance(block, Chart) and "height" not in block.figure["layout"]
            )
            blocks.append(block)
        return blocks

    def _table(self, title: str, rows: pd.DataFrame) -> Table:
        rows = labelled(rows)
        if "Symbol" in rows:
            titles = [self._titles.get(symbol, "") for symbol in rows["Symbol"].iloc[:_ROWS]]
            if any(titles):
                rows.insert(rows.columns.get_loc("Symbol") + 1, "Name", pd.Series(titles))
        return from_frame(title, rows, COLUMNS, most_rows=_ROWS, half=True)

    def _orders(self, name: str, columns: list[str]) -> pd.DataFrame:
        return self._all_orders[columns].iloc[self._order_rows.get(name, [])]

    def _next_orders(self, name: str) -> pd.DataFrame:
        """Those that trade come first."""
        rows = self._result.tables.get("next_orders", pd.DataFrame({"name": [], "shares": []}))
        rows = rows[rows["name"] == name].drop(columns="name")
        return rows.sort_values("shares", key=lambda shares: shares == 0, kind="stable")

    def _sample_days(self, name: str) -> pd.DatetimeIndex:
        """Evenly spaced days that end on the last. Nothing is held yet on the first."""
        dates = self._result.equity[name].dropna().index
        rows = np.linspace(len(dates) - 1, min(1, len(dates) - 1), _SECTOR_DAYS).round()
        return dates[np.unique(rows).astype(int)]
