"""Orders for a real account."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plugfolio

FREE = {"commission_bps": 0, "slippage_bps": 0}


def prices(days=21, symbols="ABCD"):
    return pd.DataFrame(10.0, pd.bdate_range("2020-01-06", periods=days), list(symbols))


def liking(table, symbol):
    return table * 0 + (table.columns == symbol)


def study(table, **schedules):
    """Each model is named for the one symbol that it wants, and rebalances `every` so many bars."""
    made = plugfolio.Study(plugfolio.load(table), start=table.index[0], **FREE)
    for symbol, every in schedules.items():
        made.add(symbol, signals=liking(table, symbol), strategy={"k": 1, "every": every})
    return made


def holdings(**shares):
    return pd.DataFrame({"symbol": list(shares), "shares": list(shares.values())})


def placed(table):
    return table[table["shares"] != 0].set_index("symbol")["shares"].to_dict()


def test_a_real_account_trades_only_on_the_tested_days_unless_told_to():
    account = {"holdings": holdings(B=100), "cash": 0}
    assert placed(study(prices(21), A=5).orders(**account)) == {"A": 100, "B": -100}

    between = study(prices(22), A=5)
    waiting = between.orders(**account)
    assert placed(waiting) == {}
    assert waiting.attrs["next_rebalance"] == {"A": "2020-02-10"}
    assert "--now" in waiting.attrs["notes"][0]
    assert placed(between.orders(**account, now=True)) == {"A": 100, "B": -100}


def test_a_monthly_model_is_due_on_the_months_last_bar():
    assert placed(study(prices(20), A="month").orders(cash=1000)) == {"A": 100}
    early = study(prices(19), A="month").orders(cash=1000)
    assert placed(early) == {} and early.attrs["next_rebalance"] == {"A": "2020-01-31"}


def test_now_also_moves_the_backtests_own_account():
    table = prices(22)
    scores = liking(table, "A")
    scores.iloc[-1] = [0, 1, 0, 0]
    made = plugfolio.Study(plugfolio.load(table), start=table.index[0], cash=1000, **FREE)
    made.add("m", signals=scores, strategy={"k": 1, "every": 5})

    assert placed(made.orders()) == {}
    assert placed(made.orders(now=True)) == {"A": -100, "B": 100}


@pytest.mark.parametrize("bad_days", [1, 2])
def test_a_partial_last_day_is_refused_until_that_date_is_confirmed(bad_days):
    table = prices()
    table.iloc[-bad_days:, 2:] = np.nan
    made, account = study(table, A=1), {"holdings": holdings(C=100), "cash": 0}

    for confirm in (None, "2020-01-31"):
        with pytest.raises(plugfolio.InputError, match=r"2020-02-03, looks partial.*C, D"):
            made.orders(**account, confirm=confirm)
    notes = made.orders(**account, confirm="2020-02-03").attrs["notes"]
    assert f"C ({table.index[-bad_days - 1].date()})" in notes[-1]


def test_one_halt_among_many_is_marked_and_not_refused():
    table = prices(symbols="ABCDEFGHIJKL")
    table.iloc[-1, 1] = np.nan
    orders = study(table, A=1).orders(holdings=holdings(A=1, B=100), cash=0).set_index("symbol")
    assert orders["priced"].to_dict() == {"A": table.index[-1], "B": table.index[-2]}


@pytest.mark.parametrize(("share", "refused"), [(0.05, True), (0.35, False)])
def test_a_day_saved_soon_after_the_open_is_partial_but_a_half_day_is_not(share, refused):
    table = prices(symbols="ABCDEF")
    volume = np.full(table.shape, 1e6)
    volume[-1] *= share
    market = plugfolio.Market.from_arrays(table.index, table.columns, close=table, volume=volume)
    made = plugfolio.Study(market).add("m", signals=table)
    if refused:
        with pytest.raises(plugfolio.InputError, match="volumes are 5%"):
            made.orders()
    else:
        assert len(made.orders())


def test_old_data_is_marked_and_fresh_data_is_not():
    table = prices()
    assert "The data is old" in " ".join(study(table, A=1).orders().attrs["notes"])
    table.index = pd.bdate_range(end=pd.Timestamp.now().normalize(), periods=len(table))
    assert "old" not in " ".join(study(table, A=1).orders().attrs["notes"])


def test_positions_outside_the_study_are_listed_and_left_alone():
    orders = study(prices(), A=1).orders(holdings=holdings(B=100, TSLA=7), cash=0)
    assert placed(orders) == {"A": 100, "B": -100}
    assert "TSLA (7)" in " ".join(orders.attrs["notes"])


def test_models_share_one_account_and_their_orders_are_netted():
    both = study(prices(), A=1, B=1)
    orders = both.orders(holdings=holdings(A=90, C=10), cash=0, allocate={"A": 0.6, "B": 0.3})

    assert placed(orders) == {"A": -30, "B": 30, "C": -10}
    assert orders.set_index("symbol")["weight"].to_dict() == {"A": 0.6, "B": 0.3, "C": 0}


def test_a_model_that_is_not_due_keeps_its_holdings_and_no_cash_is_overspent():
    both = study(prices(22), A=1, B=5)
    orders = both.orders(holdings=holdings(B=70), cash=300, allocate={"A": 0.6, "B": 0.4})
    assert placed(orders) == {"A": 30}


@pytest.mark.parametrize("seed", range(4))
def test_netted_orders_are_whole_lots_within_the_account(seed):
    rng = np.random.default_rng(seed)
    table = prices(symbols=["600000.SH", "600001.SH", "000001.SZ"]) * rng.uniform(1, 3, 3)
    held = dict(zip(table.columns, 100 * rng.integers(50, 500, 3), strict=True))
    allocate = dict(zip(table.columns[:2], rng.dirichlet([3, 3]), strict=True))

    made = study(table, **dict.fromkeys(allocate, 1))
    orders = made.orders(holdings=holdings(**held), cash=5000, allocate=allocate)

    assert (orders["shares"] % 100 == 0).all() and orders["shares"] @ orders["price"] <= 5000
    weights = orders.set_index("symbol")["weight"]
    assert weights[list(allocate)].tolist() == pytest.approx(list(allocate.values()), abs=0.01)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--allocate a=0.7,b=0.6 --cash 1", "add up to 1"),
        ("--allocate a=nan --cash 1", "above 0"),
        ("--allocate a:1 --cash 1", "as in a=0.6"),
        ("--allocate c=1 --cash 1", 'no model "c"'),
        ("--allocate a=1", "--holdings or --cash"),
        ("--cash inf", "as a number"),
    ],
)
def test_a_mistake_in_the_account_is_named(cli, flags, message):
    write_study()
    status, _, err = cli("orders", "study.toml", *flags.split())
    assert status == 2 and message in err


def test_the_command_prints_one_netted_list_with_its_notes(cli):
    write_study()
    Path("held.csv").write_text("Symbol,Quantity\nSIM0000,100\nVTI,5\nCASH,5000\nTotal,5105\n")

    flags = "--holdings held.csv --allocate a=0.5,b=0.5 --now --out next"
    status, out, _ = cli("orders", "study.toml", *flags.split())

    assert status == 0 and "a+b:" in out and "VTI (5)" in out and "Its next rebalance" in out
    assert pd.read_csv("next/next-orders.csv")["symbol"].is_unique


def write_study():
    plugfolio.simulate(6, 80).frame("close").to_csv("prices.csv")
    models = "".join(f'[models.{name}]\nforecaster = "momentum"\n' for name in "ab")
    Path("study.toml").write_text(f'data = "prices.csv"\n{models}')
