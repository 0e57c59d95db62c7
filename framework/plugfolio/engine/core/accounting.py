"""What becomes of one order: every trading rule, written once for the broker and the replay.

Shares and prices are raw.
"""

from enum import IntEnum
from math import floor, inf
from typing import Any

from numba.extending import register_jitable

from plugfolio.engine.core.compiled import inner, kernel
from plugfolio.engine.core.state import AccountState, BarArrays, Record

# How far rounding may have moved a count of lots, and a size that is checked against a bound.
_LOT_ERROR = 1e-9
_SIZE_ERROR = 1e-12
# The relative error of a price saved in single precision, and of a size divided by such a factor.
PRICE_ERROR = 2e-7
_FACTOR_ERROR = 2e-6
# Spending all the cash may overdraw it by this much.
_CASH_ERROR = 1e-6
# However large an order is, slippage and impact take no more than this share of the price.
_MOST_SLIPPAGE = 0.9999


class Reason(IntEnum):
    """Why an order was cut or refused, why it was made, or why a holding was settled."""

    NONE = 0
    HALTED = 1
    LIMIT_UP = 2
    LIMIT_DOWN = 3
    VOLUME_CAP = 4
    T_PLUS_ONE = 5
    LOT_SIZE = 6
    NOT_ENOUGH_CASH = 7
    NO_SHORTING = 8
    GROSS_EXPOSURE_LIMIT = 9
    STOP_LOSS = 10
    TAKE_PROFIT = 11
    DELISTED = 12
    NO_PRICE = 13
    RUIN = 14
    # Delisted, on a bar whose close is what the holders got.
    PAID_OUT = 15
    REOPENED = 16

    @property
    def words(self) -> str:
        """As the tables give it."""
        others = {"NONE": "", "T_PLUS_ONE": "T+1", "PAID_OUT": "delisted"}
        return others.get(self.name, self.name.lower().replace("_", " "))


def _codes(*reasons: Reason) -> tuple[int, ...]:
    return tuple(reason.value for reason in reasons)


# What blocked such an order may be gone by the next bar, so it is tried again.
RETRIED = _codes(
    Reason.HALTED, Reason.LIMIT_UP, Reason.LIMIT_DOWN, Reason.VOLUME_CAP, Reason.T_PLUS_ONE
)
# These say why an order was made, not why it was cut.
EXITS = _codes(Reason.STOP_LOSS, Reason.TAKE_PROFIT)
# For these a holding is exchanged for cash, or back, with no order.
SETTLED = _codes(Reason.DELISTED, Reason.PAID_OUT, Reason.NO_PRICE, Reason.RUIN, Reason.REOPENED)


@inner
def cell(bars: BarArrays, row: int, symbol: int) -> tuple[int, int]:
    """Where the arrays of prices keep this row of this symbol."""
    if not bars.spans.size:
        return row, symbol
    return 0, bars.spans[symbol, 0] + min(max(row, bars.spans[symbol, 1]), bars.spans[symbol, 2])


@register_jitable
def price_impact(impact: Any, scale: Any, shares: Any) -> Any:
    """How far an order moves its price, as a fraction, for the broker and the optimiser alike.

    It is `impact` times volatility times the root of the order's share of the usual volume.
    """
    return impact * scale * shares**0.5


@kernel
def whole_lots(shares: float, lot: float, min_order: float) -> float:
    """The largest order of at most `shares`. A lot of 0 allows any fraction."""
    if lot == 0:
        return max(shares, 0.0)
    whole = floor(shares / lot + _LOT_ERROR) * lot
    return whole if whole >= min_order else 0.0


@inner
def _at_most(holding: Record, shares: float, held: float) -> float:
    """Whole lots, except that the `held` shares which an order closes go as they are."""
    closed = held if shares >= held else 0.0
    return closed + whole_lots(shares - closed, holding.lot, holding.min_order)


@inner
def closable(holding: Record, side: float) -> float:
    return max(-side * holding.shares, 0.0)


@kernel
def orderable(holding: Record, shares: float) -> float:
    """The signed order that the exchange would accept in place of `shares`."""
    side = 1.0 if shares > 0 else -1.0
    size, held = abs(shares), closable(holding, side)
    # An order within a share of the whole holding closes it. One unit of a strategy's adjusted
    # size is `factor` raw shares, so it may overshoot by that many.
    margin = 1.0 if holding.lot else _LOT_ERROR * held
    if held > 0 and -margin < size - held < margin * max(1.0, holding.factor):
        return side * held
    if holding.lot:
        size += min(size * _FACTOR_ERROR, 0.5)
    return side * _at_most(holding, size, held)


