"""`Notifications`: tells a strategy of its orders and trades, when it is first able to notice.

Copying each order at each change of status, and keeping the trades, is a third of a backtest.
So the work is put off until the strategy has a hook for it or reads one of the lists that it fills.
"""

from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.lines import Clock
from plugfolio.engine.adapter.mixins import mix_in
from plugfolio.engine.adapter.orders import Changes, notices

_HOOKS = bt.Strategy.notify_order, bt.Strategy.notify_trade, bt.Strategy._notify
_LISTS = "_orders", "_trades", "_orderspending", "_tradespending"


class Notifications:
    def __init__(self, strategy: bt.Strategy, clock: Clock) -> None:
        self._strategy, self._clock = strategy, clock
        # Each bar's row and changes, until they are delivered; None from then on.
        self._put_off: list[tuple[int, Changes]] | None = []
        self._lists = {name: vars(strategy).pop(name) for name in _LISTS}
        self._idle = [hook.__get__(strategy) for hook in _HOOKS]
        mix_in(strategy.lines, _Lists)
        strategy.lines.notifications = self
        if strategy.analyzers or len(strategy.getobservers()) > 1:
            self.catch_up()

    def add(self, changes: Changes) -> None:
        """Take this bar's changes from the broker."""
        if self._put_off is not None:
            self._put_off.append((self._clock.row, changes))
            return
        for order in notices(changes):
            self._strategy._addnotification(order)

    def announce(self) -> None:
        """Call the strategy's `notify_*` hooks for this bar."""
        strategy, broker = self._strategy, self._strategy.broker
        if self._put_off is not None:
            if [strategy.notify_order, strategy.notify_trade, strategy._notify] == self._idle:
                cash, value = broker.cash, broker.getvalue()
                strategy.notify_cashvalue(cash, value)
                strategy.notify_fund(cash, value, broker.fundvalue, broker.fundshares)
                return
            self.catch_up()
        strategy._notify()

    def end_bar(self) -> None:
        if self._put_off is None:
            self._strategy.clear()

    def catch_up(self) -> None:
        """Deliver what was put off, each bar's on that bar, and put off nothing more."""
        bars, self._put_off, now = self._put_off, None, self._clock.row
        for name, kept in self._lists.items():
            vars(self._strategy).setdefault(name, kept)
        for row, changes in bars or ():
            self._clock.row = row
            self.add(changes)
            if row < now:
                self._strategy.clear()
        self._clock.row = now


class _Lists:
    """A strategy looks among its lines for what it lacks, so a read of those lists ends here."""

    notifications: Notifications

    def __getattr__(self, name: str) -> Any:
        if name not in _LISTS:
            raise AttributeError(f"The strategy has no attribute or line {name!r}")
        self.notifications.catch_up()
        return vars(self.notifications._strategy)[name]
