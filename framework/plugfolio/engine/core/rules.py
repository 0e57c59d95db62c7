"""`Rules`: what an exchange allows and charges, as dated data. A-shares are built in."""

import re
from dataclasses import replace
from datetime import date

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from plugfolio.arrays import Ints
from plugfolio.data.instruments import Instrument, instruments
from plugfolio.data.market import Market
from plugfolio.data.symbols import match_key
from plugfolio.errors import InputError, listed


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
    fractional: bool = False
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
# Funds pay no taxes. Those in bonds, gold, money or foreign stocks can be sold on the same day.
_FUND = _board(_SHANGHAI, "", name="cn-fund", tick=0.001, taxes=(), limits=(PriceLimit(band=0.1),))
_B_SHARE = _board(
    _SHANGHAI, "", name="cn-b-share", taxes=tuple(t for t in _CN_TAXES if t.name == "stamp duty")
)
# For each kind of instrument, the first board whose `symbols` matches its code.
_BY_KIND = {
    "cn-stock": (_SHANGHAI, _SHENZHEN, _CHINEXT, _STAR, _BEIJING),
    "cn-fund": (
        _board(_FUND, r"51[138]", t_plus_one=False),
        _board(_FUND, r"58[89]", limits=(PriceLimit(band=0.2),)),
        _FUND,
    ),
    "cn-b-share": (_board(_B_SHARE, r"\d+\.SH", tick=0.001), _B_SHARE),
    "cn-index": (Rules(name="cn-index", fractional=True, trading_days=243),),
}
_COIN = Rules(name="coin", fractional=True)
_PLAIN = Rules(name="plain")
_LIKE_SHANGHAI = _board(_SHANGHAI, "")
NAMED = ("auto", "cn", "plain")


def assign(rules: str | tuple[Rules, ...], market: Market) -> tuple[list[Rules], Ints]:
    """The rules in use, and each symbol's position among them."""
    found = instruments(replace(market, region="cn") if rules == "cn" else market)
    _check_currencies(market, found)
    unsure = [name for name, it in zip(market.symbols, found, strict=True) if it.kind == "unsure"]
    if unsure and rules == "auto":
        raise InputError(
            f"{listed(unsure)} could be A-shares, but nothing else in the data says so. "
            'Set rules = "cn" in the account if they are, and rules = "plain" if not.'
        )
    chosen = [_rules_for(rules, *pair) for pair in zip(market.symbols, found, strict=True)]
    used = {id(board): board for board in chosen}
    places = {key: place for place, key in enumerate(used)}
    return list(used.values()), np.array([places[id(board)] for board in chosen], np.int64)


def _rules_for(rules: str | tuple[Rules, ...], symbol: str, instrument: Instrument) -> Rules:
    otherwise = _COIN if instrument.kind == "coin" else _PLAIN
    if rules == "plain":
        return otherwise
    if isinstance(rules, str):
        boards, key = _BY_KIND.get(instrument.kind, ()), instrument.code
    else:
        boards, key = rules, match_key(symbol)
    matches = (board for board in boards if re.match(board.symbols, key))
    return next(matches, _LIKE_SHANGHAI if rules == "cn" else otherwise)


def _check_currencies(market: Market, found: list[Instrument]) -> None:
    example = {it.currency: name for name, it in zip(market.symbols, found, strict=True)}
    priced = [f"{name} in {currency}" for currency, name in example.items() if currency]
    if len(priced) > 1:
        raise InputError(
            f"One account cannot add up two currencies, and the prices have {listed(priced)}. "
            "Keep one currency's `symbols`, or convert the prices and set `currency`."
        )