@inner
def _costs(account: Record, holding: Record, side: float, price: float) -> tuple[float, float]:
    """The commission and the tax on one share."""
    if side > 0:
        return price * account.buy_rate, price * holding.buy_tax + holding.share_tax
    return price * account.sell_rate, price * holding.sell_tax + holding.share_tax


@inner
def _fee(account: Record, holding: Record, size: float, commission: float, tax: float) -> float:
    return max(size * commission + account.flat_fee, holding.min_fee) + size * tax


@inner
def _to_limit(holding: Record, side: float, price: float) -> float:
    """How far an order may move the price: 0 at the limit, and NaN where there is none."""
    distance = holding.upper - price if side > 0 else price - holding.lower
    return 0.0 if distance <= PRICE_ERROR * price else distance


@inner
def _slipped(account: Record, holding: Record, price: float, size: float) -> float:
    """How far slippage and impact move `price` against an order of this size."""
    rate = account.slippage
    if account.impact:
        rate += price_impact(account.impact, holding.impact, holding.traded + size)
    return price * min(rate, _MOST_SLIPPAGE)


@inner
def _allowed(holding: Record, shares: float) -> tuple[float, int]:
    """The size that the exchange's rules leave of signed `shares`, and why it is less."""
    selling = shares < 0
    held = closable(holding, -1.0 if selling else 1.0)
    size, reason = abs(orderable(holding, shares)), Reason.NONE.value
    margin = max(1.0, holding.factor) if size == held else size * _FACTOR_ERROR
    if size == 0 or abs(shares) - size >= margin:
        reason = Reason.LOT_SIZE.value
    # Each rule: the most shares that it allows, and its reason. The tightest one is reported.
    for most, why in (
        (held if selling and not holding.shorts else inf, Reason.NO_SHORTING.value),
        (held - holding.locked if selling and holding.locked else inf, Reason.T_PLUS_ONE.value),
        (holding.volume_cap - holding.traded, Reason.VOLUME_CAP.value),
    ):
        if size > most * (1 + _SIZE_ERROR):
            size, reason = _at_most(holding, most, held), why
    return size, reason


@inner
def _trade(
    account: Record, holding: Record, shares: float, price: float, room: float, budget: float
) -> tuple[float, float, float, int]:
    """Trade as much of signed `shares` at `price` as the rules and the account allow.

    Slippage is at most `room`, and a purchase spends at most `budget`. Returns the signed shares
    that filled, their price, the fee, and why the rest did not fill.
    """
    side = 1.0 if shares > 0 else -1.0
    account.gross += holding.closing
    holding.closing = 0.0
    if holding.closed:
        return 0.0, holding.open, 0.0, holding.closed
    to_limit = _to_limit(holding, side, price)
    if to_limit == 0:
        return 0.0, price, 0.0, Reason.LIMIT_UP.value if side > 0 else Reason.LIMIT_DOWN.value
    if to_limit - holding.tick < room:
        room = max(to_limit - holding.tick, 0.0)
    held = closable(holding, side)
    size, reason = _allowed(holding, shares)

    paid = price + side * min(_slipped(account, holding, price, size), room)
    commission, tax = _costs(account, holding, side, paid)
    spend = min(budget, account.cash)
    affordable = min(
        (spend - account.flat_fee) / (paid + commission + tax),
        (spend - holding.min_fee) / (paid + tax),
    )
    exposure = (account.max_gross * account.equity - account.gross) / paid + held
    for most, why in (
        (max(affordable, held) if side > 0 else inf, Reason.NOT_ENOUGH_CASH.value),
        (held + max(exposure, 0.0), Reason.GROSS_EXPOSURE_LIMIT.value),
    ):
        if size > most * (1 + _SIZE_ERROR):
            size, reason = _at_most(holding, most, held), why
    if size == 0:
        return 0.0, price, 0.0, reason
    if account.impact:
        # An order that was cut moves the price less.
        paid = price + side * min(_slipped(account, holding, price, size), room)
        commission, tax = _costs(account, holding, side, paid)

    fee = _fee(account, holding, size, commission, tax)
    before, opened = abs(holding.shares), max(size - held, 0.0)
    holding.shares += side * size
    after = abs(holding.shares)
    if opened:
        holding.cost = (holding.cost * (after - opened) + paid * opened) / after
    if side > 0 and holding.t_plus_one:
        holding.locked += opened
    holding.traded += size
    account.gross += (after - before) * paid
    account.cash -= side * size * paid + fee
    if -_CASH_ERROR < account.cash < 0:
        account.cash = 0.0
    return side * size, paid, fee, reason


