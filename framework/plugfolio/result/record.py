"""`RunRecord`: what run.json holds, typed. Every field has a default, so older files open."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["ok", "leak", "failed"]


class _KnownKeys(BaseModel):
    model_config = ConfigDict(extra="forbid")


class AuditRecord(_KnownKeys):
    # 0 if nothing could be probed, as for imported signals.
    probes: int = 0
    text: str = ""
    # It had the full audit, and not only the few probes of every run.
    full: bool = False
    # Its forecasts or orders rest on something that no probe can check, such as outside data.
    doubted: bool = False
    # One such thing is the level of prices that were restated for later splits.
    on_levels: bool = False


class ModelRecord(_KnownKeys):
    """What one model was made of, and how it fared."""

    status: Status = "ok"
    error: str | None = None
    notes: list[str] = []
    universe: str | None = None
    reducers: list[str] = []
    forecaster: str | None = None
    strategy: str | None = None
    # The weight of each model in a blend.
    blend: dict[str, float] = {}
    # The horizons that it was fitted for; none if it fits nothing.
    horizons: list[int] = []
    unit: str | None = None
    audit: AuditRecord | None = None
    folds: int = 0
    cached_folds: int = 0
    # The models whose variants a sweep's account followed.
    followed: list[str] = []
    # The row that it is measured against, if that is not the run's own baseline.
    baseline: str | None = None


class DataRecord(_KnownKeys):
    fingerprint: str | None = None
    symbols: int = 0
    bars: int = 0
    first: str | None = None
    last: str | None = None
    simulated: bool = False


class SweepRecord(_KnownKeys):
    variants: int
    # How many of the variants share their costs, dates and data, and so were chosen among.
    rivals: int
    failed: int = 0
    # The probability of backtest overfitting; None or NaN where it cannot be estimated.
    pbo: float | None = None
    best_in_hindsight: str | None = None
    latest_choice: str | None = None
    choose_by: str = "sharpe"
    # The models that the variants are of, and the table's columns that hold their settings.
    models: list[str] = []
    parameters: list[str] = []
    # How many of the rivals finished ahead of the baseline.
    ahead: int | None = None
    # The variants' own dates begin here, before the result's.
    first: str | None = None
    # Buy-and-hold's five metrics over those dates.
    buy_and_hold: dict[str, float | None] = {}


class RunRecord(_KnownKeys):
    """One study, sweep or script; or a comparison of several, which are then in `runs`."""

    # The version of the files that it was read from. None until it has been saved and loaded.
    format: int | None = None
    # The settings, with every default filled in.
    study: dict[str, Any] = {}
    versions: dict[str, str] = {}
    data: DataRecord = DataRecord()
    # By stage.
    seconds: dict[str, float] = {}
    periods_per_year: float = 252
    # A year's rate. Where it was given by date, its mean over the traded bars.
    risk_free: float = 0
    # The row that the verdict measures each model against.
    baseline: str = "buy-and-hold"
    # What a reader may have to act on.
    notes: list[str] = []
    # How the data was read and traded, for the record.
    details: list[str] = []
    models: dict[str, ModelRecord] = {}
    sweep: SweepRecord | None = None

    # A comparison's runs by label, and the label of the run that each row came from.
    runs: dict[str, RunRecord] = {}
    origins: dict[str, str] = {}
    # What the runs do not share, such as "dates".
    differences: list[str] = []
    # A comparison's baseline rows, each with its kind, such as "buy-and-hold".
    baselines: dict[str, str] = {}
