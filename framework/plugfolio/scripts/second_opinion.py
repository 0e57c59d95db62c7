"""The second opinion: a script's run, traded again with one thing at a time put right."""

import linecache
import traceback
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.errors import InputError
from plugfolio.result.formats import counted
from plugfolio.scripts.as_scripted import HALTED, LOCKED, ScriptMarket, as_scripted, is_cheat
from plugfolio.scripts.exchange import beyond_the_model, trade_on_exchange
from plugfolio.scripts.future_reads import ReadWatcher
from plugfolio.scripts.recording import Recording
from plugfolio.scripts.reruns import Reruns

_BPS = 10_000
_NO_RULES = {"rules": "plain", "volume_cap": False, "max_gross": 1e6, "settle_after": 10**9}
_READS = {
    "ahead": "reads a later bar",
    "unused": "reads a later bar, but no order depends on it",
    "followed": "takes the whole series, and its orders change with later prices",
    "wrapped": "reads before the first bar, which gives one of the last",
    "array": "takes the whole series, later bars included",
    "date": "reads a later bar's date",
}
_LEAKS = _READS["ahead"], _READS["followed"]


class Difference(NamedTuple):
    """One cause. `cr` is the total return once it and those before it are put right."""

    cause: str
    orders: int
    found: str
    cr: float


@dataclass(eq=False)
class SecondOpinion:
    bars: ScriptMarket
    account: Account
    scripted: BacktestData
    # file, line, code, reads, what
    future_reads: pd.DataFrame
    differences: list[Difference] = field(default_factory=list)
    exchange: BacktestData | None = None
    # Why there is no `exchange`, if it is not for a leak.
    beyond: str = ""
    failure: str = ""

    @property
    def leaks(self) -> pd.DataFrame:
        return self.future_reads[self.future_reads["what"].isin(_LEAKS)]


def second_opinion(recording: Recording, watcher: ReadWatcher, rules: str) -> SecondOpinion:
    bars = ScriptMarket(recording)
    account = _account(recording, rules)
    try:
        context = TradingContext(bars.market, bars.start, account)
    except InputError as error:
        raise InputError(f"{error} For a script, that is --rules NAME before its file.") from None
    scripted = as_scripted(recording, bars, context)
    opinion = SecondOpinion(bars, account, scripted, _future_reads(recording))
    opinion.beyond = beyond_the_model(recording, bars)
    opinion.differences.append(Difference("As scripted", 0, "", recording.growth()[-1] - 1))
    reruns = Reruns(recording, watcher)
    if len(opinion.leaks) and (reruns := reruns.hiding("ahead")).orders_the_same():
        opinion.future_reads.loc[opinion.leaks.index, "what"] = _READS["unused"]
    try:
        if opinion.leaks.empty:
            _put_right(opinion, reruns)
    except Exception as error:  # Whatever the script raises, its own result still stands.
        cause = f"{type(error).__name__}: {error}"
        opinion.failure = f"It stopped when it was run again. {cause}\n{traceback.format_exc()}"
    return opinion


