import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import plugfolio
from tests.tables import long_table

MARKET = plugfolio.simulate(16, 420, seed=2, pairs=2, events=True)
PRICES = long_table(MARKET)
START = MARKET.dates[260]
QUICK = {"random_portfolios": 0, "bootstrap": 0}


def run_several(prices):
    study = plugfolio.Study(prices, start=START, train=200, refit=60, statistics=QUICK)
    study.add("ridge", Ridge(alpha=10), features=["technical"])
    study.add("pca-grnn", "grnn", reducers=["pca"], per_symbol=True, features=["ohlcv"])
    study.add("arima", "arima", strategy="sign")
    study.add("svd", "ridge", reducers=["svd"], universe="network-clusters")
    study.add("cart", "sliding-cart")
    return study.run(jobs=1)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLUGFOLIO_HOME", str(tmp_path_factory.mktemp("home")))
        return run_several(PRICES)


def assert_same_until(day, changed, whole):
    for name in ("signals", "orders"):
        tables = (getattr(result, name) for result in (changed, whole))
        ours, theirs = (table[table["date"] <= day] for table in tables)
        assert len(ours) > 0
        pd.testing.assert_frame_equal(
            ours.reset_index(drop=True), theirs.reset_index(drop=True), check_categorical=False
        )
    pd.testing.assert_frame_equal(changed.equity[:day], whole.equity[:day], rtol=1e-12)


def middle_of_a_halt():
    absent = ~MARKET.traded
    inside = absent[:-2] & absent[1:-1] & absent[2:] & MARKET.traded[-1] & MARKET.traded[200]
    return 1 + next(row for row in np.flatnonzero(inside.any(axis=1)) if row > 280)


@pytest.mark.parametrize("row", [middle_of_a_halt(), 265, 320, 411])
def test_cutting_the_file_leaves_everything_earlier_unchanged(whole, row):
    day = MARKET.dates[row]

    assert_same_until(day, run_several(PRICES[PRICES["date"] <= day]), whole)


def test_prices_ten_times_higher_after_a_day_change_nothing_before_it(whole):
    day, prices = MARKET.dates[300], PRICES.copy()
    prices.loc[prices["date"] > day, ["open", "high", "low", "close"]] *= 10

    assert_same_until(day, run_several(prices), whole)


def test_the_order_of_the_rows_and_symbols_changes_nothing(whole):
    assert_same_until(MARKET.dates[-1], run_several(PRICES.sample(frac=1, random_state=0)), whole)


def test_every_row_shares_one_start_however_long_its_warm_up():
    study = plugfolio.Study(MARKET, start=MARKET.dates[100], cash=10_000)
    for days in (20, 200):
        study.add(f"momentum-{days}", {"use": "momentum", "days": days})
    both = study.run()
    alone = plugfolio.Study(MARKET, start=MARKET.dates[100], cash=10_000).add("m", "momentum").run()

    assert both.equity.index[0] == MARKET.dates[100]
    assert (both.equity.iloc[0] == 10_000).all() and both.equity.notna().all(axis=None)
    assert both.metrics.loc["buy-and-hold", "arr"] == alone.metrics.loc["buy-and-hold", "arr"]


def test_a_late_listing_is_invisible_and_then_eligible_after_its_own_warm_up():
    close = np.cumprod(np.full((100, 2), [1.001, 1.01]), axis=0)
    close[:50, 1] = np.nan
    market = plugfolio.Market.from_arrays(MARKET.dates[:100], ["A", "B"], close=close)
    study = plugfolio.Study(market, start=market.dates[10], strategy={"k": 1, "every": 1})
    result = study.add("m", {"use": "momentum", "days": 10}).run()

    first_order = result.orders.query("name == 'm'").groupby("symbol")["date"].min()
    assert first_order.tolist() == [market.dates[11], market.dates[61]]


@pytest.mark.parametrize(("bars", "first_row"), [(300, 150), (2000, 750)])
def test_the_first_decision_is_after_train_bars_or_half_the_data(bars, first_row):
    assert plugfolio.Study(plugfolio.simulate(2, bars)).start == first_row


def test_one_symbol_trades_on_the_sign_and_several_on_the_top_fifth():
    for symbols, strategy, most_held in ((1, "sign", 1), (20, "top-k", 4)):
        result = plugfolio.Study(plugfolio.simulate(symbols, 200)).add("m", "momentum").run()

        assert result.run["models"]["m"]["strategy"] == strategy
        assert result.holdings.query("name == 'm'").groupby("date").size().max() == most_held


def test_asking_for_more_symbols_than_there_are_warns_that_scores_cannot_matter():
    study = plugfolio.Study(plugfolio.simulate(5, 200), strategy={"use": "top-k", "k": 50})
    notes = study.add("m", "momentum").run().run["models"]["m"]["notes"]

    assert any("cannot affect" in note for note in notes)


