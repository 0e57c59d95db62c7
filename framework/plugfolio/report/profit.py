"""The section on where the profit came from: sources, stocks, sectors, years and round trips."""

import pandas as pd

from plugfolio.evaluation.round_trips import trip_summary
from plugfolio.report import figures, tables
from plugfolio.report.blocks import Block, Chart, Table, Tabs
from plugfolio.report.price_chart import price_chart
from plugfolio.report.view import ResultView
from plugfolio.result.formats import counted, whole

# The best and the worst of this many stocks, or sectors, get a bar.
_EXTREMES = 8
# All the price charts of a page share this many bars.
_BARS = 9_000
_FEWEST_BARS, _MOST_BARS = 200, 2_500


def section(view: ResultView) -> list[Block]:
    charts = sum(len(view.symbols("prices", name)) for name in view.shown)
    most_bars = min(max(_BARS // max(charts, 1), _FEWEST_BARS), _MOST_BARS)
    panels = [(view.pens[name], _panel(view, name, most_bars)) for name in view.tabbed]
    return [_sources(view), _trips(view), Tabs("", panels)]


def prices(view: ResultView, name: str, symbol: str, most_bars: int = _MOST_BARS) -> Chart:
    bars, orders = view.table("prices", name), view.table("orders", name)
    bars = bars[bars["symbol"] == symbol].set_index("date").dropna(axis=1, how="all")
    # A line of closes takes a third of the room that candles do.
    most_bars *= 1 if "open" in bars else 3
    title = f"{view.called(symbol)}: its price, and the fills of {name}"
    return price_chart(title, bars, orders[orders["symbol"] == symbol], most_bars=most_bars)


def _sources(view: ResultView) -> Table:
    parts = {name: view.table("sources", name) for name in view.rows}
    rows = {name: _totals(years).sum(min_count=1) for name, years in parts.items() if len(years)}
    note = (
        "Market is what the money invested would have earned in all members, weighted by size "
        "where that is known. Size is the gain from holding smaller or larger companies than "
        "that. Selection is the rest, before costs. Together they are the change in equity."
    )
    table = tables.by_model(view, "Market, size and selection", note, rows)
    if rows and all(pd.isna(row["size"]) for row in rows.values()):
        table.footnotes = ["Size needs a market_cap or total_shares column in the prices."]
    return table


def _totals(years: pd.DataFrame) -> pd.DataFrame:
    """The sources by year, with their sum."""
    sources = years.set_index("year")
    sources["interest"] = sources.pop("cash").where(lambda cash: cash != 0)
    return sources.assign(profit=sources.sum(axis=1))


def _trips(view: ResultView) -> Table:
    parts = {name: view.table("trades", name) for name in view.models}
    rows = {name: trip_summary(trips) for name, trips in parts.items() if len(trips)}
    note = "Positions that were opened and closed, after costs."
    return tables.by_model(view, "Round trips", note, rows)


def _panel(view: ResultView, name: str, most_bars: int) -> list[Block]:
    blocks: list[Block] = []
    if len(years := view.table("sources", name)):
        by_year = _totals(years).dropna(axis=1, how="all").rename(str)
        blocks.append(tables.shaded("Profit by year", by_year, whole))
    if len(rows := view.table("attribution", name)):
        by_symbol, by_sector = (
            rows.groupby(by, observed=True)["profit"].sum().sort_values(ascending=False)
            for by in ("symbol", "sector")
        )
        if len(by_symbol) > 1:
            blocks.append(_extremes("stock", by_symbol.rename(view.called)))
        if len(by_sector) > 1 and view.sectors:
            blocks.append(_extremes("sector", by_sector))
    if len(trips := view.table("trades", name)):
        # The largest gains and losses are those that a reader will want to check.
        largest = trips.sort_values("profit", key=abs, ascending=False)
        note = "The largest gains and losses first. One that is still open has no closing date."
        most = view.rows_in_a_tab // 5
        blocks.append(tables.listing(view, "Round trips", largest, "trades", most, note=note))
    return blocks + [
        prices(view, name, symbol, most_bars) for symbol in view.symbols("prices", name)
    ]


def _extremes(noun: str, profit: pd.Series) -> Chart:
    note = f"After costs, {whole(profit.sum())} in all."
    if len(others := profit.iloc[_EXTREMES:-_EXTREMES]):
        note += (
            f" Between the best and the worst, {counted(len(others), f'more {noun}')} made "
            f"{whole(others.sum())}. table-attribution.csv has them all."
        )
        profit = pd.concat([profit.iloc[:_EXTREMES], profit.iloc[-_EXTREMES:]])
    return figures.bars(f"Profit by {noun}", note, profit, ",.0f")
