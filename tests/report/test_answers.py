"""The questions that a reader asks next, and the page's answers."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.report import forecasts, model_panels, settings, sweeps, trading
from plugfolio.report.sections import render_report
from plugfolio.report.view import ResultView
from plugfolio.result.record import ModelRecord, SweepRecord
from tests.report.made_up import made_up


def titled(blocks, start):
    return next(block for block in blocks if block and block.title.startswith(start))


def cells(table):
    return [[cell.text for cell in row] for row in [table.heading, *table.rows]]


def first_tab(result):
    return model_panels.section(ResultView(result))[0].panels[0][1]


def test_a_halt_counts_once_and_keeps_its_side_and_size():
    result = made_up(["m"], bars=12)
    days = result.equity.index
    orders = [
        *((day, "A", 0, -300, "refused", "halted") for day in (1, 2, 3)),
        (2, "B", 0, 50, "refused", "halted"),
        (4, "A", 0, -300, "refused", "limit down"),
        (5, "A", -200, -300, "cut", "volume cap"),
        (6, "A", -60, -100, "cut", "volume cap"),
        (7, "A", -40, -40, "filled", ""),
        (9, "A", 0, 100, "refused", "halted"),
    ]
    columns = ["date", "symbol", "shares", "wanted", "status", "reason"]
    rows = pd.DataFrame(orders, columns=columns).sort_values("date")
    result.orders = rows.assign(name="m", date=days[rows["date"]], price=10.0, fee=1, slippage=2)
    result.tables.pop("symbols")
    assert cells(titled(first_tab(result), "Cut and refused")) == [
        ["Date", "Until", "Bars", "Symbol", "Side", "Size", "Filled", "Reason"],
        ["2015-01-16", "", "1", "A", "buy", "100", "0", "halted"],
        ["2015-01-12", "2015-01-13", "2", "A", "sell", "300", "260", "volume cap"],
        ["2015-01-09", "", "1", "A", "sell", "300", "0", "limit down"],
        ["2015-01-07", "", "1", "B", "buy", "50", "0", "halted"],
        ["2015-01-06", "2015-01-08", "3", "A", "sell", "300", "0", "halted"],
    ]
    assert cells(titled(first_tab(result), "Why"))[1] == ["halted", "3", "5"]
    blocks = trading.section(ResultView(result))
    assert cells(titled(blocks, "Orders"))[1] == ["m", "1", "1", "4"]
    assert cells(titled(blocks, "Costs"))[:2] == [
        ["Model", "Fees and taxes", "Slippage and impact"],
        ["m", "9", "18"],
    ]


def test_every_holding_and_next_order_is_listed_or_its_file_is_named():
    few, many = (first_tab(made_up(["m"], bars=3, held=held)) for held in (300, 1200))
    assert len(titled(few, "300 holdings").rows) == len(titled(few, "Targets").rows) == 300
    assert titled(many, "1,200 holdings").footnotes == [
        "The first 1,000 of 1,200. The rest are in holdings.parquet."
    ]


def test_sectors_and_the_most_held_count_every_bar():
    result = made_up(["m"], bars=201, held=2)
    result.equity["m"] = 1e4
    result.tables["symbols"]["sector"] = ["Steady", "Brief"]
    # A sample of every fourth bar would see nothing of the larger position.
    bar = result.equity.index.get_indexer(result.holdings["date"])
    steady = result.holdings["symbol"] == "000001"
    result.holdings["value"] = np.where(steady, 2000, 8000)
    result.holdings = result.holdings[(bar > 0) & (steady | (bar % 2 == 1))]
    chart = titled(first_tab(result), "Sectors").figure
    assert chart["layout"]["yaxis"]["ticktext"] == ["Brief", "Steady"]
    np.testing.assert_allclose(chart["data"][0]["x"], [0.4, 0.2])
    assert cells(titled(first_tab(result), "Held most"))[1] == ["NA", "平安银行", "40.0%", "100"]


def test_a_single_stock_is_named():
    page = render_report(made_up(["m"], bars=20, held=1))
    assert "<title>Plugfolio, 000001 平安银行, 2015" in page
    assert '<p class="period">000001 平安银行, 2015' in page


def swept(sharpe):
    """Three parameters, the first given out of order, with each variant's ratio by formula."""
    result = made_up(["walk-forward"], bars=20)
    grid = {"strategy.k": [30, 10, 20], "strategy.every": [1, 5, 20], "label": ["rank", "excess"]}
    rows = pd.MultiIndex.from_product(grid.values(), names=list(grid)).to_frame(index=False)
    rows["sharpe"] = [sharpe(*row) for row in rows.to_numpy()]
    result.tables["sweep"] = rows.assign(variant=rows.index.astype(str), model="m")
    result.record.sweep = SweepRecord(
        variants=18, rivals=18, pbo=0.62, parameters=list(grid), buy_and_hold={"sharpe": 0.9}
    )
    return sweeps.section(ResultView(result))


def test_a_heat_map_and_a_curve_pass_through_the_best_variant():
    blocks = swept(lambda k, every, label: k / 100 + every / 1000 + (label == "excess"))
    [heat] = titled(blocks, "Sharpe ratio by strategy.k and strategy.every").figure["data"]
    assert (heat["y"], heat["x"]) == (["10", "20", "30"], ["1", "5", "20"])
    np.testing.assert_allclose(heat["z"], np.add.outer([1.1, 1.2, 1.3], [0.001, 0.005, 0.02]))
    best, median, *_ = titled(blocks, "Sharpe ratio by strategy.k").figure["data"]
    np.testing.assert_allclose(
        [best["y"], median["y"]], [[1.12, 1.22, 1.32], [0.6105, 0.7105, 0.8105]]
    )
    assert "overfitting is 62%" in titled(blocks, "Could the best").paragraphs[0]


