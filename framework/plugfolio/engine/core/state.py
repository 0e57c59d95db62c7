"""The arrays that the compiled trading rules read and write."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints, sealed

# One element of a structured array; compiled code reads its fields as attributes.
Record = Any
# For one symbol, apart from a strategy's own orders: a rebalance, an exit and settlements.
MOST_FILLS_A_BAR = 5


def fixed(array: NDArray[Any], dtype: Any = float) -> NDArray[Any]:
    """One layout for every market, so that the kernels compile once."""
    return sealed(np.ascontiguousarray(array, dtype=dtype))


def _layout(floats: str, whole: str = "", flags: str = "") -> np.dtype[Any]:
    kinds = ((floats, "f8"), (whole, "i8"), (flags, "?"))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


# `order` is the standing order and `exit` its reason if a stop made it; `cost` is the mean entry
# price; `locked` was bought today under T+1; `traded` counts against this bar's volume cap;
# `closing` is the value that an order waiting at this open will close, left out of `gross`.
# `suspended` shares were settled for want of a price, for the cash `advance`.
# `weight` and `stays` are the working notes of a rebalance.
# The fields from `open` on, and `closed`, are copied from the `BarArrays` for the current bar.
HOLDING = _layout(
    "shares order factor cost locked traded closing suspended advance weight "
    "lot min_order min_fee tick open upper lower volume_cap impact buy_tax sell_tax share_tax",
    "board exit closed",
    "watched stays shorts t_plus_one",
)
# `row` is the last bar closed. `watching`, `logged` and `listed` count the entries in use.
ACCOUNT = _layout(
    "cash equity gross borrowed buy_rate sell_rate flat_fee slippage impact volume_share "
    "borrow_rate max_gross recovery stop_loss take_profit",
    "start row watching logged listed",
    "recording",
)
POSITION = _layout("shares", "row symbol")
TAX = _layout("buy sell per_share")


class BarArrays(NamedTuple):
    """The market as a broker meets it: raw prices, of shape (dates, symbols) unless noted."""

    open: Floats
    # When packed, these two are empty until a schedule has exits.
    high: Floats
    low: Floats
    # These two keep their last traded value through a halt.
    close: Floats
    factor: Floats
    # These four are empty where there is no such rule. The last two apply to the next bar.
    upper: Floats
    lower: Floats
    usual_volume: Floats
    impact: Floats
    # Empty, unless the arrays above are packed into one row. Then it has each symbol's origin and
    # first and last row, and a cell lies at origin + row, with the row held between those two.
    spans: Ints
    # 0 where a symbol can be traded, and else the `Reason` why not.
    closed: Ints
    # (dates, boards) of TAX, and (dates,) of calendar days.
    taxes: NDArray[Any]
    day: Ints


class AccountState(NamedTuple):
    """One account while it trades."""

    account: NDArray[Any]
    holdings: NDArray[Any]
    # The symbols with a holding or an order, best first; the first `account.watching` count.
    watched: Ints
    # What a rebalance sorts them by. Both have room for a copy, which the sort needs.
    ranks: Floats
    # At each close.
    equity: Floats
    cash: Floats
    # The FILLs and POSITIONs since the ledger last took them.
    log: NDArray[Any]
    positions: NDArray[Any]


class Fill(NamedTuple):
    """One attempt at an order, or one settlement."""

    shares: float
    price: float
    fee: float
    # The shares held afterwards.
    held: float
    row: int
    symbol: int
    reason: int
    # The signed shares that were ordered, and the money lost to slippage and impact.
    wanted: float = 0.0
    slippage: float = 0.0


FILL = np.dtype(list(Fill.__annotations__.items()), align=True)