def _put_right(opinion: SecondOpinion, reruns: Reruns) -> None:
    first, reads, steps = reruns.first, opinion.future_reads, opinion.differences

    def add(cause: str, orders: int, found: str, growth: float) -> None:
        steps.append(Difference(cause, orders, found, growth - 1))

    repeated: list[Any] = []
    again = reruns.on_own_broker(withdraw=repeated.append)
    if again.values != first.values and not np.isnan(first.values).any():
        found = "It gave another result when it was simply run again: it keeps state or draws lots."
        add("A second run", 0, found, again.growth()[-1])
    if (reads["what"] == _READS["wrapped"]).any():
        reruns = reruns.hiding("wrapped")
        again = reruns.on_own_broker()
        found = "Reads before the first bar gave one of the last bars. They now give NaN."
        add("Reads that wrap round", 0, found, again.growth()[-1])
    whole = reads["what"] == _READS["array"]
    if whole.any() and reruns.follows_later_prices(again):
        reads.loc[whole, "what"] = _READS["followed"]
        return
    orders = opinion.scripted.orders
    if cheats := sum(is_cheat(order, fill) for order, fill in first.fills()):
        found = f"{counted(cheats, 'fill')} took a price from the bar that the order was made on."
        add("Cheating", cheats, found, reruns.on_own_broker(may_cheat=False).growth()[-1])
    if opinion.beyond:
        return
    bars, account = opinion.bars, opinion.account
    if repeated:
        count, growth = _with_one_target(reruns, may_cheat=not cheats)
        found = (
            f"{counted(count, 'order')} for a target still waited when the target was set again, "
            "as in a halt. backtrader fills both. Here the new one replaces the old."
        )
        add("Repeated targets", count, found, growth)

    def trade(market: Market, terms: Account) -> tuple[BacktestData, float]:
        traded = trade_on_exchange(reruns, bars, TradingContext(market, bars.start, terms))
        return traded, traded.equity.iloc[-1] / bars.paid_in

    own_costs = account.free().model_copy(update=_costs_of(first))
    if dropped := int((orders["status"] == "refused").sum()):
        found = (
            f"backtrader dropped {counted(dropped, 'order')} in silence. "
            "The exchange fills as much of an order as the cash allows."
        )
        no_rules = own_costs.model_copy(update=_NO_RULES)
        add("Dropped orders", dropped, found, trade(bars.without_halts(), no_rules)[1])
    traded, growth = trade(bars.market, own_costs)
    barred = orders["reason"].value_counts().reindex([HALTED, LOCKED], fill_value=0)
    found = _rules_met(barred, traded.orders, changed=not np.isclose(growth - 1, steps[-1].cr))
    add("The exchange's rules", int(barred.sum()), found, growth)
    opinion.exchange, growth = trade(bars.market, account)
    paid = opinion.exchange.orders
    found = (
        f"The script paid {orders['fee'].sum():,.2f} in commission. The exchange took "
        f"{paid['fee'].sum():,.2f} in taxes and commission at {account.commission_bps:.3g} bp, "
        f"and {paid['slippage'].sum():,.2f} in slippage at {account.slippage_bps:.3g} bp."
    )
    add("Costs", int((paid["shares"] != 0).sum()), found, growth)


def _with_one_target(reruns: Reruns, may_cheat: bool) -> tuple[int, float]:
    """On the script's own broker: how many orders a new target replaced, and the growth then."""
    replaced = []

    def withdraw(order: Any) -> None:
        broker = order.owner.broker
        # backtrader cancels no order on the bar that it was made on.
        if order in broker.submitted:
            broker.submitted.remove(order)
            broker.pending.append(order)
        replaced.append(broker.cancel(order))

    growth = reruns.on_own_broker(may_cheat, withdraw).growth()[-1]
    return sum(replaced), growth


def _rules_met(barred: pd.Series, orders: pd.DataFrame, changed: bool) -> str:
    said = [f"{counted(count, 'fill')} came {where}." for where, count in barred.items() if count]
    if len(counts := orders.loc[orders["reason"] != "", "reason"].value_counts()):
        each = ", ".join(f"{reason} {count:,}" for reason, count in counts.items())
        said.append(f"Orders that the exchange cut or held up: {each}.")
    if not said:
        said = ["No fill came on a halted or locked bar, and no order was cut."]
        if changed:
            said.append(
                "The change comes from when orders fill: sales go first, and a bracket's exits are "
                "live on the day of entry."
            )
    return " ".join(said)


def _account(recording: Recording, rules: str) -> Account:
    """The script's own commission and slippage where it has them, and else our defaults."""
    costs = {name: bps for name, bps in _costs_of(recording).items() if bps}
    fractional = any(fill.size % 1 for _, fill in recording.fills())
    return Account.of(cash=recording.starting_cash, rules=rules, fractional=fractional, **costs)


def _costs_of(recording: Recording) -> dict[str, float]:
    """The rates that the script paid, whatever its commission's form."""
    fills = [fill for _, fill in recording.fills()]
    shares, settings = sum(abs(fill.size) for fill in fills), recording.broker.p
    value = sum(abs(fill.size * fill.price) for fill in fills)
    commission = sum(fill.comm for fill in fills) / value if value > 0 else 0.0
    slippage = settings.slip_perc or (settings.slip_fixed * shares / value if value > 0 else 0.0)
    rates = {"commission_bps": commission, "slippage_bps": slippage}
    return {name: min(max(round(_BPS * rate, 9), 0), _BPS - 1) for name, rate in rates.items()}


def _future_reads(recording: Recording) -> pd.DataFrame:
    rows = [
        (
            read.file,
            read.line,
            linecache.getline(read.file, read.line).strip(),
            count,
            _READS[read.kind],
        )
        for read, count in sorted(recording.future_reads.items())
    ]
    return pd.DataFrame(rows, columns=["file", "line", "code", "reads", "what"])