@inner
def watch(state: AccountState, symbol: int, factor: float) -> None:
    """Add a symbol to the few that each bar has to visit."""
    account, holding = state.account[0], state.holdings[symbol]
    if not holding.watched:
        holding.watched, holding.factor = True, factor
        state.watched[account.watching] = symbol
        account.watching += 1


@inner
def mark(bars: BarArrays, holding: Record, row: int, symbol: int) -> None:
    """Copy the price at which a holding opens this bar."""
    holding.closed, now = bars.closed[row, symbol], cell(bars, row, symbol)
    holding.open = bars.close[now] if holding.closed else bars.open[now]


@inner
def quote(bars: BarArrays, state: AccountState, row: int, symbol: int) -> None:
    """Copy all that an order in this symbol meets on this bar."""
    holding = state.holdings[symbol]
    now, before = cell(bars, row, symbol), cell(bars, row - 1, symbol)
    mark(bars, holding, row, symbol)
    if bars.upper.size:
        holding.upper, holding.lower = bars.upper[now], bars.lower[now]
    if bars.usual_volume.size:
        holding.volume_cap = bars.usual_volume[before] * state.account[0].volume_share
    if bars.impact.size:
        holding.impact = bars.impact[before]
    tax = bars.taxes[row, holding.board]
    holding.buy_tax, holding.sell_tax, holding.share_tax = tax.buy, tax.sell, tax.per_share


@kernel
def expect(state: AccountState, symbol: int, shares: float) -> None:
    """Free the exposure that an order at this open will close, for the orders ahead of it.

    Sales go first, so a new short would otherwise be measured on top of the one it replaces.
    """
    holding, side = state.holdings[symbol], 1.0 if shares > 0 else -1.0
    size = min(abs(shares), closable(holding, side) - holding.locked, holding.volume_cap)
    blocked = holding.closed or _to_limit(holding, side, holding.open) == 0
    if size > 0 and not (blocked or holding.closing):
        holding.closing = size * holding.open
        state.account[0].gross -= holding.closing


@kernel
def fill(
    bars: BarArrays,
    state: AccountState,
    row: int,
    symbol: int,
    shares: float,
    price: float,
    room: float,
) -> None:
    """Trade one of a strategy's own orders."""
    watch(state, symbol, bars.factor[cell(bars, row, symbol)])
    quote(bars, state, row, symbol)
    _attempt(state, row, symbol, shares, price, room, inf)


@inner
def log_fill(
    state: AccountState, row: int, symbol: int, shares: float, price: float, reason: int
) -> Record:
    account = state.account[0]
    entry = state.log[account.logged]
    entry.row, entry.symbol, entry.reason = row, symbol, reason
    entry.shares, entry.price, entry.held = shares, price, state.holdings[symbol].shares
    entry.fee, entry.wanted, entry.slippage = 0.0, shares, 0.0
    account.logged += 1
    return entry


@inner
def _attempt(
    state: AccountState,
    row: int,
    symbol: int,
    shares: float,
    price: float,
    room: float,
    budget: float,
) -> Record:
    """Trade an order, and return its entry in the log."""
    filled, paid, fee, reason = _trade(
        state.account[0], state.holdings[symbol], shares, price, room, budget
    )
    entry = log_fill(state, row, symbol, filled, paid, reason)
    entry.fee, entry.wanted = fee, shares
    if filled:
        entry.slippage = abs(filled * (paid - price))
    return entry


@inner
def work_order(
    state: AccountState, row: int, symbol: int, price: float, room: float, budget: float
) -> None:
    """Try a symbol's standing order, and keep what may fill on a later bar."""
    holding = state.holdings[symbol]
    entry = _attempt(state, row, symbol, holding.order, price, room, budget)
    left = holding.order - entry.shares
    holding.order = orderable(holding, left) if entry.reason in RETRIED else 0.0
    if not entry.reason:
        entry.reason = holding.exit
    if holding.order == 0:
        holding.exit = Reason.NONE.value


@inner
def outlay_of(account: Record, holding: Record) -> float:
    """What a standing purchase would cost in full."""
    price = holding.open + _slipped(account, holding, holding.open, holding.order)
    commission, tax = _costs(account, holding, 1.0, price)
    return holding.order * price + _fee(account, holding, holding.order, commission, tax)
