"""The verdict: does anything beat buy-and-hold, by how much, and could it be luck?"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from plugfolio.errors import listed
from plugfolio.result.data import ResultData
from plugfolio.result.formats import (
    chance,
    counted,
    p_value,
    percent,
    signed_percent,
    whole_percent,
)
from plugfolio.result.record import AuditRecord
from plugfolio.result.roster import Roster

CONFIDENCE = 0.95
# Less than this prints as 0.0%, and is no lead to speak of.
_LEAST_LEAD = 0.0005
_MOST_SUSPECT = 0.25

Grade = Literal["convincing", "unproven", "behind"]


class Check(NamedTuple):
    title: str
    # None if it could not be made.
    passed: bool | None
    text: str


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    headline: str
    summary: str
    # The checks on the model that the headline names.
    checks: list[Check]
    # What qualifies the whole comparison.
    cautions: list[str]
    grades: dict[str, Grade]


def judge(result: ResultData) -> Verdict:
    """A lead is convincing only if it passes every check; anything less is unproven."""
    roster = Roster(result)
    checks = {name: _checks(result, roster, name) for name in roster.models}
    grades = {name: _grade(roster.lead(name), checks[name]) for name in roster.models}
    cautions = _cautions(result, roster)
    if not roster.models:
        summary = "Only the baselines are shown."
        return Verdict("behind", "No model has a result.", summary, [], cautions, grades)

    best = next((name for name in grades if grades[name] == "convincing"), roster.models[0])
    return Verdict(
        grades[best],
        _headline(result, roster, best, grades[best], checks[best]),
        _summary(roster, best, grades, short="length" in checks[best]) + _sweep(result),
        list(checks[best].values()),
        cautions,
        grades,
    )


def _grade(lead: float, checks: dict[str, Check]) -> Grade:
    if not lead >= _LEAST_LEAD:
        return "behind"
    # Some strategies have no random twins, and a plain strategy has no plugin to audit.
    made = all(checks[key].passed for key in ("lead", "deflated"))
    failed = any(check.passed is False for check in checks.values())
    return "convincing" if made and not failed else "unproven"


def _headline(
    result: ResultData, roster: Roster, name: str, grade: Grade, checks: dict[str, Check]
) -> str:
    place = " on this simulated market" if roster.run(name).data.simulated else ""
    if grade == "behind":
        who = "No model beat" if len(roster.models) > 1 else f"{name} did not beat"
        return f"{who} buy-and-hold{place}."
    failed = {key for key, check in checks.items() if check.passed is False}
    if grade == "convincing":
        doubt = "and luck is an unlikely explanation"
    elif failed & {"lead", "deflated", "random", "length"}:
        doubt = "but that could be luck"
    elif "data" in failed:
        doubt = "but much of its profit rests on suspect data"
    elif "audit" in failed:
        doubt = "but it was not audited for look-ahead"
    else:
        doubt = "but luck was not ruled out"
    margin = f"{percent(roster.lead(name))} a year"
    if "length" in checks:
        # A few lucky weeks, annualised, would make a spectacular headline.
        gain = roster.figure(name, "cr") - roster.figure(roster.baseline(name), "cr")
        margin = f"{percent(gain)} over {counted(result.equity[name].count(), 'bar')}"
    return f"{name} beat buy-and-hold by {margin}{place}, {doubt}."


def _summary(roster: Roster, name: str, grades: dict[str, Grade], short: bool) -> str:
    def both(metric: str, sign: int) -> tuple[str, str]:
        ours, theirs = (roster.figure(row, metric) for row in (name, roster.baseline(name)))
        return percent(sign * ours), percent(sign * theirs)

    returns, falls = both("cr" if short else "arr", 1), both("mdd", -1)
    count = len(grades)
    subject = (
        f"The best of the {count}, {name}," if grades[name] == "behind" and count > 1 else "It"
    )
    text = (
        f"{subject} returned {returns[0]} {'in all' if short else 'a year'} after costs, against "
        f"{returns[1]} for buy-and-hold. Its worst fall was {falls[0]}, against {falls[1]}."
    )
    if roster.figure(name, "volatility") == 0:
        text += " It stayed in cash throughout."
    if grades[name] == "behind" or count == 1:
        return text
    ahead = sum(grade != "behind" for grade in grades.values())
    sound = sum(grade == "convincing" for grade in grades.values())
    return (
        f"{text} Of {count} models, {ahead} finished ahead of buy-and-hold and "
        f"{sound or 'none'} did so convincingly."
    )


def _sweep(result: ResultData) -> str:
    if not (sweep := result.record.sweep):
        return ""
    text = f" It chose among {counted(sweep.rivals, 'variant')}, using only their past."
    if sweep.pbo is not None and np.isfinite(sweep.pbo):
        text += f" The probability of backtest overfitting is {chance(sweep.pbo)}."
    return text


def _checks(result: ResultData, roster: Roster, name: str) -> dict[str, Check]:
    checks = {
        "lead": _lead(roster, name, roster.intervals.get((name, "lead"))),
        "deflated": _deflated(roster, name),
        "random": _random(roster.figure(name, "random_rank")),
        "audit": _audit(roster, name),
    }
    bars = result.equity[name].count()
    if bars < roster.run(name).periods_per_year:
        text = f"{counted(bars, 'bar')} make less than a year, so annual figures are extrapolated."
        checks["length"] = Check("Length of the test", False, text)
    if (suspect := roster.figure(name, "suspect_share")) > _MOST_SUSPECT:
        text = f"{whole_percent(suspect)} of its profit came from bars that look faulty."
        checks["data"] = Check("Data health", False, text)
    return checks


def _lead(roster: Roster, name: str, interval: tuple[float, float] | None) -> Check:
    title = "Lead over buy-and-hold"
    # The best of several models clears a 95% test by chance far more often than one does.
    p = roster.figure(name, "lead_p_adjusted")
    if interval is None or np.isnan(p):
        return Check(title, None, "Not tested: the bootstrap is off, or there are too few bars.")
    low, high = interval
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
        return Check(title, None, "Not tested: it needs a Sharpe ratio.")
    rival = f"what the luckiest of {counted(trials, 'trial')} would show" if trials > 1 else "zero"
    text = f"{chance(deflated)} confidence that its Sharpe ratio is above {rival}; 95% passes."
    return Check(title, deflated >= CONFIDENCE, text)


def _random(rank: float) -> Check:
    title = "Random portfolios"
    if np.isnan(rank):
        return Check(title, None, "Not tested: they are off, or do not apply to this strategy.")
    text = f"It beat {chance(rank)} of random portfolios that trade by the same rules; 95% passes."
    return Check(title, rank >= CONFIDENCE, text)


def _audit(roster: Roster, name: str) -> Check:
    details = roster.details(name)
    audit = details.audit or AuditRecord()
    text = audit.text or "No probe was run."
    if audit.probes:
        return Check("Look-ahead audit", True, text)
    # Forecasts that nothing probed may have seen the future, which no statistic would show.
    forecasts = details.forecaster or roster.figure(name, "coverage") > 0
    return Check("Look-ahead audit", False if forecasts else None, text)


def _cautions(result: ResultData, roster: Roster) -> list[str]:
    cautions = []
    if differences := result.record.differences:
        cautions.append(
            f"These runs differ in {' and in '.join(differences)}. Each model is measured against "
            "its own run's buy-and-hold; figures from different runs are not like for like."
        )
    if simulated := [label for label, run in roster.runs.items() if run.data.simulated]:
        where = "" if len(simulated) == len(roster.runs) else f" in {listed(simulated)}"
        cautions.append(f"The market{where} is simulated, so it says nothing about real ones.")
    for status, what in (("leak", "Looked ahead"), ("failed", "Failed")):
        if names := [n for n in result.failures if roster.details(n).status == status]:
            cautions.append(f"{what}, and so not ranked: {listed(names)}.")
    return cautions
