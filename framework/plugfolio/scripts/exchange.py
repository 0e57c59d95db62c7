"""Trades a script's strategies under the exchange's rules: its own Cerebro, with our broker."""

from collections import deque
from dataclasses import replace
from typing import Any

import backtrader as bt
import numpy as np

from plugfolio.engine.adapter.broker import Broker
from plugfolio.engine.adapter.fast.cerebro import FastCerebro
from plugfolio.engine.adapter.feed import Calendar
from plugfolio.engine.adapter.orders import Order, notices
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.errors import PlugfolioError
from plugfolio.scripts.as_scripted import ScriptMarket
from plugfolio.scripts.recording import Recording, time_weighted
from plugfolio.scripts.reruns import Reruns


def beyond_the_model(recording: Recording, bars: ScriptMarket) -> str:
    """What the script does that the exchange model has no rule for, or ""."""
    broker, traded = recording.broker, bars.traded_feeds
    schemes = [broker.getcommissioninfo(feed) for feed in traded]
    finest = min((feed._timeframe, feed._compression) for feed in recording.cerebro.datas)
    features = {
        "futures or margin": any(not one.stocklike or one.p.mult != 1 for one in schemes),
        "leverage": any(one.get_leverage() != 1 for one in schemes),
        "interest on its positions": any(one.p.interest for one in schemes),
        "a history of orders or of fund values": broker._userhist or broker._fundhist,
        "a broker of its own": type(broker) is not bt.brokers.BackBroker,
        "replayed bars": any(feed.replaying for feed in traded),
        "one feed to close another's position": any(f._compensate is not None for f in traded),
        "orders on longer bars than its shortest": bars.timeframe != finest,
        "orders filled at prices that it gives": any(
            order.exectype == Order.Historical for _, order in recording.notices
        ),
    }
    return " and ".join(name for name, used in features.items() if used)


def trade_on_exchange(reruns: Reruns, bars: ScriptMarket, context: TradingContext) -> BacktestData:
    """With deposits, the equity is time-weighted."""
    cerebro, ledger = reruns.cerebro(), Ledger(context)
    schemes = cerebro.broker.comminfo
    cerebro.broker = broker = ExchangeBroker(ledger, bars)
    broker.comminfo = schemes
    with reruns.contained():
        FastCerebro.runstrategies(
            cerebro, reruns.declared(broker.cancel), predata=cerebro._dopreload
        )
    if not broker.steps:
        raise PlugfolioError("Its feeds gave no bars when they were read a second time.")
    broker.value_the_rest()
    traded = ledger.outcome(orders=broker.waiting())
    deposits = broker.deposits[context.start :].tolist()
    growth = time_weighted(context.account.cash, traded.equity.tolist(), deposits)
    return replace(traded, equity=bars.equity(growth))


class ExchangeBroker(Broker):
    """Takes a script's steps for the ledger's rows. The account decides costs and fills."""

    def _ignored(self, *_: Any, **__: Any) -> None: ...

    setcommission = addcommissioninfo = set_slippage_perc = set_slippage_fixed = _ignored
    set_filler = set_coc = set_coo = _check_settings = _ignored
    add_cash = bt.brokers.BackBroker.add_cash

    def __init__(self, ledger: Ledger, bars: ScriptMarket) -> None:
        super().__init__(ledger, Calendar(ledger.context), bars.feeds)
        self._rows, self.steps = bars.rows, 0
        self.deposits = np.zeros(len(bars.market))
        self._notices: deque[Order] = deque()
        priced = np.isfinite(bars.market.array("raw_close"))
        for column, feed in enumerate(bars.feeds):
            feed.column, feed.first = column, int(priced[:, column].argmax())

    def set_cash(self, cash: float) -> None:
        # Before the first bar this is the starting cash, which the account has already.
        if self.steps:
            self.cash = cash

    setcash = set_cash

    def next(self) -> None:
        if not self.steps:
            self.cerebro.strategy = self.cerebro.runningstrats[0]
        if self.steps == len(self._rows):
            self.cerebro.runstop()
            return
        row, start = int(self._rows[self.steps]), self.ledger.context.start
        self.steps += 1
        if row > self._calendar.row:
            self._calendar.row = row
            if row >= start:
                deposit = self.cash - self.ledger.cash + sum(self._cash_addition)
                self._cash_addition.clear()
                self.ledger.deposit(deposit)
                self.deposits[row] = deposit
                self._fundshares += deposit / self._fundval
                super().next()
        self._notices.extend(notices(self.changes))
        self.changes = []

    def get_notification(self) -> Order | None:
        return self._notices.popleft() if self._notices else None

    def value_the_rest(self) -> None:
        """The strategy may have stopped the run early, but what it holds is still valued."""
        for row in range(self._calendar.row + 1, len(self.deposits)):
            self.ledger.open(row)
            self.ledger.close(row)

    def _due(self) -> list[Order]:
        """An order that was made with a bar in view, as in `next_open`, waits for the next."""
        return [order for order in super()._due() if order.created.dt < order.data.datetime[0]]
