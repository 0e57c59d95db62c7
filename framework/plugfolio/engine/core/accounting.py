"""The account's arithmetic: every trading rule, written once for the broker and the replay.

Shares and prices are raw. All of it stays in one file because numba's cache does not notice
a change to a function in another.
"""

from enum import IntEnum
from math import floor, inf, sqrt

from numba import njit
from numba.extending import register_jitable
from numpy import bool_, fmax, fmin

from plugfolio.arrays import Floats, Ints
from plugfolio.engine.core.state import AccountState, BarArrays, Record

# Nothing here allocates, so reference counting is off: it would cost more than the arithmetic.
_kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_inner = njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)


class Reason(IntEnum):
    """Why an order was cut or refused, why it was made, or why a holding was settled."""

    NONE = 0
    HALTED = 1
    LIMIT_UP = 2
    LIMIT_DOWN = 3
    VOLUME_CAP = 4
    T_PLUS_ONE = 5
    LOT = 6
    CASH = 7
    NO_SHORTS = 8
    GROSS_LIMIT = 9
    STOP_LOSS = 10
    TAKE_PROFIT = 11
    DELISTED = 12
    NO_PRICE = 13
    RUIN = 14


@register_jitable
def can_retry(reason: int) -> bool:
    """Whether what blocked an order may be gone by the next bar."""
    return Reason.HALTED <= reason <= Reason.T_PLUS_ONE


@_kernel
def whole_lots(shares: float, lot: float, min_order: float) -> float:
    """The largest order of at most `shares`. A lot of 0 allows any fraction."""
    if lot == 0:
        return max(shares, 0.0)
    whole = floor(shares / lot + 1e-9) * lot
    return whole if whole >= min_order else 0.0


@_inner
def _at_most(holding: Record, shares: float, held: float) -> float:
    """Whole lots, except that the `held` shares which an order closes go as they are."""
    closed = held if shares >= held else 0.0
    return closed + whole_lots(shares - closed, holding.lot, holding.min_order)


@_inner
def _closable(holding: Record, side: float) -> float:
    return max(-side * holding.shares, 0.0)


@_kernel
def orderable(holding: Record, shares: float) -> float:
    """The signed order that the exchange would accept in place of `shares`."""
    side = 1.0 if shares > 0 else -1.0
    size, held = abs(shares), _closable(holding, side)
    # Sizes that came through an adjustment factor are inexact: leave no crumb, and lose no share.
    crumb = 1.0 if holding.lot else 1e-9 * held
    if held > 0 and -crumb < size - held < crumb * max(1.0, holding.factor):
        return side * held
    if holding.lot:
        size += min(size * 2e-6, 0.5)
    return side * _at_most(holding, size, held)


@_inner
def _costs(account: Record, holding: Record, side: float, price: float) -> tuple[float, float]:
    """The commission and the tax on one share."""
    if side > 0:
        return price * account.buy_rate, price * holding.buy_tax + holding.share_tax
    return price * account.sell_rate, price * holding.sell_tax + holding.share_tax


@_inner
def _fee(account: Record, holding: Record, size: float, commission: float, tax: float) -> float:
    return max(size * commission + account.flat_fee, holding.min_fee) + size * tax


@_inner
def _to_limit(holding: Record, side: float, price: float) -> float:
    """How far an order may move the price: 0 at the limit, and NaN where there is none."""
    distance = holding.upper - price if side > 0 else price - holding.lower
    return 0.0 if distance <= 2e-7 * price else distance


