"""`Broker`: takes backtrader's orders, and has the ledger fill them under the exchange's rules.

A strategy deals in adjusted prices and in units of those; the ledger deals in raw shares.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from heapq import heapify, heappop, heappush
from math import inf, isfinite
from typing import Any, ClassVar, NoReturn

import backtrader as bt
from backtrader.order import OrderExecutionBit

from plugfolio.engine.adapter.feed import Calendar, Feed
from plugfolio.engine.adapter.matching import STOPS, Matcher
from plugfolio.engine.adapter.orders import Changes, Order
from plugfolio.engine.core.accounting import RETRIED, Reason, whole_lots
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.state import Fill
from plugfolio.errors import InputError

_LIMITED = (Order.Limit, Order.StopLimit, Order.StopTrailLimit)
_SETTERS = {
    "coc": "set_coc",
    "coo": "set_coo",
    "slip_perc": "set_slippage_perc",
    "slip_fixed": "set_slippage_fixed",
    "filler": "set_filler",
}
# For one number, Python is quicker than the call into compiled code.
_whole_lots = getattr(whole_lots, "py_func", whole_lots)
_PARTIAL, _HISTORICAL = Order.Partial, Order.Historical


def _refused(feature: str, remedy: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise InputError(f"A strategy cannot call broker.{feature} here. {remedy}")

    return refuse


def _placing(side: int) -> Callable[..., Order]:
    """`buy` or `sell`."""

    def place(
        broker: "Broker",
        owner: bt.Strategy,
        data: Feed,
        size: float,
        price: float | None = None,
        plimit: float | None = None,
        exectype: int | None = None,
        valid: Any = None,
        tradeid: int = 0,
        oco: Order | None = None,
        trailamount: float | None = None,
        trailpercent: float | None = None,
        parent: Order | None = None,
        transmit: bool = True,
        **info: Any,
    ) -> Order:
        if exectype == _HISTORICAL:
            raise InputError("Order.Historical fills at any price it is given, so it is refused.")
        if side < 0 and size > broker.positions[data].size:
            broker._goes_short = True
        plain = not exectype and valid is None and parent is None and transmit
        if plain or broker._calendar.row < data.first:
            order = Order.market(owner, data, side * size, price)
            if tradeid:
                order.tradeid = tradeid
        else:
            terms = {"owner": owner, "data": data, "size": abs(size), "tradeid": tradeid}
            terms |= {"exectype": exectype, "price": price, "pricelimit": plimit, "valid": valid}
            terms |= {"trailamount": trailamount, "trailpercent": trailpercent}
            terms |= {"parent": parent, "transmit": transmit}
            order = Order(Order.Buy if side * size > 0 else Order.Sell, **terms)
        if info:
            order.addinfo(**info)
        broker._admit(order, oco, parent, transmit)
        return order

    return place


class _Sizing(bt.CommInfoBase):
    """What sizers and `order_target_*` ask about one symbol."""

    params: ClassVar[Any] = {
        "stocklike": True,
        "commtype": bt.CommInfoBase.COMM_PERC,
        "percabs": True,
    }

    def __init__(self, broker: "Broker", column: int) -> None:
        super().__init__()
        self.p.commission = broker.ledger.context.account.commission("buy")
        holding = broker.ledger.state.holdings[column]
        self._lots = float(holding["lot"]), float(holding["min_order"])
        self._factor, self._column = broker.factor, column

    def getsize(self, price: float, cash: float) -> float:
        """The units that `cash` buys, in whole raw lots."""
        factor = self._factor(self._column)
        # backtrader's own division where it applies. A factor makes a round number inexact.
        shares = cash // price if factor == 1 and self._lots[0] else cash * factor / price
        return _plain(_whole_lots(shares, *self._lots) / factor) if shares > 0 else 0


class Broker(bt.brokers.BackBroker):
    """Keeps backtrader's order types, lifetimes and notifications."""

    setcash = set_cash = _refused("setcash", "Give the account's cash.")
    add_cash = _refused("add_cash", "A deposit would be counted as a return.")
    setcommission = _refused("setcommission", "Give the account's commission_bps.")
    addcommissioninfo = _refused("addcommissioninfo", "Give the account's fees.")
    set_slippage_perc = _refused("set_slippage_perc", "Give the account's slippage_bps.")
    set_slippage_fixed = _refused("set_slippage_fixed", "Give the account's slippage_bps.")
    set_filler = _refused("set_filler", "Give the account's volume_cap.")
    set_coc = _refused("set_coc", "Cheat-on-close fills at a price that has already gone.")
    set_coo = _refused("set_coo", "Cheat-on-open shows a bar before it has happened.")

    def __init__(self, ledger: Ledger, calendar: Calendar, feeds: list[Feed]) -> None:
        super().__init__()
        self.ledger, self._calendar, self._feeds = ledger, calendar, feeds
        self.p.cash = ledger.context.account.cash
        self._factors: Any = ledger.bars.factor.data
        self._matcher = Matcher(ledger.bars, ledger.context.market.dates)
        self._sizings: dict[int, _Sizing] = {}
        self._open: dict[int, Order] = {}
        self._unaccepted: deque[Order] = deque()
        self.changes: Changes = []
        # Without shorts, cash is a tighter bound than exposure.
        self._goes_short = False

    def factor(self, column: int) -> float:
        return self._factors[max(self._calendar.row, 0), column]

    def getcommissioninfo(self, data: Feed) -> _Sizing:
        if data.column not in self._sizings:
            self._sizings[data.column] = _Sizing(self, data.column)
        return self._sizings[data.column]

    def get_value(self, datas: Any = None, mkt: bool = False, lever: bool = False) -> float:
        if datas is None:
            return self._value - self.cash if mkt else self._value
        value = 0.0
        for data in datas:
            if size := self.positions[data].size:
                value += size * data.close[0]
        return value if len(datas) == 1 else self.cash + value

    getvalue = get_value

    def get_orders_open(self, safe: bool = False) -> list[Order]:
        accepted = [order for order in self._open.values() if order.status != Order.Submitted]
        return [o.copy(o.status, copy(o.executed)) for o in accepted] if safe else accepted

    def orderstatus(self, order: Order) -> int:
        return self._open.get(order.ref, order).status

    def waiting(self) -> Iterator[tuple[int, float]]:
        """The column and signed raw shares of each market order that is due at the next open."""
        return self._at_market(self._open.values())

    def _at_market(self, orders: Iterable[Order]) -> Iterator[tuple[int, float]]:
        for order in orders:
            if order.exectype == Order.Market and order.active():
                yield order.data.column, order.executed.remsize * self.factor(order.data.column)

    def cancel(self, order: Order | None, bracket: bool = False) -> bool:
        """Also works on the bar that the order was made on."""
        if order is None or order.ref not in self._open:
            return False
        self._end(self._open[order.ref], Order.Canceled)
        return True

    def notify(self, order: Order) -> None:
        status = order.status
        self.changes += order, status, order.executed.clone() if status == _PARTIAL else None

    def next(self) -> None:
        row, ledger = self._calendar.row, self.ledger
        if row > ledger.context.start:
            if self._open:
                self._check_settings()
            self.mirror(ledger.open(row, more_orders=bool(self._open)))
            if self._open:
                self._work_orders(row)
        self.mirror(ledger.close(row))
        self.cash, self._value = ledger.cash, ledger.equity
        self._fundval = self._value / self._fundshares

    def mirror(self, entries: list[Fill]) -> None:
        """Show the ledger's own trades, for targets, exits and settlements, as orders."""
        for entry in entries:
            shares, column, reason = entry.shares, entry.symbol, entry.reason
            if shares:
                size = _plain(shares / self.factor(column))
                order = Order.market(self.cerebro.strategy, self._feeds[column], size, None)
                if reason:
                    order.info.reason = Reason(reason).words
                self._book(order, entry, done=True)

    buy, sell = _placing(1), _placing(-1)

    def _admit(self, order: Order, oco: Order | None, parent: Order | None, transmit: bool) -> None:
        orphan = parent is not None and parent.status > Order.Completed
        listed = self._calendar.row >= order.data.first
        if orphan or not listed or not isfinite(order.size) or self._value <= 0:
            order.status = Order.Rejected
            self.notify(order)
            return
        if oco is not None and oco.ref in self._open:
            _make_rivals(self._open[oco.ref], order)
        if parent is not None:
            order.parent = parent = self._open.get(parent.ref, parent)
            if parent.children:
                _make_rivals(parent.children[0], order)
            parent.children += (order,)
            order._active = parent.status == Order.Completed
        self._open[order.ref] = order
        if transmit:
            for member in (order,) if parent is None else (parent, *parent.children):
                self._submit(member)

    def _submit(self, order: Order) -> None:
        if order.status == Order.Created:
            order.status, order.plen = Order.Submitted, self._calendar.row + 1 - order.data.first
            self._unaccepted.append(order)
            self.orders.append(order)
            self.notify(order)

    def _due(self) -> list[Order]:
        return list(self._open.values())

    def _check_settings(self) -> None:
        """What the setters refuse is refused when it is written directly, too."""
        for name, setter in _SETTERS.items():
            if getattr(self.p, name):
                getattr(self, setter)()
        if self.cash != self.ledger.cash:
            self.set_cash()

    def _work_orders(self, row: int) -> None:
        """Fill in the order of time, and sales first, so no fill rests on a later one's cash."""
        while self._unaccepted:
            order = self._unaccepted.popleft()
            if order.status == Order.Submitted:
                order.status = Order.Accepted
                self.notify(order)
        due, matcher = [], self._matcher
        for order in matcher.within_reach(self._due(), row):
            if order.status == Order.Created or order.ref not in self._open:
                continue
            if order.valid and order.expire():
                self._end(order, Order.Expired)
            elif order._active and (match := matcher.match(order, row)):
                due.append(match)
        if self._goes_short:
            self.ledger.expect(self._at_market(order for *_, order, _ in due))
        heapify(due)
        while due:
            when, _, _, order, price = heappop(due)
            if order.ref in self._open:
                self._fill(order, row, price)
                if order.children and not order.alive():
                    for match in matcher.exits_after(order, row, when, price):
                        heappush(due, match)

    def _fill(self, order: Order, row: int, price: float) -> None:
        column, size, kind = order.data.column, order.executed.remsize, order.exectype
        factor, room = self._factors[row, column], inf
        if kind in _LIMITED:
            limit = order.created.price if kind == Order.Limit else order.created.pricelimit
            room = abs(limit / factor - price)
        elif kind in STOPS:
            # A stop that is reached but blocked is a market order from then on.
            order.triggered, order.trigger = True, None
        if (parent := order.parent) is not None and parent.size * size < 0:
            # An exit covers only what its entry bought and its rivals have not sold.
            left = sum(member.executed.size for member in (parent, *parent.children))
            size = min(size, -left, key=abs)
        entry = self.ledger.fill(row, column, float(size * factor), price, room)
        reason = entry.reason
        if reason:
            order.info.reason = Reason(reason).words
        if entry.shares:
            self._book(order, entry, done=reason not in RETRIED)
        elif reason not in RETRIED:
            funds = reason in (Reason.NOT_ENOUGH_CASH, Reason.GROSS_EXPOSURE_LIMIT)
            self._end(order, Order.Margin if funds else Order.Rejected)

    def _book(self, order: Order, entry: Fill, done: bool) -> None:
        """Write a fill into backtrader's position and order. A cut order still completes."""
        row, column, fee = entry.row, entry.symbol, entry.fee
        data, factor = order.data, self._factors[row, column]
        position = self.positions[data]
        size = _plain(entry.shares / factor) if entry.held else -position.size
        price, cost = entry.price * factor, position.price
        total, mean, opened, closed = position.update(size, price, self._calendar.datetimes[row])
        closing_fee = fee * closed / size
        executed = order.executed
        bit = OrderExecutionBit(
            self._calendar.numbers[row], size, price,
            closed, -closed * cost, closing_fee,
            opened, opened * price, fee - closing_fee,
            closed * (cost - price), total, mean,
        )  # fmt: skip
        executed.addbit(bit)
        order.comminfo = self._sizings.get(column) or self.getcommissioninfo(data)
        order.status = Order.Completed if done else Order.Partial
        if done:
            executed.remsize = 0
            self._open.pop(order.ref, None)
        self.notify(order)
        if (order.rivals or order.children or order.parent is not None) and (
            done or order.parent is None
        ):
            self._release(order)

    def _end(self, order: Order, status: int) -> None:
        del self._open[order.ref]
        order.status, order.executed.dt = status, order.data.datetime[0]
        self.notify(order)
        self._release(order)

    def _release(self, order: Order) -> None:
        """Cancel an order's rivals, and once it has ended, start or cancel its bracket's exits."""
        for rival in order.rivals or ():
            if rival is not order:
                self.cancel(rival)
        if order.alive():
            return
        for child in order.children:
            if order.executed.size:
                child.activate()
            else:
                self.cancel(child)
        if order.parent is not None:
            self.cancel(order.parent)


def _make_rivals(first: Order, second: Order) -> None:
    first.rivals = first.rivals or [first]
    if second.rivals is not first.rivals:
        first.rivals.append(second)
        second.rivals = first.rivals


def _plain(size: float) -> float:
    """A whole size as an int, which is what strategies written for backtrader expect."""
    return int(size) if size % 1 == 0 else size
