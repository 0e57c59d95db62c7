"""How much of an account was invested, and how much lay idle because shares come in lots."""

from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.replay import Replay
from plugfolio.evaluation.cautions import NOTABLY_IDLE
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import summary
from plugfolio.evaluation.rows import ComparisonRow


def idle_cash(row: ComparisonRow, market: Market, start: int, account: Account) -> Measures:
    """`invested`; and if lots may have held it back, `idle_in_lots` and `arr_without_lots`.

    Those two come from trading its rebalances again in fractional shares.
    """
    found = Measures({"invested": (invested := _invested(row.backtest))})
    own = row.backtest.schedule
    schedules = row.followed if own is None else {start: own}
    if not schedules or account.fractional or not invested < 1 - NOTABLY_IDLE:
        return found
    fractional = account.model_copy(update={"fractional": True})
    exact = Replay(market, start, fractional).follow(schedules)
    if not (meant := _invested(exact)) > 0:
        return found
    arr = summary(exact.equity, exact.periods_per_year)["arr"]
    return found | Measures({"idle_in_lots": max(0, 1 - invested / meant), "arr_without_lots": arr})


def _invested(backtest: BacktestData) -> float:
    """The mean value of its positions, long and short, over its equity."""
    holdings, equity = backtest.holdings, backtest.equity.iloc[1:]
    gross = holdings["value"].astype(float).abs().groupby(holdings["date"]).sum()
    return (gross.reindex(equity.index, fill_value=0) / equity.where(equity > 0)).mean()
