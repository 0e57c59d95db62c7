"""Where skill is lost: one strategy, traded again under conditions that grow more real."""

from functools import cached_property

import numpy as np

from plugfolio.arrays import Floats, carry_forward
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.replay import Replay

_NO_RULES = {"limits": (), "t_plus_one": False, "shorts": True}


class Ladder:
    """Each step's market and account is prepared once, when a model first needs it."""

    def __init__(self, market: Market, start: int, account: Account) -> None:
        self._market, self._start, self._account = market, start, account

    def curves(self, schedule: Schedule) -> dict[str, Floats]:
        """The equity after each step before costs. A step adds the drag that it is named for."""
        replays = {"forecast": self._instant, "delay": self._unruled, "rules": self.free}
        return {step: replay.curve(schedule) for step, replay in replays.items()}

    @cached_property
    def free(self) -> Replay:
        """Under the market's rules, at no cost."""
        return Replay(self._market, self._start, self._account.free())

    @cached_property
    def _unruled(self) -> Replay:
        return self._without_rules({})

    @cached_property
    def _instant(self) -> Replay:
        """Each bar opens at the last close, so orders fill at the price that prompted them."""
        market = self._market
        opening = np.full(market.shape, np.nan)
        closes = carry_forward(market.array("close"))[self._start : -1]
        opening[self._start + 1 :] = closes / market.array("factor")[self._start + 1 :]
        return self._without_rules({"raw_open": opening})

    def _without_rules(self, columns: dict[str, Floats]) -> Replay:
        market, free = self._market, self._account.free()
        limits = filter(market.has, ("limit_up", "limit_down"))
        columns |= dict.fromkeys(limits, np.broadcast_to(np.nan, market.shape))
        boards = tuple(rules.model_copy(update=_NO_RULES) for rules in free.boards)
        account = free.model_copy(update={"rules": boards, "fractional": True, "volume_cap": False})
        return Replay(market.with_columns(columns), self._start, account)
