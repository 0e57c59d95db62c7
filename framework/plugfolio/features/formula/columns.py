"""What a name in a formula reads from the market."""

from collections.abc import Callable
from functools import partial

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.errors import InputError, suggest

# A mean price this far from the close, in logs, shows that amount and volume have unlike units.
_FURTHEST_VWAP = 0.5
# A market without one of these groupings uses the next that it has.
_COARSER = {"subindustry": ("industry", "sector"), "industry": ("sector",), "sector": ("industry",)}


def _vwap(price: Floats, close: Floats, factor: Floats) -> Floats:
    return np.where(np.abs(np.log(price / close)) < _FURTHEST_VWAP, price * factor, np.nan)


def _vwap_from_amount(amount: Floats, volume: Floats, close: Floats, factor: Floats) -> Floats:
    return _vwap(amount / volume, close, factor)


# The ways to work out a name, in order of choice: a function, and the columns that it takes.
_RECIPES: dict[str, list[tuple[Callable[..., Floats], str]]] = {
    "volume": [(np.divide, "volume factor")],
    "raw_volume": [(np.asarray, "volume")],
    "vwap": [
        (_vwap, "vwap raw_close factor"),
        (_vwap_from_amount, "amount volume raw_close factor"),
    ],
    "amount": [(np.asarray, "amount"), (np.multiply, "volume raw_close")],
    "cap": [
        (np.asarray, "cap"),
        (np.asarray, "market_cap"),
        (np.multiply, "total_shares raw_close"),
        (np.multiply, "float_shares raw_close"),
    ],
}
_REMEDIES = {
    "vwap": "It needs a column vwap, or amount and volume; (high + low + close) / 3 can stand in.",
    "cap": "It needs a column market_cap, total_shares or float_shares.",
    **dict.fromkeys(("volume", "raw_volume", "amount"), "It needs a column volume."),
    **dict.fromkeys(_COARSER, 'Add sectors = "sectors.csv" to the study.'),
}


def reader(market: Market, name: str, as_group: bool) -> Callable[..., Floats]:
    """How to get `name`, given a way to read the market's columns. Case is ignored."""
    folded = name.casefold()
    by_folded = {column.casefold(): column for column in reversed(market.columns)}
    for function, columns in _RECIPES.get(folded, ()):
        if all(column in by_folded for column in columns.split()):
            if function is _vwap_from_amount and not market.true_levels:
                raise InputError(
                    "the prices may be adjusted for later splits, which amount over volume would "
                    'then foretell. If they are as they traded, set adjusted = "none".'
                )
            return partial(_worked_out, function, [by_folded[c] for c in columns.split()])
    choices = (folded, *_COARSER.get(folded, ())) if as_group else (folded,)
    found = name if market.has(name) else next(filter(None, map(by_folded.get, choices)), None)
    if found is None:
        hint = _REMEDIES.get(folded) or suggest(name, {*market.columns, *_RECIPES})
        raise InputError(f'the market has no column "{name}". {hint}')
    if found in market.labels and not as_group:
        raise InputError(f'"{name}" is text. It can only be a group, as in group_rank(x, {name}).')
    return partial(_worked_out, np.asarray, [found])


def _worked_out(
    function: Callable[..., Floats], columns: list[str], read: Callable[[str], Floats]
) -> Floats:
    values = function(*map(read, columns))
    values[np.isinf(values)] = np.nan
    return values
