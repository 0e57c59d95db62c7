"""`Rules`: what an exchange allows and charges, as dated data. A-shares are built in."""

import re
from collections.abc import Sequence
from datetime import date

from pydantic import BaseModel, ConfigDict, Field, field_validator

from plugfolio.data.symbols import match_key


class SettingsTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class PriceLimit(SettingsTable):
    """From `since` on, a price may move `band` either way from the previous close."""

    since: date = date.min
    band: float = Field(gt=0, lt=1)
    st_band: float | None = Field(default=None, gt=0, lt=1)
    # A new listing has no limit for this many days.
    free_days: int = Field(default=0, ge=0)


class Tax(SettingsTable):
    """One levy, as it stands from `since` until the next entry of the same `name`."""

    name: str = "tax"
    since: date = date.min
    buy_bps: float = Field(default=0, ge=0)
    sell_bps: float = Field(default=0, ge=0)
    per_share: float = Field(default=0, ge=0)


class Rules(SettingsTable):
    """The rules for the symbols that the regular expression `symbols` matches from the start.

    Symbols are matched in upper case, and A-shares in the spelling `600015.SH`.
    """

    name: str = "own"
    symbols: str = ""
    lot: int = Field(default=1, gt=0)
    min_order: int = Field(default=1, gt=0)
    tick: float = Field(default=0.01, gt=0)
    t_plus_one: bool = False
    shorts: bool = True
    limits: tuple[PriceLimit, ...] = ()
    taxes: tuple[Tax, ...] = ()
    min_fee: float = Field(default=0, ge=0)
    settle_after: int = Field(default=60, gt=0)
    trading_days: int = Field(default=252, gt=0, le=366)

    @field_validator("symbols")
    @classmethod
    def _is_a_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


def _stamp_duty(since: date, buy_bps: float, sell_bps: float) -> Tax:
    return Tax(name="stamp duty", since=since, buy_bps=buy_bps, sell_bps=sell_bps)


def _transfer_fee(since: date, bps: float = 0, per_share: float = 0) -> Tax:
    return Tax(name="transfer fee", since=since, buy_bps=bps, sell_bps=bps, per_share=per_share)


_CN_TAXES = (
    _stamp_duty(date.min, 40, 40),
    _stamp_duty(date(2001, 11, 16), 20, 20),
    _stamp_duty(date(2005, 1, 24), 10, 10),
    _stamp_duty(date(2007, 5, 30), 30, 30),
    _stamp_duty(date(2008, 4, 24), 10, 10),
    _stamp_duty(date(2008, 9, 19), 0, 10),
    _stamp_duty(date(2023, 8, 28), 0, 5),
    _transfer_fee(date(2015, 8, 1), bps=0.2),
    _transfer_fee(date(2022, 4, 29), bps=0.1),
)
_SHANGHAI = Rules(
    name="cn",
    symbols=r"60\d{4}\.SH$",
    lot=100,
    t_plus_one=True,
    shorts=False,
    limits=(
        PriceLimit(since=date(1996, 12, 16), band=0.1),
        PriceLimit(since=date(1998, 4, 22), band=0.1, st_band=0.05),
        PriceLimit(since=date(2023, 4, 10), band=0.1, st_band=0.05, free_days=5),
        PriceLimit(since=date(2026, 7, 6), band=0.1, free_days=5),
    ),
    taxes=(_transfer_fee(date.min, per_share=0.0003), *_CN_TAXES),
    min_fee=5,
    settle_after=1000,
    trading_days=243,
)


def _board(like: Rules, symbols: str, **changes: object) -> Rules:
    return like.model_copy(update={"symbols": symbols, **changes})


_SHENZHEN = _board(_SHANGHAI, r"00\d{4}\.SZ$", taxes=(_transfer_fee(date.min, 0.255), *_CN_TAXES))
_CHINEXT = _board(
    _SHENZHEN,
    r"30\d{4}\.SZ$",
    limits=(
        PriceLimit(band=0.1, st_band=0.05),
        PriceLimit(since=date(2020, 8, 24), band=0.2, free_days=5),
    ),
)
_STAR = _board(
    _SHANGHAI, r"68\d{4}\.SH$", lot=1, min_order=200, limits=(PriceLimit(band=0.2, free_days=5),)
)
_BEIJING = _board(
    _SHENZHEN, r"\d{6}\.BJ$", lot=1, min_order=100, limits=(PriceLimit(band=0.3, free_days=1),)
)
_A_SHARES = (_SHANGHAI, _SHENZHEN, _CHINEXT, _STAR, _BEIJING)
PLAIN = Rules(name="plain")
NAMED = {"auto": _A_SHARES, "cn": (*_A_SHARES, _board(_SHANGHAI, "")), "plain": ()}


def assign(boards: Sequence[Rules], symbols: Sequence[str]) -> tuple[list[Rules], list[int]]:
    """The rules in use, and each symbol's position among them: its first match, or else plain."""
    options = [*boards, PLAIN]
    matches = [
        next(place for place, rules in enumerate(options) if re.match(rules.symbols, key))
        for key in map(match_key, symbols)
    ]
    used = sorted(set(matches))
    return [options[place] for place in used], [used.index(place) for place in matches]
