"""`Account`: the cash, costs and rules that every row of a comparison shares."""

from datetime import datetime
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError, field_validator

from plugfolio.arrays import Floats
from plugfolio.engine.core.rules import NAMED, Rules, SettingsTable
from plugfolio.errors import InputError, suggest

_WHOLE_BPS = 10_000
_RateFraction = Annotated[float, Field(gt=-1, lt=1)]


class Account(SettingsTable):
    """The keys of a study's `[account]` table. None takes the default of the market's rules."""

    cash: float = Field(default=1_000_000, gt=0, le=1e15)
    rules: str | tuple[Rules, ...] = "auto"
    fill: Literal["open", "close"] = "open"
    commission_bps: float | dict[str, float] = 3.0
    slippage_bps: float = Field(default=5, ge=0, lt=_WHOLE_BPS)
    impact: float = Field(default=0, ge=0, le=100)
    taxes: bool = True
    flat_fee: float = Field(default=0, ge=0)
    min_fee: float | None = Field(default=None, ge=0)
    volume_cap: float | bool = 0.25
    fractional: bool | None = None
    shorts: bool | None = None
    borrow_bps: float = Field(default=0, ge=0)
    max_gross: float = Field(default=2, gt=0)
    settle_after: int | None = Field(default=None, gt=0, le=1_000_000_000)
    delisting_recovery: float = Field(default=1, ge=0)
    periods_per_year: float | None = Field(default=None, gt=0)
    # One annual rate, or each rate with the date from which it holds.
    risk_free: _RateFraction | tuple[tuple[datetime, _RateFraction], ...] = 0

    @classmethod
    def of(cls, **keys: Any) -> "Account":
        """An account from keywords, with a mistake raised as an `InputError`."""
        if unknown := [key for key in keys if key not in cls.model_fields]:
            hint = suggest(unknown[0], cls.model_fields)
            raise InputError(f'The account has no key "{unknown[0]}". {hint}')
        try:
            return cls(**keys)
        except ValidationError as error:
            raise InputError(f"The account's {_first_fault(error)}.") from None

    def free(self) -> "Account":
        """The same account and trading rules, with no fees, taxes, slippage or borrowing cost."""
        costs = ("commission_bps", "slippage_bps", "impact", "flat_fee", "min_fee", "borrow_bps")
        return self.model_copy(update={**dict.fromkeys(costs, 0.0), "taxes": False})

    def risk_free_on(self, dates: pd.DatetimeIndex) -> float | Floats:
        """The annual rate, or the one known on each of `dates`. The first also holds before it."""
        if not isinstance(self.risk_free, tuple):
            return self.risk_free
        since, rates = zip(*self.risk_free, strict=True)
        latest = pd.DatetimeIndex(since).searchsorted(dates.tz_localize(None), side="right") - 1
        return np.array(rates)[np.maximum(latest, 0)]

    def commission(self, side: str) -> float:
        """The proportional commission to "buy" or to "sell", as a fraction."""
        bps = self.commission_bps
        return (bps[side] if isinstance(bps, dict) else bps) / _WHOLE_BPS

    @field_validator("rules", mode="before")
    @classmethod
    def _known_rules(cls, rules: Any) -> Any:
        if isinstance(rules, str):
            if rules not in NAMED:
                raise ValueError(f'no rules are named "{rules}". {suggest(rules, NAMED)}')
            return rules
        # Checked here, so that a fault is not reported as "should be a string".
        several = rules if isinstance(rules, list | tuple) else [rules]
        return tuple(Rules.model_validate(board) for board in several)

    @field_validator("risk_free", mode="before")
    @classmethod
    def _dated_rates(cls, rates: Any) -> Any:
        if not isinstance(rates, pd.Series):
            return rates
        if pd.api.types.is_numeric_dtype(rates.index) or not rates.count():
            raise ValueError("give a number, or a Series of annual rates by date")
        rates = (
            rates.set_axis(pd.DatetimeIndex(rates.index).tz_localize(None)).dropna().sort_index()
        )
        return tuple(rates[rates != rates.shift()].items())

    @field_validator("commission_bps")
    @classmethod
    def _rates(cls, bps: float | dict[str, float]) -> float | dict[str, float]:
        if isinstance(bps, dict) and set(bps) != {"buy", "sell"}:
            raise ValueError("give one number, or both sides as { buy = 5, sell = 15 }")
        rates = bps.values() if isinstance(bps, dict) else [bps]
        if not all(0 <= rate < _WHOLE_BPS for rate in rates):
            raise ValueError("give basis points, from 0 to under 10,000")
        return bps

    @field_validator("volume_cap", mode="before")
    @classmethod
    def _share_of_volume(cls, cap: Any) -> Any:
        if cap is None or cap is False:
            return False
        if cap is True or not isinstance(cap, int | float) or not cap > 0:
            raise ValueError("give a share of volume above 0, such as 0.25, or false for no cap")
        return cap


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    # After the key, pydantic may name the one of its types that it tried.
    place = [str(part) for part in fault["loc"] if not str(part).startswith("constrained-")]
    return f"{'.'.join(place)} is {fault['input']!r}: {message}"
