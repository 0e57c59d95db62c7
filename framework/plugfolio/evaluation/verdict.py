"""The verdict: does anything beat the baseline, by how much, and could it be luck?"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from plugfolio.evaluation.cautions import LEAST_LEAD, cautions_of, idleness
from plugfolio.evaluation.checks import Check, baseline_of, checks_of
from plugfolio.result.data import ResultData
from plugfolio.result.formats import counted, percent, ratio
from plugfolio.result.record import AuditRecord
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD, EXCHANGE, SCRIPTED, Roster

Grade = Literal["convincing", "unproven", "behind"]

_LUCK = ("lead", "deflated", "random", "starts", "overfitting", "length")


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


# A script's rows have names that cannot begin a sentence.
_SUBJECTS = {SCRIPTED: "As scripted, it", EXCHANGE: "Traded as the exchange would, the script"}


def judge(result: ResultData) -> Verdict:
    """A lead is convincing only if it passes every check and the full audit."""
    roster = Roster(result)
    standings = {name: _Standing(roster, name) for name in roster.models}
    grades = {name: standing.grade for name, standing in standings.items()}
    cautions = cautions_of(roster)
    if not standings:
        headline, models = "No model has a result.", result.record.models
        summary = "Only the baselines are shown."
        if EXCHANGE in models:
            headline = "The script looks ahead, so its result cannot be earned."
            summary = "It is shown as scripted. Mend the lines below to see what it would earn."
        elif [model.status for model in models.values()] == ["leak"]:
            headline = f"{next(iter(models))} looked ahead, so it has no result."
        return Verdict("behind", headline, summary, [], cautions, grades)
    # Among equals the first is named, which has the largest lead.
    best = max(standings.values(), key=lambda s: (s.grade == "convincing", s.has_lead, not s.idle))
    headline, summary = _headline(roster, best), _summary(roster, best, grades)
    return Verdict(best.grade, headline, summary, list(best.checks.values()), cautions, grades)


def awaiting_audit(result: ResultData) -> list[str]:
    """The models whose lead is not luck, and that are yet to have the full audit."""
    roster = Roster(result)
    return [name for name in roster.models if _Standing(roster, name).awaits_audit]


class _Standing:
    """One model's checks, and the grade that follows from them."""

    def __init__(self, roster: Roster, name: str) -> None:
        self.name, self.checks = name, checks_of(roster, name)
        self.audit = roster.details(name).audit or AuditRecord()
        self.idle = idleness(roster, name)
        self.has_lead = roster.lead(name) >= LEAST_LEAD and not self.idle
        self.failed = {key for key, check in self.checks.items() if check.passed is False}
        # Other checks do not apply to every strategy, but these two must have been made.
        self.is_tested = all(self.checks[key].passed for key in ("lead", "deflated"))
        # Implausible skill is audited too, since the audit may name its cause.
        is_sound = self.has_lead and self.is_tested and self.failed <= {"skill"}
        self.awaits_audit = is_sound and not self.audit.full
        if self.awaits_audit:
            check = self.checks["audit"]
            text = f"{check.text} It has not had the full audit, which a convincing lead needs."
            self.checks["audit"] = Check(check.title, False, text)
            self.failed.add("audit")

    @property
    def grade(self) -> Grade:
        if not self.has_lead:
            return "behind"
        return "convincing" if self.is_tested and not self.failed else "unproven"

    @property
    def doubt(self) -> str:
        """The words that end the headline of a model with a lead."""
        if self.grade == "convincing":
            return "and luck is an unlikely explanation"
        if self.audit.on_levels:
            return "but it rests on prices that were restated for later splits"
        if self.failed.intersection(_LUCK):
            return "but that could be luck"
        if "data" in self.failed:
            return "but much of its profit rests on suspect data"
        if "audit" in self.failed:
            fully = "fully " if self.awaits_audit and self.audit.probes else ""
            return f"but it was not {fully}audited for look-ahead"
        if "skill" in self.failed:
            return "but its skill is too good to be true"
        return "but luck was not ruled out"


def _headline(roster: Roster, best: _Standing) -> str:
    name, baseline = best.name, baseline_of(roster, best.name)
    subject = _SUBJECTS.get(name, name)
    place = " on this simulated market" if roster.run(name).data.simulated else ""
    if not best.has_lead:
        if len(roster.models) > 1:
            return f"No model beat {baseline}{place}."
        if best.idle:
            return f"{subject} {best.idle}, so it beat nothing."
        return f"{subject} did not beat {baseline}{place}."
    margin = _margin(roster, best, roster.baseline(name))
    headline = f"{subject} beat {baseline} by {margin}{place}, {best.doubt}."
    if roster.figure(name, "excess") <= -LEAST_LEAD and (
        index := roster.baseline_row(name, BENCHMARK)
    ):
        headline += f" It trailed the benchmark by {_margin(roster, best, index)}."
    return headline


def _margin(roster: Roster, standing: _Standing, other: str) -> str:
    """The size of the gap between a model's return and another row's."""
    name, is_short = standing.name, "length" in standing.checks
    # A few lucky weeks, annualised, would make a spectacular headline.
    metric = "cr" if is_short else "arr"
    gap = percent(abs(roster.figure(name, metric) - roster.figure(other, metric)))
    bars = counted(roster.result.equity[name].count(), "bar")
    return f"{gap} over {bars}" if is_short else f"{gap} a year"


def _summary(roster: Roster, best: _Standing, grades: dict[str, Grade]) -> str:
    name, baseline, count = best.name, baseline_of(roster, best.name), len(grades)
    metric, span = ("cr", "in all") if "length" in best.checks else ("arr", "a year")

    def both(figure: str, sign: int) -> list[str]:
        return [percent(sign * roster.figure(row, figure)) for row in (name, roster.baseline(name))]

    returns, falls = both(metric, 1), both("mdd", -1)
    subject = f"The best of the {count}, {name}," if count > 1 and not best.has_lead else "It"
    sentences = [
        f"{subject} returned {returns[0]} {span} after costs, against {returns[1]} for {baseline}.",
        f"Its worst fall was {falls[0]}, against {falls[1]}.",
    ]
    sentences += _against_benchmark(roster, best)
    if (held := roster.baseline_row(name, BUY_AND_HOLD)) and held != roster.baseline(name):
        sentences.append(f"Buy-and-hold returned {percent(roster.figure(held, metric))} {span}.")
    if best.has_lead and count > 1:
        ahead = sum(grade != "behind" for grade in grades.values())
        sound = sum(grade == "convincing" for grade in grades.values())
        sentences.append(
            f"Of {count} models, {ahead} finished ahead of {baseline} and {sound or 'none'} did so "
            "convincingly."
        )
    if sweep := roster.result.record.sweep:
        sentences.append(
            f"It chose among {counted(sweep.rivals, 'variant')}, using only their past."
        )
    return " ".join(sentences)


def _against_benchmark(roster: Roster, standing: _Standing) -> list[str]:
    name = standing.name
    index, excess = roster.baseline_row(name, BENCHMARK), roster.figure(name, "excess")
    if index is None or np.isnan(excess) or standing.idle:
        return []
    return [
        f"It {'trailed' if excess < 0 else 'led'} the benchmark by "
        f"{_margin(roster, standing, index)}, with a tracking error of "
        f"{percent(roster.figure(name, 'tracking_error'))} and an information ratio of "
        f"{ratio(roster.figure(name, 'benchmark_ir'))}."
    ]