@pytest.mark.parametrize(
    ("sharpe", "shape"),
    [
        (lambda k, every, label: (k == 20 and every == 5 and label == "rank") + k / 1e3, "spike"),
        (lambda k, every, label: (k > 10 and every > 1) + k / 1e3 + every / 1e4, "plateau"),
    ],
)
def test_a_spike_is_told_from_a_plateau(sharpe, shape):
    assert f"a {shape}," in titled(swept(sharpe), "A plateau").paragraphs[0]


def test_the_histogram_marks_buy_and_hold_over_the_variants_own_dates():
    chart = titled(swept(lambda k, every, label: k / 32 - every / 500), "Sharpe ratios of")
    bars, mark = chart.figure["data"]
    assert mark["x"] == [0.9, 0.9]
    assert "4 of 18 beat" in chart.note
    assert (bars["y"][bars["x"] > 0.9].sum(), bars["y"].sum()) == (4, 18)


def test_compared_runs_show_what_differs_and_average_nothing():
    runs = {"cheap": made_up(["a", "b"]), "dear": made_up(["a", "b"], seed=1)}
    for result in runs.values():
        result.record.models["b"] = ModelRecord(forecaster="b", reducers=["pca"])
    runs["cheap"].record.study["account"]["min_fee"] = None
    runs["dear"].record.study["account"] |= {"slippage_bps": 50, "min_fee": 5}
    both = plugfolio.compare(runs)
    assert cells(settings.differences(ResultView(both))) == [
        ["Setting", "cheap", "dear"],
        ["account.min_fee", "not set", "5"],
        ["account.slippage_bps", "5", "50"],
    ]
    assert "account.slippage_bps: 5 in cheap, 50 in dear." in repr(both)
    for label, result in runs.items():
        heat = titled(forecasts.section(ResultView(both)), f"Reducer × forecaster: {label}")
        assert cells(heat)[1] == ["no reducer", f"{result.metrics.at['a', 'lead']:+.1%}", ""]


def test_the_terminal_says_how_many_folds_were_reused():
    result = made_up()
    assert "Reused" not in repr(result)
    for model, reused in zip(result.record.models.values(), (6, 1), strict=True):
        model.folds, model.cached_folds = 6, reused
    assert "Reused 7 of 12 folds" in repr(result)


@pytest.fixture(scope="module")
def traded():
    """Shorts that pay to borrow, on a market with splits, halts and delistings."""
    market = plugfolio.simulate(12, 560, events=True, seed=3)
    account = {"borrow_bps": 300, "settle_after": 5}
    statistics = {"random_portfolios": 0, "bootstrap": 0, "trial_log": False}
    study = plugfolio.Study(market, train=120, account=account, statistics=statistics)
    study.add("both", "momentum", strategy={"use": "long-short", "k": 3})
    study.add("each", "no-change", per_symbol=True)
    return study.run(jobs=1, cache=False)


@pytest.mark.parametrize("by", ["symbol", "sector", "year", "source"])
def test_attribution_sums_to_the_result(traded, by):
    change = (traded.equity.iloc[-1] - traded.equity.iloc[0]).drop("benchmark")
    pd.testing.assert_series_equal(traded.attribution(by=by).sum(), change, check_names=False)


def test_attribution_agrees_with_round_trips_and_leaves_only_borrowing_to_cash(traded):
    by_symbol = traded.attribution()
    trips = traded.tables["trades"].query("name == 'both'").groupby("symbol")["profit"].sum()
    np.testing.assert_allclose(by_symbol.loc[trips.index, "both"], trips, atol=1e-3)
    assert len(traded.tables["settlements"])
    shorts = traded.holdings.query("name == 'both' and value < 0")["value"].sum()
    assert by_symbol.at["(cash)", "both"] == pytest.approx(shorts * 0.03 / 261, rel=0.03)
    assert by_symbol.at["(cash)", "buy-and-hold"] == 0


def test_a_position_and_a_forecast_can_be_plotted(traded):
    symbol = traded.tables["prices"].query("name == 'both'")["symbol"].iloc[-1]
    figure = traded.plot("prices", "both", symbol)
    fills = traded.orders.query("name == 'both' and symbol == @symbol and shares != 0")
    assert sum(len(trace.x) for trace in figure.data if trace.name in ("Buy", "Sell")) == len(fills)
    outcome, forecast, unchanged = traded.plot("outcomes").data
    assert forecast.y == unchanged.y != outcome.y
    with pytest.raises(plugfolio.InputError, match='no symbol with prices named "X"'):
        traded.plot("prices", symbol="X")
    with pytest.raises(plugfolio.InputError, match='Did you mean "sector"'):
        traded.attribution("sectors")


def test_the_curves_against_the_benchmark_end_at_its_figures(traded):
    ratio = traded.equity["both"] / traded.equity["benchmark"]
    over, fall = (
        next(trace.y for trace in traded.plot(chart).data if trace.name == "both")
        for chart in ("over-benchmark", "active-drawdown")
    )
    assert over[-1] == pytest.approx(ratio.iloc[-1] - 1, rel=1e-4)
    assert min(fall) == pytest.approx(traded.metrics.at["both", "active_mdd"], rel=1e-4)
    page = render_report(traded)
    titles = ["Against the benchmark", "Capacity", "Lead by starting bar", "Profit by sector"]
    assert all(f"<h3>{title}</h3>" in page for title in titles)
