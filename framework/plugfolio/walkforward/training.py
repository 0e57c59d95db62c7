"""`TrainingSettings`: what a model learns, from which rows, and how often."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from plugfolio.errors import InputError, suggest
from plugfolio.features.formula import Formula
from plugfolio.host.registry import Registry

RELATIVE_LABELS = ("excess", "rank")
_NAMED_LABELS = ("return", *RELATIVE_LABELS)
_MOST_HORIZONS = 12

Bars = Annotated[int, Field(gt=0, le=10_000_000)]


class TrainingSettings(BaseModel):
    """The keys that a study sets for all its models, and that each model may set for itself."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # Bars in the training window. "all" is every bar up to the fit date.
    train: Bars | Literal["all"] = 750
    # Bars between fits.
    refit: Bars = 250
    # Bars that a label spans. With several, each is fitted and their scores are blended.
    horizon: Bars | tuple[Bars, ...] = 1
    # "return", "excess", "rank" or a formula.
    label: str = "return"
    # The last share of the window's dates that is held out for early stopping and searches.
    validation: float = Field(0, ge=0, le=0.5)
    # Bars after which a training row counts half. None weighs all rows alike.
    half_life: float | None = Field(None, ge=1, allow_inf_nan=False)
    # Forecast one day at a time, so that no stage can see a later bar.
    strict: bool = False

    @property
    def horizons(self) -> tuple[int, ...]:
        """From the shortest to the longest."""
        return self.horizon if isinstance(self.horizon, tuple) else (self.horizon,)

    def first_row(self, bars: int) -> int:
        """Where the training window opens, in a history of this many bars."""
        return 0 if self.train == "all" else max(0, bars - self.train)

    def label_formula(self, registry: Registry, formulas: Mapping[str, str]) -> Formula | None:
        """The label, if it is a formula or the name of one of the study's `formulas`."""
        if self.label in _NAMED_LABELS:
            return None
        text = formulas.get(self.label, self.label)
        if text.isidentifier():
            hint = suggest(text, [*_NAMED_LABELS, *formulas])
            raise InputError(f'there is no label "{text}". {hint}')
        formula = Formula(text, label=True, registry=registry, name="label")
        if not formula.lookahead:
            raise InputError(
                f'the label "{text}" reads no later bar, so there is nothing to forecast. '
                'Give it a negative lag, as in "delay(close, -6) / delay(close, -1) - 1".'
            )
        return formula

    @field_validator("train", mode="wrap")
    @classmethod
    def _bars_or_all(cls, value: Any, validate: Any) -> Any:
        if isinstance(value, str) and value != "all" and not value.isdigit():
            raise ValueError('it should be a number of bars, or "all"')
        return validate(value)

    @field_validator("horizon", mode="wrap")
    @classmethod
    def _ordered(cls, value: Any, validate: Any) -> Any:
        if not isinstance(value, list | tuple | range):
            return validate(value)
        if not 1 <= len(value) <= _MOST_HORIZONS:
            raise ValueError(f"it should list from 1 to {_MOST_HORIZONS} horizons")
        horizons = sorted({validate(one) for one in value if not isinstance(one, list | tuple)})
        if len(horizons) < len(value):
            raise ValueError("it should list different numbers of bars, as in [1, 5, 20]")
        return tuple(horizons) if len(horizons) > 1 else horizons[0]
