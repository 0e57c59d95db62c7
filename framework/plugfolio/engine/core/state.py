"""The arrays that the compiled trading rules read and write."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints

# One element of a structured array; compiled code reads its fields as attributes.
Record = Any


def _layout(floats: str, whole: str = "", flags: str = "") -> np.dtype[Any]:
    kinds = ((floats, "f8"), (whole, "i8"), (flags, "?"))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


# `order` is the standing order and `exit` its reason if a stop made it; `cost` is the mean entry
# price; `locked` was bought today under T+1; `traded` counts against this bar's volume cap;
# `closing` is the value that an order waiting at this open will close, left out of `gross`.
# The fields from `open` on, and `closed`, are copied from the `BarArrays` for the current bar.
HOLDING = _layout(
    "shares order factor cost locked traded closing weight rank lot min_order min_fee tick "
    "open upper lower volume_cap buy_tax sell_tax share_tax",
    "board exit closed",
    "watched stays shorts t_plus_one",
)
ACCOUNT = _layout(
    "cash equity gross borrowed buy_rate sell_rate flat_fee slippage borrow_rate max_gross "
    "recovery invested replace stop_loss take_profit volatility",
    "volatility_bars watching logged",
    "fractional",
)
FILL = _layout("shares price fee held", "row symbol reason")
TAX = _layout("buy sell per_share")


class BarArrays(NamedTuple):
    """The market as a broker meets it: raw prices, of shape (dates, symbols) unless noted."""

    open: Floats
    high: Floats
    low: Floats
    # These two keep their last traded value through a halt.
    close: Floats
    factor: Floats
    # 0 where a symbol can be traded, and else the `Reason` why not.
    closed: Ints
    # These three are empty where there is no such rule.
    upper: Floats
    lower: Floats
    volume_cap: Floats
    # (dates, boards) of TAX, and (dates,) of calendar days.
    taxes: NDArray[Any]
    day: Ints


class AccountState(NamedTuple):
    """One account while it trades."""

    account: NDArray[Any]
    holdings: NDArray[Any]
    # The symbols with a holding or an order, best first; the first `account.watching` count.
    watched: Ints
    # What the last call did; the first `account.logged` entries count.
    log: NDArray[Any]
