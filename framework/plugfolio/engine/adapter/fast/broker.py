"""`LeanBroker`: backtrader's broker, with cheaper orders and a cheaper daily valuation.

Matching, margin checks, slippage and the booking of fills are all backtrader's own.
"""

from datetime import datetime
from math import isfinite
from typing import Any

import backtrader as bt
from backtrader.brokers import BackBroker
from backtrader.order import OrderData

from plugfolio.engine.adapter.mixins import inherits, mix_in, mix_out

_new = object.__new__
_VALUATION = (
    *("getvaluesize", "profitandloss", "get_leverage", "cashadjust"),
    *("get_credit_interest", "_get_credit_interest"),
)


def _placing(kind: Any) -> Any:
    """`buy` or `sell`. An order has its terms as attributes, to spare a search at each read."""

    def place(
        self: Any,
        owner: Any,
        data: Any,
        size: float,
        price: float | None = None,
        plimit: float | None = None,
        exectype: int | None = None,
        valid: Any = None,
        tradeid: int = 0,
        oco: Any = None,
        trailamount: float | None = None,
        trailpercent: float | None = None,
        parent: Any = None,
        transmit: bool = True,
        histnotify: bool = False,
        _checksubmit: bool = True,
        **info: Any,
    ) -> Any:
        order, params = _new(kind), _new(kind.params)
        params.__dict__ = terms = {
            "owner": owner,
            "data": data,
            "size": size,
            "price": price,
            "pricelimit": plimit,
            "exectype": exectype,
            "valid": valid,
            "tradeid": tradeid,
            "trailamount": trailamount,
            "trailpercent": trailpercent,
            "parent": parent,
            "transmit": transmit,
            "histnotify": histnotify,
        }
        order.__dict__ = {**terms, "p": params, "params": params}
        order.__init__()
        if info:
            order.addinfo(**info)
        self._ocoize(order, oco)
        return self.submit(order, _checksubmit)

    return place


class LeanBroker:
    """Mixed into a `BackBroker` for the length of the loop, once the feeds are on their cursors."""

    buy, sell = _placing(bt.BuyOrder), _placing(bt.SellOrder)

    def begin(self: Any, feeds: list[Any]) -> None:
        # A price of NaN spoils the account's value even where nothing is held.
        closes = [feed.close.array for feed in feeds]
        self._priced = all(len(close) and isfinite(sum(close)) for close in closes)
        self._schemes, self._plain, self._watched = {}, False, []

    def end(self: Any) -> None:
        for position, *_ in self._watched:
            position.end()
        del self._priced, self._schemes, self._plain, self._watched
        mix_out(self)

    def notify(self: Any, order: Any) -> None:
        executed = order.executed
        executed.p1, executed.p2 = executed.p2, len(executed.exbits)
        twin, filled = _new(type(order)), _new(OrderData)
        filled.__dict__ = executed.__dict__.copy()
        twin.__dict__ = terms = order.__dict__.copy()
        terms["executed"] = filled
        self.notifs.append(twin)

    def next(self: Any) -> None:
        if self.comminfo != self._schemes:
            self._schemes = dict(self.comminfo)
            self._plain = self._priced and all(map(_is_plain, self._schemes.values()))
            self._watch()
        if not (self._plain and self.p.shortcash) or (
            self._cash_addition or self._fundhist or self._userhist
        ):
            BackBroker.next(self)
            return
        # No interest is due, but charging none makes a whole number a float.
        self.cash -= 0.0
        if self.pending or self.submitted or self._toactivate:
            self._work_orders()
        if len(self.positions) != len(self._watched):
            self._watch()
        # The terms are added in backtrader's order, so that the sums round as its own do.
        levered = unlevered = unrealized = 0.0
        for position, closes, cursor, scheme in self._watched:
            if size := position.size:
                position.row = row = cursor.row
                position.adjbase = close = closes[row]
                value, gain = size * close, size * (close - position.price) * scheme.mult
                levered += value
                unrealized += gain
                if value > 0:
                    unlevered = unlevered + (value - gain) / scheme.leverage + gain
                else:
                    unlevered += value
        self._value = value = self.cash + unlevered
        self._fundval = value / self._fundshares
        self._valuemkt, self._valuemktlever = unlevered, levered
        self._valuelever, self._unrealized = self.cash + levered, unrealized
        self._leverage = levered / (unlevered or 1.0)

    def _work_orders(self: Any) -> None:
        while self._toactivate:
            self._toactivate.popleft().activate()
        if self.submitted and self.p.checksubmit:
            self.check_submitted()
        pending = self.pending
        # None marks the end of this bar's orders, as a fill may cancel some of them.
        pending.append(None)
        while (order := pending.popleft()) is not None:
            if order.valid and order.expire():
                self.notify(order)
                self._ococheck(order)
                self._bracketize(order, cancel=True)
                continue
            if order._active:
                self._try_exec(order)
            if order.status <= _PARTIAL or not order._active:
                pending.append(order)
            elif order.status == _COMPLETED:
                self._bracketize(order)

    def _watch(self: Any) -> None:
        self._watched = []
        for feed, position in self.positions.items():
            if not isinstance(position, _DatedPosition):
                mix_in(position, _DatedPosition)
                position.dates = feed.lines.datetime
            close = feed.close
            scheme = self.getcommissioninfo(feed).p
            self._watched.append((position, close.array, close._cursor, scheme))


_PARTIAL, _COMPLETED = bt.Order.Partial, bt.Order.Completed


class _DatedPosition:
    """backtrader dates each open position on each bar. This works the date out when it is read."""

    # The row of the last valuation, unless the date was set since.
    row: int | None = None
    dates: Any

    @property
    def datetime(self) -> datetime | None:
        if self.row is None:
            return vars(self).get("datetime")
        return self.dates.datetime(self.row - self.dates.idx)

    @datetime.setter
    def datetime(self, moment: Any) -> None:
        self.row, self.__dict__["datetime"] = None, moment

    def end(self) -> None:
        self.datetime = self.datetime
        del self.row, self.dates
        mix_out(self)


def _is_plain(scheme: Any) -> bool:
    """Whether it values a position as shares, and charges no interest."""
    return (
        isinstance(scheme, bt.CommInfoBase)
        and inherits(scheme, bt.CommInfoBase, *_VALUATION)
        and bool(scheme._stocklike)
        and not scheme._creditrate
    )
