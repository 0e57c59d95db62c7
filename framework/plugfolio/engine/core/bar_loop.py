"""A bar's open and close, and the one loop over bars: open, close, rebalance."""

from math import inf

from numpy import bool_, fmax, fmin

from plugfolio.engine.core.accounting import (
    SETTLED,
    Reason,
    cell,
    closable,
    expect,
    log_fill,
    mark,
    orderable,
    outlay_of,
    quote,
    work_order,
)
from plugfolio.engine.core.compiled import inner, kernel
from plugfolio.engine.core.rebalancing import rebalance
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.core.state import AccountState, BarArrays, Record


@kernel
def trade_bars(bars: BarArrays, state: AccountState, schedule: Schedule, until: int) -> bool:
    """Go on from the last close, through the schedule's last rebalance and through row `until`.

    False if it stopped early because the record is half full: empty that, and call again.
    """
    account, rows, turn = state.account[0], schedule.rows, 0
    # Not the literal False, for which numba would compile `open_bar` a second time.
    more_orders = bool_(False)
    while turn < len(rows) and rows[turn] < account.row:
        turn += 1
    while True:
        if max(account.logged, account.listed) > len(state.log) // 2:
            return False
        if turn < len(rows) and rows[turn] == account.row:
            rebalance(bars, state, schedule, turn)
            turn += 1
        if turn == len(rows) and account.row >= until:
            return True
        open_bar(bars, state, account.row + 1, more_orders)
        close_bar(bars, state, account.row + 1)


@inner
def _exit_price(account: Record, holding: Record, low: float, high: float) -> float:
    """Order a holding closed if this range reaches its stop, or else its take-profit."""
    if holding.shares == 0 or holding.exit or holding.closed:
        return 0.0
    side = 1.0 if holding.shares > 0 else -1.0
    worst, best = (low, high) if side > 0 else (high, low)
    level = holding.cost * (1 - side * account.stop_loss)
    if side * (worst - level) <= 0:
        holding.exit = Reason.STOP_LOSS.value
    else:
        level = holding.cost * (1 + side * account.take_profit)
        if not side * (best - level) >= 0:
            return 0.0
        holding.exit = Reason.TAKE_PROFIT.value
    holding.order = -holding.shares
    return level


@inner
def _has_exits(account: Record) -> bool:
    return min(account.stop_loss, account.take_profit) < inf


@inner
def _reopen(state: AccountState, row: int, symbol: int, closed: int) -> None:
    """Undo the settlement of a long halt, so that the holding takes the price that it has now.

    If the cash has been spent meanwhile, the holding is sold to pay it back.
    """
    account, holding = state.account[0], state.holdings[symbol]
    shares, advance = holding.suspended, holding.advance
    holding.suspended = holding.advance = 0.0
    if closed == Reason.DELISTED:
        return
    holding.shares += shares
    account.cash -= advance
    log_fill(state, row, symbol, shares, advance / shares, Reason.REOPENED.value)
    if account.cash < 0:
        holding.order = -holding.shares