@_inner
def _trade(
    account: Record, holding: Record, shares: float, price: float, room: float, budget: float
) -> tuple[float, float, float, int]:
    """Trade as much of signed `shares` at `price` as the rules allow.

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
    paid = price + side * min(price * account.slippage, room)
    commission, tax = _costs(account, holding, side, paid)
    held = _closable(holding, side)
    size, reason = abs(orderable(holding, shares)), Reason.NONE.value
    if size == 0 or abs(shares) - size >= max(1.0, holding.factor):
        reason = Reason.LOT.value

    spend = min(budget, account.cash)
    affordable = min(
        (spend - account.flat_fee) / (paid + commission + tax),
        (spend - holding.min_fee) / (paid + tax),
    )
    exposure = (account.max_gross * account.equity - account.gross) / paid + held
    for most, why in (
        (held if side < 0 and not holding.shorts else inf, Reason.NO_SHORTS.value),
        (held - holding.locked if side < 0 < holding.locked else inf, Reason.T_PLUS_ONE.value),
        (holding.volume_cap - holding.traded, Reason.VOLUME_CAP.value),
        (max(affordable, held) if side > 0 else inf, Reason.CASH.value),
        (held + max(exposure, 0.0), Reason.GROSS_LIMIT.value),
    ):
        if size > most * (1 + 1e-12):
            size, reason = _at_most(holding, most, held), why
    if size == 0:
        return 0.0, price, 0.0, reason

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
    if -1e-6 < account.cash < 0:
        account.cash = 0.0
    return side * size, paid, fee, reason


@_inner
def _watch(book: AccountState, symbol: int, factor: float) -> None:
    """Add a symbol to the few that each bar has to visit."""
    account, holding = book.account[0], book.holdings[symbol]
    if not holding.watched:
        holding.watched, holding.factor = True, factor
        book.watched[account.watching] = symbol
        account.watching += 1


@_inner
def _quote(exchange: BarArrays, holding: Record, row: int, symbol: int) -> None:
    """Copy what an order in this symbol meets on this bar."""
    holding.closed = exchange.closed[row, symbol]
    holding.open = exchange.close[row, symbol] if holding.closed else exchange.open[row, symbol]
    if exchange.upper.size:
        holding.upper, holding.lower = exchange.upper[row, symbol], exchange.lower[row, symbol]
    if exchange.volume_cap.size:
        holding.volume_cap = exchange.volume_cap[row, symbol]
    tax = exchange.taxes[row, holding.board]
    holding.buy_tax, holding.sell_tax, holding.share_tax = tax.buy, tax.sell, tax.per_share


@_kernel
def expect(book: AccountState, symbol: int, shares: float) -> None:
    """Free the exposure that an order at this open will close, for the orders ahead of it.

    Sales go first, so a new short would otherwise be measured on top of the one it replaces.
    """
    holding, side = book.holdings[symbol], 1.0 if shares > 0 else -1.0
    size = min(abs(shares), _closable(holding, side) - holding.locked, holding.volume_cap)
    blocked = holding.closed or _to_limit(holding, side, holding.open) == 0
    if size > 0 and not (blocked or holding.closing):
        holding.closing = size * holding.open
        book.account[0].gross -= holding.closing


@_kernel
def fill(
    exchange: BarArrays,
    book: AccountState,
    row: int,
    symbol: int,
    shares: float,
    price: float,
    room: float,
) -> tuple[float, float, float, float, int, int, int]:
    """Trade one of a strategy's own orders. Returns the fields of its entry in the log."""
    holding = book.holdings[symbol]
    _watch(book, symbol, exchange.factor[row, symbol])
    _quote(exchange, holding, row, symbol)
    filled, paid, fee, reason = _trade(book.account[0], holding, shares, price, room, inf)
    return filled, paid, fee, holding.shares, row, symbol, reason


@_inner
def _log(
    book: AccountState, row: int, symbol: int, shares: float, price: float, fee: float, reason: int
) -> None:
    account = book.account[0]
    entry = book.log[account.logged]
    entry.row, entry.symbol, entry.reason = row, symbol, reason
    entry.shares, entry.price, entry.fee = shares, price, fee
    entry.held = book.holdings[symbol].shares
    account.logged += 1


@_inner
def _work(
    book: AccountState, row: int, symbol: int, price: float, room: float, budget: float
) -> None:
    """Try a symbol's standing order, and keep what may fill on a later bar."""
    holding = book.holdings[symbol]
    shares, paid, fee, reason = _trade(book.account[0], holding, holding.order, price, room, budget)
    _log(book, row, symbol, shares, paid, fee, reason if reason else holding.exit)
    holding.order = orderable(holding, holding.order - shares) if can_retry(reason) else 0.0
    if holding.order == 0:
        holding.exit = Reason.NONE.value


@_inner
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


@_inner
def _has_exits(account: Record) -> bool:
    return min(account.stop_loss, account.take_profit) < inf


@_inner
def _outlay(account: Record, holding: Record) -> float:
    """What a standing purchase would cost in full."""
    price = holding.open * (1 + account.slippage)
    commission, tax = _costs(account, holding, 1.0, price)
    return holding.order * price + _fee(account, holding, holding.order, commission, tax)


