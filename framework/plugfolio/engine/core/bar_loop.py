"""The one loop over bars: open, close, rebalance."""

from numpy import bool_

from plugfolio.engine.core.accounting import close_bar, open_bar
from plugfolio.engine.core.compiled import kernel
from plugfolio.engine.core.rebalancing import rebalance
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.core.state import AccountState, BarArrays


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
