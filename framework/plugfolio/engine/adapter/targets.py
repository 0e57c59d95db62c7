"""One pending target a symbol, for a strategy's `order_target_*` and `close`."""

from collections.abc import Callable
from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.orders import Order

# Is given the order of a target that a new one replaces.
Withdraw = Callable[[Any], object]


def replace_pending_targets(strategy: bt.Strategy, withdraw: Withdraw | None = None) -> None:
    """Make a new target cancel the symbol's last one, so that a halt does not pile them up."""
    pending: dict[tuple[int, Any], Order] = {}

    def replacing(method: Callable[..., Order | None], always: bool) -> Callable[..., Any]:
        def call(data: Any = None, *args: Any, **terms: Any) -> Order | None:
            if data is None or isinstance(data, str):
                data = strategy.data if data is None else strategy.getdatabyname(data)
            key = id(data), terms.get("exectype") or Order.Market
            last = pending.get(key)
            if last is not None and last.status <= Order.Partial and (always or _held_up(last)):
                (withdraw or strategy.broker.cancel)(last)
            order = method(data, *args, **terms)
            if order is not None:
                pending[key] = order
            return order

        return call

    strategy.order_target_size = replacing(strategy.order_target_size, always=True)
    strategy.order_target_value = replacing(strategy.order_target_value, always=True)
    # `close` is a target too, but backtrader's lifetimes hold unless the exchange intervened.
    strategy.close = replacing(strategy.close, always=False)


def _held_up(order: Order) -> bool:
    return order.exectype == Order.Market and order.status > Order.Submitted
