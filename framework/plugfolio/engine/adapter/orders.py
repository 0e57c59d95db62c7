"""backtrader's orders, made cheap: building and copying them is most of a stock backtest."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import backtrader as bt
from backtrader.order import OrderData
from backtrader.utils import AutoOrderedDict

_new = object.__new__
_UNSET: Any = None
_ZERO: float = 0


class OrderTerms(OrderData):
    """What was asked or what has filled. Fields keep the class's value until they are set."""

    dt = margin = _UNSET
    size = remsize = psize = pprice = p1 = p2 = _ZERO
    price = pricelimit = pclose = _plimit = value = comm = pnl = 0.0
    trailamount = trailpercent = 0.0

    exbits: Sequence[Any] = ()

    def clone(self) -> "OrderTerms":
        self.markpending()
        twin = _new(OrderTerms)
        twin.__dict__ = self.__dict__.copy()
        return twin


class MarketTerms(OrderTerms):
    """What a market order asked."""

    _plimit = trailamount = trailpercent = _UNSET


class Trigger(NamedTuple):
    """The price that a plain stop or limit waits for, and whether the market must fall to it."""

    column: int
    price: float
    falls: bool


class Order(bt.Order):
    """An order of either side. `market` makes the common kind without backtrader's metaclass."""

    price = pricelimit = valid = oco = trailamount = trailpercent = parent = _UNSET
    broker = comminfo = pannotated = _plimit = _UNSET
    simulated = histnotify = triggered = False
    transmit = _active = True
    exectype = bt.Order.Market
    tradeid = position = 0
    # Orders that end when this one fills or ends, itself among them.
    rivals: list["Order"] | None = None
    children: tuple["Order", ...] = ()
    trigger: Trigger | None = None

    def __init__(self, side: int) -> None:
        self.ordtype = side
        self.__dict__.update(self.p._getkwargs())
        super().__init__()
        self.executed = _unfilled(self.size)
        if self.exectype in (self.Stop, self.Limit) and not self.valid:
            falls = self.isbuy() == (self.exectype == self.Limit)
            self.trigger = Trigger(self.data.column, self.created.price, falls)

    @classmethod
    def market(cls, owner: bt.Strategy, data: Any, size: float, price: float | None) -> "Order":
        """A market order for signed `size`, with nothing attached."""
        order = _new(_MarketOrder)
        order.ref, order.status = next(cls.refbasis), cls.Created
        order.ordtype = cls.Buy if size > 0 else cls.Sell
        order.owner, order.data, order.size, order.price = owner, data, size, price
        order.made_at, order.last_close = data.datetime[0], data.close[0]
        order.executed = _unfilled(size)
        return order

    def copy(self, status: int, executed: OrderTerms) -> "Order":
        twin = _new(type(self))
        twin.__dict__ = self.__dict__.copy()
        # Shared, so that `addinfo` reaches the notifications that were made before it.
        twin.status, twin.executed, twin.info = status, executed, self.info
        return twin

    def alive(self) -> bool:
        return self.status <= self.Partial


# Three entries for each change: the order, the status that it took, and a copy of what had filled
# if more may follow. The list is flat because the garbage collector would visit every tuple.
Changes = list[Any]


def notices(changes: Changes) -> Iterator[Order]:
    """A copy of each order as it was at each change."""
    for order, status, executed in zip(changes[::3], changes[1::3], changes[2::3], strict=True):
        if executed is None:
            executed = _unfilled(order.size) if status < Order.Partial else order.executed.clone()
        yield order.copy(status, executed)


class _MarketOrder(Order):
    """Is its own `params`, and gets its `created` and its `info` when they are first used."""

    dteos = 0.0

    @property
    def p(self) -> "_MarketOrder":
        return self

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"An order has no attribute {name!r}")

    @cached_property
    def created(self) -> MarketTerms:
        asked = _new(MarketTerms)
        asked.dt, asked.size, asked.pclose = self.made_at, self.size, self.last_close
        asked.price = asked.pricelimit = self.price or asked.pclose
        return asked

    @cached_property
    def info(self) -> AutoOrderedDict:
        return AutoOrderedDict()


# In the class's body, backtrader's metaclass would take this for a list of parameters.
_MarketOrder.params = _MarketOrder.p


def _unfilled(size: float) -> OrderTerms:
    terms = _new(OrderTerms)
    terms.remsize, terms.exbits = size, []
    return terms
