"""Whether a strategy hears of its orders. Announcing them to nobody would only cost time."""

from types import CodeType, FunctionType

import backtrader as bt

# The hooks that hear of orders and trades, and the lists in which backtrader keeps them.
_LISTENERS = (
    "notify_order",
    "notify_trade",
    "_notify",
    "orders",
    "_orders",
    "_trades",
    "_orderspending",
    "_tradespending",
)


def listens(strategy: bt.Strategy) -> bool:
    """Whether anything could read an order or a trade that the broker announces."""
    if strategy.analyzers or len(strategy.getobservers()) > 1:
        return True
    names = {name for name in vars(strategy) if name.startswith("notify")}
    for kind in set(type(strategy).__mro__) - set(bt.Strategy.__mro__):
        names |= vars(kind).keys()
        for member in vars(kind).values():
            if isinstance(member, FunctionType):
                names |= _names_used(member.__code__)
    return not names.isdisjoint(_LISTENERS)


def _names_used(code: CodeType) -> set[str]:
    inner = (_names_used(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)
