"""A short cut for the commonest order: at market, for plain shares, with nothing attached.

It leaves the broker's lists as backtrader would, so that backtrader's own code can take such an
order over at any step. Each sum is made in backtrader's order, so that it rounds the same.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import backtrader as bt
from backtrader.order import OrderBase, OrderExecutionBit
from backtrader.utils import AutoOrderedDict

from plugfolio.engine.adapter.mixins import inherits
from plugfolio.engine.adapter.orders import MarketTerms, OrderTerms

_new: Any = object.__new__
_SUBMITTED, _ACCEPTED = bt.Order.Submitted, bt.Order.Accepted
_PARTIAL, _COMPLETED = bt.Order.Partial, bt.Order.Completed


class _Quick:
    """The order's terms that are always the same, and those that are worked out when read."""

    pricelimit = _plimit = valid = oco = trailamount = trailpercent = parent = None
    broker = comminfo = None
    simulated = histnotify = triggered = False
    transmit = _active = True
    exectype, tradeid, position, _limitoffset = bt.Order.Market, 0, 0, 0.0

    @property
    def dteos(self: Any) -> float:
        """The end of the session in which it was made."""
        made, end = self.data.num2date(self.created.dt), self.data.p.sessionend
        ends = made.combine(made, end.replace(tzinfo=None))
        return self.data.date2num(ends + timedelta(days=ends < made))


class BuyOrder(bt.BuyOrder, _Quick): ...


class SellOrder(bt.SellOrder, _Quick): ...


def _params_of(order: Any) -> Any:
    params, state = _new(bt.Order.params), order.__dict__
    # An order that is being unpickled is asked for its params while it is still empty.
    if state:
        params.owner, params.data = state["owner"], state["data"]
        params.size, params.price = abs(state["size"]), state["price"]
    return params


QUICK: frozenset[Any] = frozenset((BuyOrder, SellOrder))
for _kind in QUICK:
    # In the class's body, backtrader's metaclass would take this for a list of parameters.
    _kind.p = _kind.params = property(_params_of)


@contextmanager
def quick_orders(strategy: Any) -> Iterator[None]:
    """Give the strategy quicker forms of the methods that it has not overridden."""
    positions, own = strategy.broker.positions, vars(strategy)

    def getposition(data: Any = None, broker: Any = None) -> Any:
        if broker is None or broker is own["broker"]:
            return positions[own["datas"][0] if data is None else data]
        return bt.Strategy.getposition(strategy, data, broker)

    methods = {
        "buy": _placing(strategy, BuyOrder, bt.Strategy.buy),
        "sell": _placing(strategy, SellOrder, bt.Strategy.sell),
        "getposition": getposition,
    }
    methods = {
        name: quick for name, quick in methods.items() if inherits(strategy, bt.Strategy, name)
    }
    own |= methods
    try:
        yield
    finally:
        for name, quick in methods.items():
            if own.get(name) is quick:
                del own[name]


def _placing(strategy: Any, kind: type, usual: Callable[..., Any]) -> Callable[..., Any]:
    broker, own, buys = strategy.broker, vars(strategy), kind is BuyOrder
    # Each feed's cursor, dates and closes.
    bars = {f: (f.close._cursor, f.datetime.array, f.close.array) for f in strategy.cerebro.datas}

    def place(
        data: Any = None, size: Any = None, price: Any = None, *more: Any, **terms: Any
    ) -> Any:
        feed = own["datas"][0] if data is None else data
        if more or terms or not broker.p.checksubmit or (found := bars.get(feed)) is None:
            return usual(strategy, data, size, price, *more, **terms)
        if size is None:
            size = strategy.getsizing(feed, isbuy=buys)
        if not size:
            return None
        size = abs(size) if buys else -abs(size)
        cursor, dates, closes = found
        row, ref = cursor.row, next(OrderBase.refbasis)
        asked, executed, unfilled = _new(MarketTerms), _new(OrderTerms), _new(OrderTerms)
        asked.dt, asked.size, asked.pclose = dates[row], size, closes[row]
        asked.price = asked.pricelimit = price or closes[row]
        executed.remsize = unfilled.remsize = size
        executed.exbits = unfilled.exbits = []
        order, notice = _new(kind), _new(kind)
        notice.__dict__ = state = {
            "ref": ref,
            "status": _SUBMITTED,
            "owner": strategy,
            "data": feed,
            "size": size,
            "price": price,
            "created": asked,
            "executed": unfilled,
            "info": AutoOrderedDict(),
            "plen": row + 1,
        }
        order.__dict__ = state = state.copy()
        state["executed"] = executed
        broker._ocos[ref], broker._ocol[ref], broker._pchildren[ref] = ref, [ref], deque((order,))
        broker.submitted.append(order)
        broker.orders.append(order)
        broker.notifs.append(notice)
        return order

    return place