@kernel
def open_bar(bars: BarArrays, state: AccountState, row: int, more_orders: bool) -> None:
    """Charge for borrowing, follow splits and dividends, and work the standing orders.

    `more_orders` says that `fill` may be called on this bar. The first decision day has no open.
    """
    account = state.account[0]
    if row == account.start:
        return
    watched = state.watched[: account.watching]
    days = bars.day[row] - bars.day[row - 1]
    account.cash -= account.borrowed * account.borrow_rate * days / 365
    if not account.recording:
        account.logged = 0
    busy = may_trade = more_orders or _has_exits(account)
    for symbol in watched:
        holding, factor = state.holdings[symbol], bars.factor[cell(bars, row, symbol)]
        if factor != holding.factor:
            ratio = factor / holding.factor
            holding.shares *= ratio
            holding.locked *= ratio
            holding.suspended *= ratio
            holding.cost /= ratio
            holding.factor = factor
            holding.order = orderable(holding, holding.order * ratio)
        if holding.suspended and bars.closed[row, symbol] != Reason.NO_PRICE:
            _reopen(state, row, symbol, bars.closed[row, symbol])
        holding.traded = holding.closing = 0.0
        if days:
            holding.locked = 0.0
        busy |= holding.order != 0
    if not busy:
        return

    account.equity, account.gross = account.cash, 0.0
    for symbol in watched:
        holding = state.holdings[symbol]
        if may_trade or holding.order:
            quote(bars, state, row, symbol)
        else:
            mark(bars, holding, row, symbol)
        account.equity += holding.shares * holding.open
        account.gross += abs(holding.shares) * holding.open
        if _has_exits(account):
            _exit_price(account, holding, holding.open, holding.open)
        if holding.order:
            expect(state, symbol, holding.order)

    outlay = 0.0
    for symbol in watched:
        holding = state.holdings[symbol]
        if holding.order < 0:
            work_order(state, row, symbol, holding.open, inf, inf)
        elif holding.lot == 0 and holding.order > 0:
            outlay += outlay_of(account, holding)
    # With fractions, scarce cash is shared out. With lots, the best scores are bought first.
    share = account.cash / outlay if outlay else inf
    for symbol in watched:
        holding = state.holdings[symbol]
        if holding.order > 0:
            budget = share * outlay_of(account, holding) if share < 1 and holding.lot == 0 else inf
            work_order(state, row, symbol, holding.open, inf, budget)


@inner
def _settle(state: AccountState, row: int, symbol: int, price: float, reason: int) -> None:
    holding = state.holdings[symbol]
    shares = holding.shares
    state.account[0].cash += shares * price
    holding.shares = holding.order = holding.locked = 0.0
    holding.exit = Reason.NONE.value
    if reason == Reason.RUIN:
        holding.suspended = 0.0
    if shares:
        log_fill(state, row, symbol, -shares, price, reason)
        if reason == Reason.NO_PRICE:
            holding.suspended, holding.advance = shares, shares * price


@kernel
def close_bar(bars: BarArrays, state: AccountState, row: int) -> float:
    """Take the exits reached during the bar, settle what has ended, and return the equity."""
    account = state.account[0]
    value = borrowed = 0.0
    kept = 0
    for symbol in state.watched[: account.watching]:
        holding = state.holdings[symbol]
        close, closed = bars.close[cell(bars, row, symbol)], bars.closed[row, symbol]
        if _has_exits(account):
            # A file's range may be missing, or may leave out its own close.
            low = fmin(bars.low[cell(bars, row, symbol)], close)
            high = fmax(bars.high[cell(bars, row, symbol)], close)
            level = _exit_price(account, holding, low, high)
            if level:
                room = inf if holding.exit == Reason.STOP_LOSS else 0.0
                work_order(state, row, symbol, level, room, inf)
        if closed and closed in SETTLED:
            recovery = 1.0 if closed == Reason.PAID_OUT else account.recovery
            _settle(state, row, symbol, close * recovery, closed)
        value += holding.shares * close
        borrowed += closable(holding, 1.0) * close
        holding.watched = holding.shares != 0 or holding.order != 0 or holding.suspended != 0
        if holding.watched:
            state.watched[kept] = symbol
            kept += 1
        else:
            holding.traded = holding.closing = 0.0
    account.watching, account.borrowed = kept, borrowed
    account.equity = account.cash + value
    if account.equity <= 0:
        account.borrowed = 0.0
        for symbol in state.watched[:kept]:
            _settle(state, row, symbol, bars.close[cell(bars, row, symbol)], Reason.RUIN.value)
    _record_close(state, row)
    return account.equity


@inner
def _record_close(state: AccountState, row: int) -> None:
    account = state.account[0]
    account.row = row
    state.equity[row], state.cash[row] = account.equity, account.cash
    if not account.recording:
        return
    for symbol in state.watched[: account.watching]:
        shares = state.holdings[symbol].shares
        if shares != 0:
            position = state.positions[account.listed]
            position.row, position.symbol, position.shares = row, symbol, shares
            account.listed += 1
