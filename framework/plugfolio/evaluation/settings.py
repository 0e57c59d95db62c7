"""`Statistics`: how much work a study spends on telling skill from luck."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Statistics(BaseModel):
    """The keys of a study's `[statistics]` table. 0 turns a part off."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    random_portfolios: int = Field(200, ge=0, le=10_000)
    bootstrap: int = Field(1000, ge=0, le=100_000)
    seeds: int = Field(1, ge=0, le=100)
    trial_log: bool = True
    # Bars between a sweep's choices of variant; by default a quarter of a year.
    choose_every: int | None = Field(None, ge=2)
    choose_by: Literal["sharpe", "rank_ic"] = "sharpe"
