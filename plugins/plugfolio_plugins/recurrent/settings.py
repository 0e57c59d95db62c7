"""The settings of a recurrent network and of its training."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt


@dataclass(kw_only=True)
class RecurrentSettings:
    steps: Annotated[int, Field(ge=1, le=1000)] = 5
    units: Annotated[int, Field(ge=1, le=4096)] = 45
    layers: Annotated[int, Field(ge=1, le=32)] = 2
    activation: Literal["relu", "tanh"] = "relu"
    task: Literal["classify", "regress"] = "classify"
    relative: bool = False
    epochs: PositiveInt = 50
    patience: PositiveInt = 5
    validation: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    rows: NonNegativeInt = 100_000
    batch_size: PositiveInt = 256
    learning_rate: Annotated[FiniteFloat, Field(gt=0)] = 1e-3
    device: Literal["auto", "cpu", "cuda"] = "auto"
    seed: int | None = None

    gated: ClassVar[bool]