@_kernel
def open_bar(exchange: BarArrays, book: AccountState, row: int, more_orders: bool) -> None:
    """Charge for borrowing, follow splits and dividends, and work the standing orders.

    `more_orders` says that `fill` may be called on this bar.
    """
    account = book.account[0]
    watched = book.watched[: account.watching]
    days = exchange.day[row] - exchange.day[row - 1]
    account.cash -= account.borrowed * account.borrow_rate * days / 365
    account.logged = 0
    busy = more_orders or _has_exits(account)
    for symbol in watched:
        holding, factor = book.holdings[symbol], exchange.factor[row, symbol]
        if factor != holding.factor:
            ratio = factor / holding.factor
            holding.shares *= ratio
            holding.locked *= ratio
            holding.cost /= ratio
            holding.factor = factor
            holding.order = orderable(holding, holding.order * ratio)
        holding.traded = holding.closing = 0.0
        if days:
            holding.locked = 0.0
        busy |= holding.order != 0
    if not busy:
        return

    account.equity, account.gross = account.cash, 0.0
    for symbol in watched:
        holding = book.holdings[symbol]
        _quote(exchange, holding, row, symbol)
        account.equity += holding.shares * holding.open
        account.gross += abs(holding.shares) * holding.open
        if _has_exits(account):
            _exit_price(account, holding, holding.open, holding.open)
        if holding.order:
            expect(book, symbol, holding.order)

    outlay = 0.0
    for symbol in watched:
        holding = book.holdings[symbol]
        if holding.order < 0:
            _work(book, row, symbol, holding.open, inf, inf)
        elif account.fractional and holding.order > 0:
            outlay += _outlay(account, holding)
    # With fractions, scarce cash is shared out. With lots, the weakest picks go short of it.
    share = account.cash / outlay if outlay else inf
    for symbol in watched:
        holding = book.holdings[symbol]
        if holding.order > 0:
            budget = share * _outlay(account, holding) if share < 1 else inf
            _work(book, row, symbol, holding.open, inf, budget)


@_inner
def _settle(book: AccountState, row: int, symbol: int, price: float, reason: int) -> None:
    holding = book.holdings[symbol]
    shares = holding.shares
    book.account[0].cash += shares * price
    holding.shares = holding.order = holding.locked = 0.0
    holding.exit = Reason.NONE.value
    if shares:
        _log(book, row, symbol, -shares, price, 0.0, reason)


@_kernel
def close_bar(exchange: BarArrays, book: AccountState, row: int) -> float:
    """Take the exits reached during the bar, settle what has ended, and return the equity."""
    account = book.account[0]
    account.logged = 0
    value = borrowed = 0.0
    kept = 0
    for symbol in book.watched[: account.watching]:
        holding = book.holdings[symbol]
        close, closed = exchange.close[row, symbol], exchange.closed[row, symbol]
        if _has_exits(account):
            # A file's range may be missing, or may leave out its own close.
            low = fmin(exchange.low[row, symbol], close)
            high = fmax(exchange.high[row, symbol], close)
            level = _exit_price(account, holding, low, high)
            if level:
                room = inf if holding.exit == Reason.STOP_LOSS else 0.0
                _work(book, row, symbol, level, room, inf)
        if closed >= Reason.DELISTED:
            _settle(book, row, symbol, close * account.recovery, closed)
        value += holding.shares * close
        borrowed += _closable(holding, 1.0) * close
        holding.watched = holding.shares != 0 or holding.order != 0
        if holding.watched:
            book.watched[kept] = symbol
            kept += 1
        else:
            holding.traded = holding.closing = 0.0
    account.watching, account.borrowed = kept, borrowed
    account.equity = account.cash + value
    if account.equity <= 0:
        account.borrowed = 0.0
        for symbol in book.watched[:kept]:
            _settle(book, row, symbol, exchange.close[row, symbol], Reason.RUIN.value)
    return account.equity


