"""Portfolio policy: from target weights to standing orders, under a schedule's slots and terms."""

from math import inf, isnan, nan, sqrt

from plugfolio.arrays import Floats, Ints
from plugfolio.engine.core.accounting import cell, orderable, watch, whole_lots
from plugfolio.engine.core.compiled import inner
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.core.state import AccountState, BarArrays

# A holding that went to a weight and back to shares differs by less than this fraction.
_WEIGHT_ERROR = 1e-9
# Up to this many symbols, comparing every pair is quicker than a sort's unpredictable branches.
_FEW_SYMBOLS = 128


@inner
def _place_by_counting(watched: Ints, ranks: Floats, count: int) -> None:
    """Put each symbol behind all that outrank it. Ties stay in the order that they had."""
    symbols, theirs = watched[count : 2 * count], ranks[count : 2 * count]
    for place in range(count):
        symbols[place], theirs[place], watched[place] = watched[place], ranks[place], -1
    for one in range(count):
        place = 0
        for other in range(count):
            place += theirs[other] > theirs[one]
        while watched[place] >= 0:
            place += 1
        watched[place], ranks[place] = symbols[one], theirs[one]


@inner
def _sort_by_rank(state: AccountState) -> None:
    """Shell sort, best first and ties by symbol; numba's own sorts allocate."""
    watched, ranks, count = state.watched, state.ranks, state.account[0].watching
    gap = count
    if count <= _FEW_SYMBOLS:
        _place_by_counting(watched, ranks, count)
        gap = 2  # One pass is left, for the ties.
    while gap > 1:
        gap = max(gap * 2 // 7, 1)
        for place in range(gap, count):
            symbol, rank = watched[place], ranks[place]
            while place >= gap:
                other, other_rank = watched[place - gap], ranks[place - gap]
                if other_rank > rank or (other_rank == rank and other < symbol):
                    break
                watched[place], ranks[place] = other, other_rank
                place -= gap
            watched[place], ranks[place] = symbol, rank


@inner
def _fit_side(
    bars: BarArrays,
    state: AccountState,
    side: float,
    slots: int,
    replace: float,
    wanted: float,
    most: float,
) -> None:
    """Fit the longs or the shorts, of weight `wanted`, round the holdings that have to stay."""
    account = state.account[0]
    row = account.row
    worst_first = state.watched[: account.watching][::-1]
    picks = 0
    for symbol in worst_first:
        picks += state.holdings[symbol].weight * side > 0
    taken, leaving, total = picks, 0, wanted
    for symbol in worst_first:
        holding = state.holdings[symbol]
        if holding.weight != 0 or holding.shares * side <= 0:
            continue
        if bars.closed[row, symbol]:
            taken += 1
            most -= abs(holding.shares) * bars.close[cell(bars, row, symbol)] / account.equity
            holding.stays = replace < inf
        elif leaving < replace:
            leaving += 1
        else:
            taken += 1
            holding.weight = side * wanted / picks
            total += wanted / picks
    # Under `replace`, newcomers give way first, since dropping a holding would be one more swap.
    for newcomers_only in (replace < inf, False):
        for symbol in worst_first:
            holding = state.holdings[symbol]
            if taken <= slots:
                break
            if holding.weight * side > 0 and not (newcomers_only and holding.shares * side > 0):
                total -= abs(holding.weight)
                holding.weight = 0.0
                taken -= 1
    scale = max(min(wanted, most), 0.0) / total
    for symbol in worst_first:
        if state.holdings[symbol].weight * side > 0:
            state.holdings[symbol].weight *= scale


@inner
def _past_volatility(bars: BarArrays, state: AccountState, span: int) -> float:
    """The deviation per bar that the new weights would have had over the last `span` bars."""
    account = state.account[0]
    span = min(span, account.row)
    total = squares = 0.0
    for past in range(account.row - span + 1, account.row + 1):
        gain = 0.0
        for symbol in state.watched[: account.watching]:
            last, now = cell(bars, past - 1, symbol), cell(bars, past, symbol)
            before, after = bars.close[last] * bars.factor[last], bars.close[now] * bars.factor[now]
            if before > 0:
                gain += state.holdings[symbol].weight * (after / before - 1)
        total += gain
        squares += gain * gain
    return sqrt(max(squares - total * total / span, 0.0) / (span - 1)) if span > 1 else 0.0


@inner
def _take_weights(bars: BarArrays, state: AccountState, schedule: Schedule, turn: int) -> None:
    """Give each symbol that is held or wanted its weight and its rank."""
    account, row = state.account[0], schedule.rows[turn]
    for symbol in state.watched[: account.watching]:
        state.holdings[symbol].weight = 0.0
    for place in range(schedule.starts[turn], schedule.starts[turn + 1]):
        symbol = schedule.symbols[place]
        if bars.close[cell(bars, row, symbol)] > 0:
            watch(state, symbol, bars.factor[cell(bars, row, symbol)])
        state.holdings[symbol].weight = schedule.weights[place]
    for place in range(account.watching):
        symbol = state.watched[place]
        holding = state.holdings[symbol]
        score = holding.weight
        if schedule.scores.size:
            score = schedule.scores[row, symbol] if schedule.eligible[row, symbol] else nan
        short = (holding.weight if holding.weight else holding.shares) < 0
        state.ranks[place] = -inf if isnan(score) else -score if short else score
        holding.stays = False


@inner
def rebalance(bars: BarArrays, state: AccountState, schedule: Schedule, turn: int) -> None:
    """Replace the standing orders with those that reach this turn's weights, sized at its close.

    Each side holds at most its slots, among them the holdings that cannot be sold.
    """
    account, terms, row = state.account[0], schedule.terms, schedule.rows[turn]
    if account.equity <= 0:
        return
    account.stop_loss, account.take_profit = terms.stop_loss, terms.take_profit
    _take_weights(bars, state, schedule, turn)
    longs = shorts = 0.0
    for symbol in state.watched[: account.watching]:
        longs += max(state.holdings[symbol].weight, 0.0)
        shorts += max(-state.holdings[symbol].weight, 0.0)
    _sort_by_rank(state)
    for side, wanted in ((1.0, longs), (-1.0, shorts)):
        if wanted and not terms.sized:
            most = wanted * max(1.0, terms.invested / (longs + shorts))
            _fit_side(bars, state, side, schedule.slots[turn], terms.replace, wanted, most)

    stake = account.equity
    if terms.volatility < inf:
        stake *= min(1.0, terms.volatility / _past_volatility(bars, state, terms.volatility_bars))
    for symbol in state.watched[: account.watching]:
        holding = state.holdings[symbol]
        if holding.exit:
            continue
        exact = holding.weight * stake / bars.close[cell(bars, row, symbol)]
        target = whole_lots(abs(exact), holding.lot, holding.min_order)
        if terms.sized:
            change = exact - holding.shares
            unchanged = abs(change) <= _WEIGHT_ERROR * abs(exact)
            holding.order = 0.0 if unchanged else orderable(holding, change)
        elif holding.stays:
            holding.order = 0.0
        elif target == 0 and holding.shares == 0:
            # Too small to buy: order it all the same, so that the refusal is on record.
            holding.order = exact
        else:
            holding.order = orderable(holding, (target if exact > 0 else -target) - holding.shares)