def check(broker: Any) -> None:
    """Accept each submitted order that the cash would cover at its price, after those before it."""
    cash, submitted, watched = broker.cash, broker.submitted, broker._watched
    held: dict[Any, float] = {}
    while submitted:
        order = submitted.popleft()
        state = order.__dict__
        feed, executed, price = state["data"], state["executed"], state["created"].price
        position, _, cursor, _, scheme = watched.get(feed) or broker._watch(feed)
        before = held.get(feed, position.size)
        held[feed] = before + executed.remsize
        closed, opened = _split(before, executed.remsize)
        if closed:
            cash += _unlevered(-closed * price, scheme)
            cash -= scheme._getcommission(closed, price, True)
        if opened:
            cash -= _unlevered(opened * price, scheme)
            cash -= scheme._getcommission(opened, price, True)
        if cash >= 0.0:
            state["status"], state["plen"], state["pannotated"] = _ACCEPTED, cursor.row + 1, None
            broker.pending.append(order)
            notice, unfilled = _new(type(order)), _new(OrderTerms)
            unfilled.remsize, unfilled.exbits = executed.remsize, executed.exbits
            notice.__dict__ = {**state, "executed": unfilled}
            broker.notifs.append(notice)
        else:
            _refuse(broker, order)


def fill(broker: Any, order: Any, state: dict[str, Any]) -> None:
    """Fill at the open of a bar later than the order's own."""
    feed, executed = state["data"], state["executed"]
    position, _, cursor, settings, scheme = broker._watched[feed]
    row, cost = cursor.row, position.price
    if (now := position.dates.array[row]) <= state["created"].dt:
        return
    price = feed.open.array[row]
    if broker.p.slip_open:
        slip, bound = (
            (broker._slip_up, feed.high) if order.isbuy() else (broker._slip_down, feed.low)
        )
        if (price := slip(bound.array[row], price)) is None:
            return
    closed, opened = _split(position.size, executed.remsize)
    profit = -closed * (price - cost) * settings.mult
    closed_value = closed_fee = opened_value = opened_fee = 0.0
    if closed:
        closed_value = -closed * cost
        closed_fee = scheme._getcommission(closed, price, True)
        broker.cash = broker.cash + (_unlevered(closed_value, scheme) + profit) - closed_fee
    refused = None
    if opened:
        fee = scheme._getcommission(opened, price, True)
        if (cash := broker.cash - _unlevered(opened * price, scheme) - fee) < 0.0:
            # backtrader's record of the closing part shows the position that was asked for.
            refused, opened = position.pseudoupdate(executed.remsize, price), 0
        else:
            broker.cash, position.adjbase = cash, price
            opened_value, opened_fee = opened * price, fee
    if size := closed + opened:
        # The other calls only estimate. This one tells the commission that it is real.
        scheme._getcommission(size, price, False)
        after = position.update(size, price)
        position.row = row
        if closed and broker.d_credit and broker.p.int2pnl:
            closed_fee += broker.d_credit.pop(feed, 0.0)
        held, mean, _, _ = refused or after
        parts = closed, closed_value, closed_fee, opened, opened_value, opened_fee
        executed.addbit(OrderExecutionBit(now, size, price, *parts, profit, held, mean))
        executed.margin = settings.margin
        state["status"], state["comminfo"] = _PARTIAL if executed.remsize else _COMPLETED, scheme
        broker.notify(order)
        # With no rival and no exit there is nothing to cancel, and no need to search for it.
        ref = state["ref"]
        if len(broker._ocol.get(ref, ())) == len(broker._pchildren[ref]) == 1:
            del broker._ocol[ref]
        else:
            broker._ococheck(order)
    if refused:
        _refuse(broker, order)


def deliver(notice: Any) -> bool:
    """Give a notice to its strategy. False for any but the usual ones, which backtrader gives."""
    state = notice.__dict__
    own, executed = state["owner"].__dict__, state["executed"]
    if executed.size:
        feed, fill = state["data"], executed.exbits[-1]
        alone = len(executed.exbits) == executed.p2 - executed.p1 == 1
        if not alone or (fill.closed and fill.opened) or feed._compensate is not None:
            return False
        trades = own["_trades"][feed][notice.tradeid]
        if not trades or (fill.opened and trades[-1].isclosed):
            trades.append(bt.Trade(feed, notice.tradeid, own["_tradehistoryon"]))
        trade = trades[-1]
        trade.update(
            notice, fill.size, fill.price, fill.value, fill.comm, fill.pnl, state["comminfo"]
        )
        if trade.isclosed or trade.justopened:
            twin = _new(bt.Trade)
            twin.__dict__ = trade.__dict__.copy()
            own["_tradespending"].append(twin)
    own["_orderspending"].append(notice)
    return True


def _split(held: float, size: float) -> tuple[float, float]:
    """The parts of `size` that close a position and that open one."""
    after = held + size
    if not after:
        return size, 0
    if not held or (held > 0) == (size > 0):
        return 0, size
    return (size, 0) if (after > 0) == (held > 0) else (-held, after)


def _unlevered(value: float, scheme: Any) -> float:
    return value / scheme.p.leverage if value > 0 else value


def _refuse(broker: Any, order: Any) -> None:
    order.margin()
    broker.notify(order)
    broker._ococheck(order)
    broker._bracketize(order, cancel=True)