@_inner
def _sort_by_rank(book: AccountState) -> None:
    """Shell sort, best first and ties by symbol; numba's own sorts allocate."""
    watched, count = book.watched, book.account[0].watching
    gap = count
    while gap > 1:
        gap = max(gap * 2 // 7, 1)
        for place in range(gap, count):
            symbol = watched[place]
            rank = book.holdings[symbol].rank
            while place >= gap:
                other = watched[place - gap]
                other_rank = book.holdings[other].rank
                if other_rank > rank or (other_rank == rank and other < symbol):
                    break
                watched[place] = other
                place -= gap
            watched[place] = symbol


@_inner
def _fit_side(
    exchange: BarArrays,
    book: AccountState,
    row: int,
    side: float,
    slots: int,
    wanted: float,
    most: float,
) -> None:
    """Fit the longs or the shorts, of weight `wanted`, round the holdings that have to stay."""
    account = book.account[0]
    worst_first = book.watched[: account.watching][::-1]
    picks = 0
    for symbol in worst_first:
        picks += book.holdings[symbol].weight * side > 0
    taken, leaving, total = picks, 0, wanted
    for symbol in worst_first:
        holding = book.holdings[symbol]
        if holding.weight != 0 or holding.shares * side <= 0:
            continue
        if exchange.closed[row, symbol]:
            taken += 1
            most -= abs(holding.shares) * exchange.close[row, symbol] / account.equity
            holding.stays = account.replace < inf
        elif leaving < account.replace:
            leaving += 1
        else:
            taken += 1
            holding.weight = side * wanted / picks
            total += wanted / picks
    # Under `replace`, newcomers give way first, since dropping a holding would be one more swap.
    for newcomers_only in (account.replace < inf, False):
        for symbol in worst_first:
            holding = book.holdings[symbol]
            if taken <= slots:
                break
            if holding.weight * side > 0 and not (newcomers_only and holding.shares * side > 0):
                total -= abs(holding.weight)
                holding.weight = 0.0
                taken -= 1
    scale = max(min(wanted, most), 0.0) / total
    for symbol in worst_first:
        if book.holdings[symbol].weight * side > 0:
            book.holdings[symbol].weight *= scale


@_inner
def _past_volatility(exchange: BarArrays, book: AccountState, row: int) -> float:
    """The deviation per bar that the new weights would have had over the recent past."""
    account = book.account[0]
    bars = min(account.volatility_bars, row)
    total = squares = 0.0
    for past in range(row - bars + 1, row + 1):
        gain = 0.0
        for symbol in book.watched[: account.watching]:
            before = exchange.close[past - 1, symbol] * exchange.factor[past - 1, symbol]
            if before > 0:
                after = exchange.close[past, symbol] * exchange.factor[past, symbol]
                gain += book.holdings[symbol].weight * (after / before - 1)
        total += gain
        squares += gain * gain
    return sqrt(max(squares - total * total / bars, 0.0) / (bars - 1)) if bars > 1 else 0.0


@_kernel
def rebalance(
    exchange: BarArrays, book: AccountState, row: int, weights: Floats, scores: Floats, slots: int
) -> None:
    """Replace the standing orders with those that reach `weights`, sized at this close.

    Each side holds at most `slots` symbols, among them the holdings that cannot be sold.
    """
    account = book.account[0]
    if account.equity <= 0:
        return
    for symbol in range(len(weights)):
        if weights[symbol] != 0 and exchange.close[row, symbol] > 0:
            _watch(book, symbol, exchange.factor[row, symbol])
    longs = shorts = 0.0
    for symbol in book.watched[: account.watching]:
        holding = book.holdings[symbol]
        holding.weight, holding.stays = weights[symbol], False
        short = (holding.weight if holding.weight else holding.shares) < 0
        rank = -scores[symbol] if short else scores[symbol]
        holding.rank = rank if rank == rank else -inf
        longs += max(holding.weight, 0.0)
        shorts += max(-holding.weight, 0.0)
    _sort_by_rank(book)
    for side, wanted in ((1.0, longs), (-1.0, shorts)):
        if wanted:
            most = wanted * max(1.0, account.invested / (longs + shorts))
            _fit_side(exchange, book, row, side, slots, wanted, most)

    stake = account.equity
    if account.volatility < inf:
        stake *= min(1.0, account.volatility / _past_volatility(exchange, book, row))
    for symbol in book.watched[: account.watching]:
        holding = book.holdings[symbol]
        if holding.exit:
            continue
        exact = holding.weight * stake / exchange.close[row, symbol]
        target = whole_lots(abs(exact), holding.lot, holding.min_order)
        if holding.stays:
            holding.order = 0.0
        elif target == 0 and holding.shares == 0:
            # Too small to buy: order it all the same, so that the refusal is on record.
            holding.order = exact
        else:
            holding.order = orderable(holding, (target if exact > 0 else -target) - holding.shares)


@_kernel
def replay(
    exchange: BarArrays,
    book: AccountState,
    rows: Ints,
    weights: Floats,
    scores: Floats,
    slots: Ints,
    equity: Floats,
) -> None:
    """Fill `equity`, which ends at the last bar, rebalancing on each of `rows`."""
    # Not the literal False, for which numba would compile `open_bar` a second time.
    start, turn, more_orders = len(exchange.day) - len(equity), 0, bool_(False)
    for row in range(start, len(exchange.day)):
        if row > start:
            open_bar(exchange, book, row, more_orders)
        equity[row - start] = close_bar(exchange, book, row)
        if turn < len(rows) and rows[turn] == row:
            rebalance(exchange, book, row, weights[turn], scores[turn], slots[turn])
            turn += 1
