import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio_plugins.features.ohlcv import Ohlcv
from plugfolio_plugins.features.sector import Sector
from plugfolio_plugins.features.technical import Technical

PRICES = ("open", "high", "low", "close")


@pytest.fixture(scope="module")
def market():
    return plugfolio.simulate(12, 520, events=True)


def rebuilt(market, names, **changes):
    """The market with only the columns `names`, some of them multiplied by `changes`."""
    columns = {
        name: market.array(f"raw_{name}" if name in PRICES else name) * changes.get(name, 1)
        for name in names
    }
    return plugfolio.Market.from_arrays(market.dates, market.symbols, **columns)


def test_ohlcv_by_hand_across_a_halt_and_a_split():
    market = plugfolio.Market.from_arrays(
        pd.bdate_range("2020-01-01", periods=3),
        ["A"],
        open=[10, np.nan, 5.5],
        high=[10, np.nan, 6.5],
        low=[10, np.nan, 4.5],
        close=[10, np.nan, 6],
        volume=[100, np.nan, 600],
        factor=np.array([1, np.nan, 2]),
    )
    features = np.exp([values[:, 0] for values in Ohlcv()(market).values()])
    assert features[:, 2] == pytest.approx([1.1, 1.3, 0.9, 1.2, 1.5])
    assert np.isnan(features[:, 1]).all()


def test_the_classic_indicators_equal_their_textbook_formulas(market):
    features, stock = Technical()(market), 1
    close = market.frame("close").iloc[:, stock].dropna()
    change = np.log(close).diff()
    index = np.log1p(market.frame("returns")).where(market.eligible).mean(axis=1)[close.index]
    beta = (change * index).rolling(120).mean() / (index**2).rolling(120).mean()
    dif = close.ewm(span=10, adjust=False).mean() - close.ewm(span=30, adjust=False).mean()
    dea = dif.ewm(span=15, adjust=False).mean()
    traded = (market.frame("volume") / market.frame("total_shares")).iloc[:, stock].dropna()
    expected = {
        "return_60": np.log(close / close.shift(60)),
        "return_lag_2": change.shift(2),
        "volatility_20": (change**2).rolling(20).mean() ** 0.5,
        "beta_120": beta,
        "alpha_120": change.rolling(120).mean() - beta * index.rolling(120).mean(),
        "psy_20": (change > 0).rolling(20).mean(),
        "rsi_20": change.clip(lower=0).rolling(20).sum() / change.abs().rolling(20).sum(),
        "bias_20": close / close.rolling(20).mean() - 1,
        "dif": dif / close,
        "dea": dea / close,
        "macd": 2 * (dif - dea) / close,
        "above_low_20": close / close.rolling(20).min() - 1,
        "turnover_120": np.log(traded.rolling(120).mean()),
    }
    for name, values in expected.items():
        ours = features[name][market.traded[:, stock], stock]
        np.testing.assert_allclose(ours[130:], values[130:], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("feature", [Ohlcv(), Technical()])
def test_the_past_is_the_same_to_the_bit_without_later_bars_or_unlisted_symbols(market, feature):
    whole = dict(feature(market))
    for stop in (1, 2, 30, 100, 519):
        cut = market.cut(stop)
        listed = cut.traded.any(axis=0)
        for name, values in feature(cut.select(np.array(cut.symbols)[listed])).items():
            np.testing.assert_array_equal(values, whole[name][:stop, listed], err_msg=name)


@pytest.mark.parametrize("feature", [Ohlcv(), Technical()])
def test_the_unit_of_each_symbols_price_changes_nothing(market, feature):
    names = (*PRICES, "volume", "amount", "total_shares", "factor")
    scales = dict.fromkeys((*PRICES, "amount"), 10.0 ** np.arange(-6, 6))
    scaled = feature(rebuilt(market, names, **scales))
    for name, values in feature(rebuilt(market, names)).items():
        np.testing.assert_allclose(scaled[name], values, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("columns", "count"),
    [(["close"], 29), (["close", "volume"], 33), (PRICES, 37), ([*PRICES, "volume"], 41)],
)
def test_fewer_columns_give_fewer_features_and_each_is_known_within_a_few_bars(
    market, columns, count
):
    features = np.array(list(Technical()(rebuilt(market, columns)).values()))
    warm = market.traded & (market.traded.cumsum(axis=0) > 3)
    assert len(features) == count
    assert np.isfinite(features[:, warm]).all()
    assert np.isnan(features[:, ~market.traded]).all()


def test_a_symbol_alone_is_its_own_market_with_no_rounding_noise(market):
    features = Technical()(market.select(["SIM0000"]))
    assert (features["beta_120"][1:] == 1).all()
    assert not features["residual_1"][1:].any()


def test_a_flat_price_and_an_empty_volume_give_no_infinity():
    flat = np.full(50, 7.0)
    market = plugfolio.Market.from_arrays(
        pd.bdate_range("2020-01-01", periods=50),
        ["A"],
        **dict.fromkeys(PRICES, flat),
        volume=0 * flat,
    )
    features = Technical()(market)
    assert not np.isinf(list(features.values())).any()
    assert (features["rsi_20"][1:] == 0.5).all()


def test_an_amount_in_thousands_gives_no_mean_price(market):
    thousands = rebuilt(market, ["close", "volume", "amount"], amount=1e-3)
    assert np.isnan(Technical()(thousands)["vwap_1"]).all()


def test_restated_prices_are_not_set_against_amounts_or_share_counts(market):
    restated = Technical()(market.with_columns({}, true_levels=False))
    left_out = {name.split("_")[0] for name in Technical()(market) if name not in restated}
    assert left_out == {"vwap", "turnover"}


@pytest.mark.parametrize("windows", [20, [0], [2.5], "20"])
def test_bad_windows_are_refused(windows):
    with pytest.raises(plugfolio.InputError, match="windows"):
        Technical(windows)


def test_sectors_are_dated_and_a_symbol_may_have_several_or_none():
    market = (
        plugfolio.simulate(2, 4)
        .cut(2)
        .with_columns(
            {"sector": np.array([[0, -1], [1, 0]])}, labels={"sector": ("Banks", "Banks | Tech")}
        )
    )
    assert {name: flags.tolist() for name, flags in Sector()(market).items()} == {
        "sector_Banks": [[True, False], [True, True]],
        "sector_Tech": [[False, False], [True, False]],
    }


def test_sector_says_what_is_missing(market):
    with pytest.raises(plugfolio.InputError, match=r"sectors\.csv"):
        Sector()(rebuilt(market, ["close"]))


@pytest.mark.parametrize("name", ["ohlcv", "technical", "fundamental", "sector"])
def test_it_passes_the_audit(name):
    plugfolio.check_plugin(name)
