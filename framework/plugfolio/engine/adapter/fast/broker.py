"""`LeanBroker`: backtrader's broker, with cheaper orders and a cheaper daily valuation."""

from datetime import datetime
from math import isfinite
from typing import Any

import backtrader as bt
from backtrader.brokers import BackBroker

from plugfolio.engine.adapter.fast import market_orders
from plugfolio.engine.adapter.fast.market_orders import QUICK
from plugfolio.engine.adapter.mixins import inherits, mix_in, mix_out

_new = object.__new__
_PARTIAL, _COMPLETED = bt.Order.Partial, bt.Order.Completed
# By an order's class and type: True if it waits for the price to fall, and False for a rise.
_FALLS = {
    bt.BuyOrder: {bt.Order.Limit: True, bt.Order.Stop: False},
    bt.SellOrder: {bt.Order.Limit: False, bt.Order.Stop: True},
}
_VALUATION = (
    *("getvaluesize", "profitandloss", "get_leverage", "cashadjust", "getcommission"),
    *("confirmexec", "get_credit_interest", "_get_credit_interest", "stocklike", "margin"),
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

    notifs: Any
    _schemes: dict[Any, Any]
    # By feed: its position, closes, cursor, commission's settings and commission.
    _watched: dict[Any, tuple[Any, ...]]

    buy, sell = _placing(bt.BuyOrder), _placing(bt.SellOrder)

    def begin(self: Any, feeds: list[Any]) -> None:
        # A price of NaN spoils the account's value even where nothing is held.
        closes = [feed.close.array for feed in feeds]
        self._priced = all(len(close) and isfinite(sum(close)) for close in closes)
        self._apart = all(feed._compensate is None for feed in feeds)
        self._schemes, self._plain, self._watched = {}, False, {}

    def end(self: Any) -> None:
        for position, *_ in self._watched.values():
            position.end()
        del self._priced, self._apart, self._schemes, self._plain, self._watched
        mix_out(self)

    def get_value(self: Any, datas: Any = None, mkt: bool = False, lever: bool = False) -> float:
        if datas is None:
            return BackBroker.get_value(self, None, mkt, lever) if mkt or lever else self._value
        usual = self._plain and self.comminfo == self._schemes and self.p.shortcash
        if usual and len(datas) == 1 and not (lever or self._cash_addition):
            for feed in datas:
                if found := self._watched.get(feed):
                    position, closes, cursor, _, _ = found
                    return position.size * closes[cursor.row]
        return BackBroker.get_value(self, datas, mkt, lever)

    getvalue = get_value

    def notify(self: Any, order: Any) -> None:
        terms = order.__dict__.copy()
        executed = terms["executed"]
        executed.p1, executed.p2 = executed.p2, len(executed.exbits)
        twin, terms["executed"] = _new(type(order)), _new(type(executed))
        twin.__dict__, terms["executed"].__dict__ = terms, executed.__dict__.copy()
        self.notifs.append(twin)

    def next(self: Any) -> None:
        if self.comminfo != self._schemes:
            self._schemes = dict(self.comminfo)
            self._plain = self._priced and all(map(_is_plain, self._schemes.values()))
            for feed in self.positions:
                self._watch(feed)
        if not (self._plain and self.p.shortcash) or (
            self._cash_addition or self._fundhist or self._userhist
        ):
            BackBroker.next(self)
            return
        # No interest is due, but charging none makes a whole number a float.
        self.cash -= 0.0
        watched = self._watched
        if self.submitted or self._toactivate or (self.pending and not _all_rest(self.pending)):
            self._work_orders()
        if len(self.positions) != len(watched):
            self._watch_new()
        # The terms are added in backtrader's order, so that the sums round as its own do.
        levered = unlevered = unrealized = 0.0
        for position, closes, cursor, scheme, _ in watched.values():
            if size := position.size:
                position.row = row = cursor.row
                position.adjbase = close = closes[row]
                value, gain = size * close, size * (close - position.price) * scheme.mult
                levered += value
                unrealized += gain
                if value > 0.0:
                    unlevered = unlevered + (value - gain) / scheme.leverage + gain
                else:
                    unlevered += value
        cash = self.cash
        self._value = value = cash + unlevered
        self._fundval = value / self._fundshares
        self._valuemkt, self._valuemktlever = unlevered, levered
        self._valuelever, self._unrealized = cash + levered, unrealized
        self._leverage = levered / (unlevered or 1.0)

    def _work_orders(self: Any) -> None:
        while self._toactivate:
            self._toactivate.popleft().activate()
        settings, pending = self.p, self.pending
        quick = self._apart and not (settings.coc or settings.coo or settings.filler is not None)
        if self.submitted and settings.checksubmit:
            # The order in which positions were first asked for is the order of their valuation.
            if len(self.positions) != len(self._watched):
                self._watch_new()
            if quick and QUICK.issuperset(map(type, self.submitted)):
                market_orders.check(self)
            else:
                self.check_submitted()
        # None marks the end of this bar's orders, as a fill may cancel some of them.
        pending.append(None)
        while (order := pending.popleft()) is not None:
            terms = order.__dict__
            if type(order) in QUICK:
                if quick and terms["data"] in self._watched:
                    market_orders.fill(self, order, terms)
                else:
                    self._try_exec(order)
            elif order.valid and order.expire():
                self.notify(order)
                self._ococheck(order)
                self._bracketize(order, cancel=True)
                continue
            elif not terms["_active"]:
                pending.append(order)
                continue
            else:
                self._try_exec(order)
            if terms["status"] <= _PARTIAL:
                pending.append(order)
            elif terms["status"] == _COMPLETED:
                self._bracketize(order)

    def _watch_new(self: Any) -> None:
        for feed in self.positions:
            if feed not in self._watched:
                self._watch(feed)

    def _watch(self: Any, feed: Any) -> tuple[Any, ...]:
        position, close, scheme = self.positions[feed], feed.close, self.getcommissioninfo(feed)
        if not isinstance(position, _DatedPosition):
            mix_in(position, _DatedPosition)
            position.dates = feed.lines.datetime
        self._watched[feed] = found = position, close.array, close._cursor, scheme.p, scheme
        return found


def _all_rest(orders: Any) -> bool:
    """Whether each is a stop or a limit, with no expiry, that this bar does not touch."""
    for order in orders:
        terms, types = order.__dict__, _FALLS.get(type(order))
        if types is None or terms.get("valid", True):
            return False
        if not terms["_active"]:
            continue
        if (falls := types.get(terms["exectype"])) is None:
            return False
        lines, price = terms["data"].__dict__, terms["created"].price
        opening = lines["open"]
        row = opening._cursor.row
        if falls:
            if not opening.array[row] > price < lines["low"].array[row]:
                return False
        elif not opening.array[row] < price > lines["high"].array[row]:
            return False
    return True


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