def test_a_filter_alone_holds_its_universe_in_equal_weights():
    class Three:
        def select(self, history):
            return history.symbols[:3]

    study = plugfolio.Study(plugfolio.simulate(20, 200), strategy={"k": 1, "every": 1})
    held = study.add("three", universe=Three()).run().holdings.query("name == 'three'")

    last = held[held["date"] == held["date"].max()]
    assert list(last["symbol"]) == ["SIM0000", "SIM0001", "SIM0002"]
    np.testing.assert_allclose(last["value"] / last["value"].sum(), 1 / 3, atol=0.03)


def test_scores_made_elsewhere_trade_as_the_model_that_made_them():
    study = plugfolio.Study(MARKET).add("inside", "momentum")
    scores = study.run().signals[["date", "symbol", "score"]]
    result = study.add("outside", signals=scores).run()

    np.testing.assert_array_equal(result.equity["outside"], result.equity["inside"])
    assert "could not be audited" in result.run["models"]["outside"]["audit"]["text"]


def test_a_plain_backtrader_strategy_is_a_model_too():
    class BuysOnce(bt.Strategy):
        params = (("size", 1),)

        def next(self):
            if not self.position:
                self.buy(size=self.p.size)

    study = plugfolio.Study(MARKET).add("once", strategy={"use": BuysOnce, "size": 70})

    assert study.run().orders.query("name == 'once'")["shares"].tolist() == [70]


def test_one_failed_model_does_not_cost_the_others_their_results():
    class Broken:
        def forecast(self, panel, start):
            raise RuntimeError("no luck")

    study = plugfolio.Study(MARKET).add("broken", Broken())
    with pytest.raises(plugfolio.PluginError, match="no luck"):
        study.run()
    with pytest.warns(UserWarning, match="no luck"):
        result = study.add("fine", "momentum").run()

    assert list(result.failures) == ["broken"]
    assert np.isfinite(result.metrics.loc["fine", "sharpe"])


def test_the_spread_over_seeds_is_given_on_request():
    forest = {"use": "sklearn.ensemble:ExtraTreesRegressor", "n_estimators": 2, "max_depth": 4}
    study = plugfolio.Study(MARKET, features=["ohlcv"], statistics={**QUICK, "seeds": 3})
    result = study.add("forest", forest).run(jobs=1)

    seeds = result.tables["seeds"].set_index("seed")["cr"]
    assert seeds.nunique() == 3
    assert seeds[0] == result.metrics.loc["forest", "cr"]


@pytest.mark.parametrize("strategy", [{"k": 3, "every": 5}, {"k": 4, "every": 1, "replace": 1}])
def test_fridays_orders_are_what_a_longer_backtest_does_on_monday(strategy):
    market = plugfolio.simulate(12, 330)
    friday, monday = market.dates[304], market.dates[305]
    settings = {
        "start": market.dates[204],
        "refit": 50,
        "strategy": strategy,
        "features": ["ohlcv"],
    }
    # Fees or a gap up would cut the last buy, which Friday cannot know.
    settings |= {"commission_bps": 0, "slippage_bps": 0}
    opens = market.array("raw_open").copy()
    opens[305] = market.array("raw_close")[304]
    market = market.with_columns({"raw_open": opens})

    planned = plugfolio.Study(market, end=friday, **settings).add("m", "ridge").orders()
    longer = plugfolio.Study(market, **settings).add("m", "ridge").run().orders

    assert (friday.day_name(), monday.day_name()) == ("Friday", "Monday")
    done = longer[(longer["name"] == "m") & (longer["date"] == monday)]
    planned = planned[planned["shares"] != 0]
    assert len(done) > 0
    assert dict(zip(planned["symbol"], planned["shares"], strict=True)) == dict(
        zip(done["symbol"], done["shares"], strict=True)
    )


def test_orders_from_real_holdings_sell_what_is_not_wanted_and_spend_the_rest():
    close = np.cumprod(np.full((60, 2), [1.01, 0.99]), axis=0)
    market = plugfolio.Market.from_arrays(
        MARKET.dates[:60], ["UP", "DOWN"], close=10 * close / close[-1]
    )
    study = plugfolio.Study(market, strategy={"k": 1}, commission_bps=0, slippage_bps=0)
    holdings = pd.DataFrame({"symbol": ["DOWN"], "shares": [300]})
    orders = (
        study.add("m", "momentum")
        .orders(holdings=holdings, cash=1000, now=True)
        .set_index("symbol")
    )

    assert orders["shares"].to_dict() == {"DOWN": -300, "UP": 400}
    with pytest.raises(plugfolio.InputError, match="cash"):
        study.orders(holdings=holdings)
