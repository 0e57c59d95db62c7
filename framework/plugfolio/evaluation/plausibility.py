"""Whether a model's skill is far beyond anything real, which is how a leak in the data shows."""

import math
from functools import cached_property

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.evaluation.forecasts import daily_scores
from plugfolio.evaluation.significance import Moments

# The best published rank ICs are under 0.1.
_MOST_REAL_SKILL = 0.2
# On a market that trends or reverts, a model may be this many times as good as the past return.
_ROOM_ABOVE_PAST_RETURNS = 2
_PAST_BARS = (1, 5, 20)
_STANDARD_ERRORS = 2


class Plausibility:
    """Skill is a correlation between forecasts and outcomes, less two standard errors."""

    def __init__(self, market: Market, start: int, fill: str) -> None:
        self._market, self._start, self._fill = market, start, fill
        self._of_past_returns: dict[int, float] = {}

    def figures(self, lead: Moments, ic: pd.DataFrame | None, horizon: int) -> dict[str, float]:
        """`skill` and `skill_limit`, from the moments of a model's lead and its daily rank IC.

        By the fundamental law of active management, a lead's Sharpe ratio a bar is at most the
        skill times the root of the number of symbols. That covers models with no rank IC.
        """
        sure_lead = lead.sharpe - _STANDARD_ERRORS / math.sqrt(max(lead.bars, 1))
        skill = sure_lead / math.sqrt(self._breadth)
        if ic is not None:
            # Outcomes that overlap are fewer than they seem.
            error = ic["rank_ic"].sem() * math.sqrt(horizon)
            skill = np.fmax(skill, ic["rank_ic"].mean() - _STANDARD_ERRORS * error)
        limit = _MOST_REAL_SKILL
        if skill > limit:
            limit = max(limit, _ROOM_ABOVE_PAST_RETURNS * self._skill_of_past_returns(horizon))
        return {"skill": skill, "skill_limit": limit}

    @cached_property
    def _breadth(self) -> float:
        return max(self._market.eligible[self._start :].sum(axis=1).mean(), 1)

    def _skill_of_past_returns(self, horizon: int) -> float:
        """That of the best rule that follows or opposes a past return, and so cannot leak."""
        if horizon not in self._of_past_returns:
            skills = [self._skill_of_past_return(bars, horizon) for bars in _PAST_BARS]
            self._of_past_returns[horizon] = max(np.abs(np.nan_to_num(skills)))
        return self._of_past_returns[horizon]

    def _skill_of_past_return(self, bars: int, horizon: int) -> float:
        close = self._market.array("close")
        past = np.full(close.shape, np.nan, np.float32)
        np.divide(close[bars:], close[:-bars], out=past[bars:], casting="unsafe")
        past -= 1
        daily = daily_scores(self._market, past, self._start, horizon, self._fill)
        if daily["rank_ic"].notna().any():
            return daily["rank_ic"].mean()
        # With too few symbols to rank, directions give the correlation, as for normal variables.
        known, called, rose, both = daily[["known", "calls", "rises", "both"]].sum()
        return math.sin(math.pi * (0.5 - (called + rose - 2 * both) / max(known, 1)))
