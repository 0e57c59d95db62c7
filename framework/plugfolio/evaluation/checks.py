"""The checks that a lead must pass before it is called convincing."""

from typing import NamedTuple

import numpy as np

from plugfolio.result.formats import (
    chance,
    correlation,
    counted,
    p_value,
    signed_percent,
    whole_percent,
)
from plugfolio.result.record import AuditRecord, SweepRecord
from plugfolio.result.roster import BENCHMARK, Roster

CONFIDENCE = 0.95
_MOST_SUSPECT = 0.25
# At one half, choosing the best variant is no better than choosing blind.
_MOST_OVERFITTING = 0.5


class Check(NamedTuple):
    title: str
    # None if it could not be made.
    passed: bool | None
    text: str


def checks_of(roster: Roster, name: str) -> dict[str, Check]:
    """By key. Those for a fault that this model does not have are left out."""
    checks = {
        "lead": _lead(roster, name),
        "deflated": _deflated(roster, name),
        "random": _random(roster.figure(name, "random_rank")),
        "starts": _starts(roster, name),
        "overfitting": _overfitting(roster.run(name).sweep),
        "audit": _audit(roster, name),
        "skill": _skill(roster, name),
        "length": _length(roster, name),
        "data": _data(roster.figure(name, "suspect_share")),
    }
    return {key: check for key, check in checks.items() if check}


def baseline_of(roster: Roster, name: str) -> str:
    """What a model is measured against, in words."""
    row = roster.baseline(name)
    kind = roster.baselines.get(row, row)
    return "the benchmark" if kind == BENCHMARK else kind


def _lead(roster: Roster, name: str) -> Check:
    title = f"Lead over {baseline_of(roster, name)}"
    # The best of several models clears a 95% test by chance far more often than one does.
    p = roster.figure(name, "lead_p_adjusted")
    if (name, "lead") not in roster.intervals or np.isnan(p):
        return Check(title, None, "Not tested: the bootstrap is off, or there are too few bars.")
    low, high = roster.intervals[name, "lead"]
    text = f"The 95% interval runs from {signed_percent(low)} to {signed_percent(high)} a year"
    if low <= 0:
        return Check(title, False, f"{text}, which {'includes' if high >= 0 else 'is below'} zero.")
    count = len(roster.models)
    allowance = f" once all {count} models are allowed for" if count > 1 else ""
    text = f"{text}. Its p-value is {p_value(p)}{allowance}; 0.05 or less passes."
    return Check(title, p <= 1 - CONFIDENCE, text)


def _deflated(roster: Roster, name: str) -> Check:
    title = "Deflated Sharpe ratio"
    deflated, trials = roster.figure(name, "dsr"), roster.figure(name, "trials")
    if np.isnan(deflated):
        return Check(title, None, "Not tested: it needs a lead that varies.")
    # Format 1 deflated the model's own Sharpe ratio.
    whose = "its Sharpe ratio" if roster.run(name).format == 1 else "the Sharpe ratio of its lead"
    rival = f"what the luckiest of {counted(trials, 'trial')} would show" if trials > 1 else "zero"
    text = f"{chance(deflated)} confidence that {whose} is above {rival}; 95% passes."
    return Check(title, deflated >= CONFIDENCE, text)


def _random(rank: float) -> Check:
    title = "Random portfolios"
    if np.isnan(rank):
        return Check(title, None, "Not tested: they are off, or do not apply to this strategy.")
    text = f"It beat {chance(rank)} of random portfolios that trade by the same rules; 95% passes."
    return Check(title, rank >= CONFIDENCE, text)


def _starts(roster: Roster, name: str) -> Check | None:
    starts = roster.table("starts", name)
    if len(starts) < 2 or starts["lead"].isna().any():
        return None
    low, high = starts["lead"].min(), starts["lead"].max()
    text = (
        f"Started on each of {len(starts)} bars, its lead runs from {signed_percent(low)} to "
        f"{signed_percent(high)} a year; a lead from every one passes."
    )
    return Check("Starting bar", bool(low > 0), text)


def _overfitting(sweep: SweepRecord | None) -> Check | None:
    title = "Backtest overfitting"
    if sweep is None:
        return None
    if sweep.pbo is None or np.isnan(sweep.pbo):
        text = "Not tested: it needs 32 bars, and variants that differ in more than costs or data."
        return Check(title, None, text)
    text = (
        f"The variant that is best on half of the history is no better than the median on the "
        f"rest {chance(sweep.pbo)} of the time"
    )
    if sweep.pbo >= _MOST_OVERFITTING and sweep.ahead == sweep.rivals:
        return Check(title, True, f"{text}, but every variant has a lead, so any choice will do.")
    return Check(title, sweep.pbo < _MOST_OVERFITTING, f"{text}; under 50% passes.")


def _audit(roster: Roster, name: str) -> Check:
    """Passing this is not enough: a convincing lead has had the full audit too."""
    details = roster.details(name)
    audit = details.audit or AuditRecord()
    text = audit.text or "No probe was run."
    if audit.probes or audit.doubted:
        return Check("Look-ahead audit", not audit.doubted, text)
    # Forecasts that nothing probed may have seen the future, which no statistic would show.
    forecasts = details.forecaster or roster.figure(name, "coverage") > 0
    return Check("Look-ahead audit", False if forecasts else None, text)


def _skill(roster: Roster, name: str) -> Check | None:
    skill, limit = roster.figure(name, "skill"), roster.figure(name, "skill_limit")
    if not skill > limit:
        return None
    text = (
        f"Its calls correlate with what followed at {correlation(skill)} or more. Real forecasts "
        f"seldom reach 0.1, and on this market {limit:.2f} is the most that passes. Look for a "
        "column or a file whose values were known later than their dates."
    )
    return Check("Plausible skill", False, text)


def _length(roster: Roster, name: str) -> Check | None:
    if (bars := roster.result.equity[name].count()) >= roster.run(name).periods_per_year:
        return None
    text = f"{counted(bars, 'bar')} make less than a year, so annual figures are extrapolated."
    return Check("Length of the test", False, text)


def _data(suspect: float) -> Check | None:
    if not suspect > _MOST_SUSPECT:
        return None
    text = f"{whole_percent(suspect)} of its profit came from bars that look faulty."
    return Check("Data health", False, text)
