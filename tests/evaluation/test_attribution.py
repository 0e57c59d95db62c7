import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data import packed
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.evaluation.attribution import Attribution, largest_positions, mean_weights
from plugfolio_strategies.sign import Sign

DATES = pd.to_datetime(["2019-12-27", "2019-12-30", "2019-12-31", "2020-01-02", "2020-01-03"])


def records(dates, equity, orders=(), holdings=(), settlements=()):
    def table(rows, *columns):
        frame = pd.DataFrame(rows, columns=["date", "symbol", "shares", *columns])
        frame = frame.astype(dict.fromkeys(["shares", *columns], float))
        return frame.assign(date=dates[frame["date"].to_numpy(int)])

    curve = pd.Series(equity, dates, float)
    return BacktestData(
        equity=curve,
        cash=curve,
        orders=table(orders, "price", "fee", "slippage"),
        holdings=table(holdings, "value"),
        settlements=table(settlements, "price"),
        next_orders=pd.DataFrame(),
        periods_per_year=252,
    )


@pytest.fixture
def by_hand():
    """Long A through a split, short B until it is settled, and 3 of borrowing fees in 2020."""
    close = [[10, 20], [11, 19], [12, 18], [7, 17], [8, 16]]
    factor = [[1, 1], [1, 1], [1, 1], [2, 1], [2, 1]]
    market = plugfolio.Market.from_arrays(DATES, ["A", "B"], close=close, factor=factor)
    sectors = np.array([[0, -1]] * 3 + [[1, -1]] * 2)
    market = market.with_columns({"sector": sectors}, labels={"sector": ("Banks", "Mines")})
    orders = [(1, "A", 10, 10, 1, 0.5), (1, "B", -5, 20, 2, 0.5), (4, "A", -20, 7.5, 1, 1)]
    holdings = [
        *[(1, "A", 10, 110), (1, "B", -5, -95), (2, "A", 10, 120), (2, "B", -5, -90)],
        (3, "A", 20, 140),
    ]
    equity = [1000, 1012, 1027, 1049, 1058]
    return market, records(DATES, equity, orders, holdings, [(3, "B", -5, 17)])


def test_profit_by_symbol_and_year_on_paper(by_hand):
    market, backtest = by_hand
    assert Attribution(market, 0).tables(backtest)["attribution"].to_numpy().tolist() == [
        ["A", "Banks", 2019, 120 - 100 - 1],
        ["A", "Mines", 2020, 150 - 120 - 1],
        ["B", "Unknown", 2019, 100 - 90 - 2],
        ["B", "Unknown", 2020, 90 - 85],
        ["(cash)", "(cash)", 2020, -3],
    ]


def test_sources_on_paper(by_hand):
    market, backtest = by_hand
    sources = Attribution(market, 0).tables(backtest)["sources"].set_index("year")
    moves = [(12 / 11 + 18 / 19) / 2 - 1, (14 / 12 + 17 / 18) / 2 - 1, (8 / 7 + 16 / 17) / 2 - 1]
    np.testing.assert_allclose(sources["market"], [15 * moves[0], 30 * moves[1] + 140 * moves[2]])
    assert sources["costs"].tolist() == [-4, -2]
    assert sources["cash"].tolist() == [0, -3]
    assert sources["size"].isna().all()
    np.testing.assert_allclose(sources.sum(axis=1), [27, 31])


def test_mean_weights_count_every_bar(by_hand):
    market, backtest = by_hand
    weights = mean_weights(backtest.holdings, backtest.equity)
    expected = [(110 / 1012 + 120 / 1027 + 140 / 1049) / 4, -(95 / 1012 + 90 / 1027) / 4]
    np.testing.assert_allclose(weights["weight"], expected)
    assert weights[["symbol", "bars"]].to_numpy().tolist() == [["A", 3], ["B", 2]]
    assert largest_positions(market, backtest)["close"].tolist()[:5] == [5, 5.5, 6, 7, 8]


@pytest.mark.parametrize("held", ["everything", "smallest", "gifted"])
def test_each_planted_source_is_found(held, monkeypatch):
    # Small blocks, so that the joins between them are tested too.
    monkeypatch.setattr(packed, "_BLOCK_CELLS", 1000)
    rng, dates = np.random.default_rng(0), pd.bdate_range("2019-10-01", periods=120)
    shares = np.exp(np.linspace(0, 4, 41))
    close = [np.ones(41)]
    for _ in dates[1:]:
        smallness = 2 - np.log(shares * close[-1])
        gift = 0.002 * (np.arange(41) == 20) * (held == "gifted")
        close.append(close[-1] * (1 + rng.normal(0.001, 0.005) + 0.0002 * smallness + gift))
    close, symbols = np.array(close), [f"S{number:02}" for number in range(41)]
    market = plugfolio.Market.from_arrays(
        dates, symbols, close=close, total_shares=np.tile(shares, (120, 1))
    )
    owned = {"everything": shares, "smallest": np.eye(41)[0], "gifted": np.eye(41)[20]}[held]
    holdings = [
        (bar, symbols[at], owned[at], owned[at] * close[bar, at])
        for bar in range(120)
        for at in np.flatnonzero(owned)
    ]
    backtest = records(dates, close @ owned, holdings=holdings)
    found = Attribution(market, 0).tables(backtest)["sources"].sum() / backtest.equity.iloc[0]
    if held == "everything":
        assert abs(found[["size", "selection"]]).max() < 1e-9
    elif held == "smallest":
        assert found["size"] > 0.06
        assert abs(found["selection"]) < 1e-9
    else:
        assert found["selection"] > 0.2
        assert found["size"] < 0.05


def test_an_account_that_never_traded_has_no_rows(by_hand):
    market, idle = by_hand[0], records(DATES, [1000] * 5)
    tables = Attribution(market, 0).tables(idle)
    assert tables["attribution"].empty
    assert not tables["sources"].set_index("year").sum().any()
    assert largest_positions(market, idle).empty


@pytest.mark.parametrize("fill", ["open", "close"])
def test_timing_one_stock_is_no_selection(fill):
    market = plugfolio.simulate(1, 300)
    scores = np.random.default_rng(0).normal(size=market.shape)
    backtest = plugfolio.backtest(market, Sign, signals=scores, fill=fill, fractional=True)
    start = len(market) - len(backtest.equity)
    found = Attribution(market, start, fill).tables(backtest)["sources"].sum()
    assert len(backtest.orders) > 100
    assert abs(found["selection"]) < 1e-6 < min(abs(found["market"]), -found["costs"])
