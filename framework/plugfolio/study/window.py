"""Turns a study's `start` and `end` into rows of its market."""

import datetime as dt

import numpy as np

from plugfolio.data.market import Market
from plugfolio.errors import InputError

_FEWEST_BARS_TO_TRADE = 2


def until(market: Market, end: dt.datetime | None) -> Market:
    """The market up to `end`, with all of that day's bars if `end` has no time."""
    if end is None:
        return market
    dates = market.dates if end.time() != dt.time() else market.dates.normalize()
    stop = int(dates.searchsorted(end, side="right"))
    if stop == 0:
        raise InputError(f"{end.date()} is before the data, {_span(market)}. Choose a later day.")
    return market if stop == len(market) else market.cut(stop)


def first_decision_row(market: Market, start: dt.datetime | None, train: int) -> int:
    """The first bar on or after `start`; by default, after `train` bars or half the data."""
    row = min(train, len(market) // 2) if start is None else int(market.dates.searchsorted(start))
    if start is not None and row == len(market):
        raise InputError(
            f"`start` is {start.date()}, after the last bar of the data, {_span(market)}. "
            "Choose an earlier day."
        )
    if len(market) - row < _FEWEST_BARS_TO_TRADE:
        cause = "Too little history" if start is None else f"`start` is {start.date()}"
        raise InputError(
            f"{cause}: the data, {_span(market)}, leaves fewer than {_FEWEST_BARS_TO_TRADE} bars "
            "to trade on. Give more data, an earlier `start` or a later `end`."
        )
    with_members = np.flatnonzero(market.eligible[row:].any(axis=1))
    if not len(with_members) or with_members[0]:
        day = market.dates[row + with_members[0]].date() if len(with_members) else None
        raise InputError(
            f"No symbol is a member with a bar on {market.dates[row].date()}, the first decision "
            f"day{f'; the first day with one is {day}' if day else ', or on any later day'}. "
            "Change `start`, or check the dates in `membership`, or leave it out."
        )
    return row


def _span(market: Market) -> str:
    return f"{len(market)} bars from {market.dates[0].date()} to {market.dates[-1].date()}"
