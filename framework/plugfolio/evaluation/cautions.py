"""What qualifies a comparison: failures, idle accounts, and leads that costs took."""

import math

from plugfolio.errors import listed
from plugfolio.result.formats import signed_percent, whole_percent
from plugfolio.result.roster import EXCHANGE, Roster

# Less than this prints as 0.0%, and is no lead to speak of.
LEAST_LEAD = 0.0005
# Less of an account than this lying idle is only rounding.
NOTABLY_IDLE = 0.1
_MOSTLY_IDLE = 0.5
_LONG_HORIZON = 20
_MOST_MODELS_NAMED = 3


def cautions_of(roster: Roster) -> list[str]:
    record, cautions = roster.result.record, []
    if record.differences:
        cautions.append(
            f"These runs differ in {' and in '.join(record.differences)}. Each model is measured "
            "against its own run's baseline; figures from different runs are not like for like."
        )
    if simulated := [label for label, run in roster.runs.items() if run.data.simulated]:
        where = "" if len(simulated) == len(roster.runs) else f" in {listed(simulated)}"
        cautions.append(f"The market{where} is simulated, so it says nothing about real ones.")
    for status, what in (("leak", "Looked ahead"), ("failed", "Failed")):
        names = [name for name, model in record.models.items() if model.status == status]
        # A script's headline says it all.
        if names and names != [EXCHANGE]:
            cautions.append(f"{what}, and so not ranked: {listed(names)}.")
    return [*cautions, *_idle_accounts(roster), *_costs(roster)]


def idleness(roster: Roster, name: str) -> str | None:
    """Why a model's return says nothing of it, as words to follow its name; None if it does."""
    if roster.figure(name, "turnover") == 0:
        return "never traded"
    idle = roster.figure(name, "idle_in_lots")
    baseline = roster.figure(roster.baseline(name), "arr")
    owes_lead = roster.figure(name, "arr_without_lots") - baseline < LEAST_LEAD <= roster.lead(name)
    if idle > _MOSTLY_IDLE or (idle > NOTABLY_IDLE and owes_lead):
        return f"left {whole_percent(idle)} of its cash idle"
    return None


def _idle_accounts(roster: Roster) -> list[str]:
    by_cause: dict[str, list[str]] = {}
    for name in roster.models:
        if cause := _why_idle(roster, name):
            by_cause.setdefault(cause, []).append(name)
    return [f"{listed(names)} {cause}" for cause, names in by_cause.items()][:_MOST_MODELS_NAMED]


def _why_idle(roster: Roster, name: str) -> str | None:
    lots = "Raise `cash`, hold fewer symbols, or set fractional = true under [account]."
    idle = roster.figure(name, "idle_in_lots")
    if roster.figure(name, "turnover") != 0:
        if not idle > NOTABLY_IDLE:
            return None
        arr = signed_percent(roster.figure(name, "arr_without_lots"))
        return (
            f"left {whole_percent(idle)} of its cash idle, because its orders were rounded down to "
            f"whole lots. In fractional shares it returns {arr} a year. {lots}"
        )
    if idle > 0:
        return f"never traded: every order was for less than one lot. {lots}"
    if len(reasons := roster.table("orders", name)["reason"]):
        return f"never traded: every order was refused, most often for {reasons.mode()[0]!r}."
    return "never traded: no order was placed."


def _costs(roster: Roster) -> list[str]:
    """Names the models that lost over half of their lead to costs, and the remedy."""
    before = {name: _lead_before_costs(roster, name) for name in roster.models}
    spent = [
        name
        for name in sorted(before, key=lambda name: -before[name])
        if before[name] >= LEAST_LEAD
        and roster.lead(name) < before[name] / 2
        and not idleness(roster, name)
    ]
    if not spent:
        return []
    leads = [
        f"{name} ({signed_percent(before[name])} a year before them, "
        f"{signed_percent(roster.lead(name))} after)"
        for name in spent
    ]
    sentence = f"Costs took over half of the lead of {listed(leads, _MOST_MODELS_NAMED)}."
    if len(spent) == 1 and not roster.details(spent[0]).forecaster:
        # A script or a plain strategy has no horizon, and no scores for another strategy to use.
        both = signed_percent(before[spent[0]]), signed_percent(roster.lead(spent[0]))
        who = "its lead" if len(roster.models) == 1 else f"the lead of {spent[0]}"
        return [f"Costs took over half of {who}: {both[0]} a year before them, {both[1]} after."]
    remedies = []
    if any(roster.details(name).strategy != "cost-aware" for name in spent):
        remedies.append('strategy = "cost-aware", which weighs each trade against its cost')
    if any(0 < max(roster.details(name).horizons, default=0) < _LONG_HORIZON for name in spent):
        remedies.append("longer horizons, such as horizon = [1, 5, 20]")
    return [f"{sentence} Try {', and '.join(remedies)}." if remedies else sentence]


def _lead_before_costs(roster: Roster, name: str) -> float:
    """From the ladder if it has one, and else from what its orders paid. 0 if neither is known."""
    if len(ladder := roster.table("ladder", name)):
        arr = ladder.set_index("step")["arr"].get("rules", math.nan)
    else:
        # Turnover counts half of all purchases and sales.
        paid = 2 * roster.figure(name, "turnover") * roster.figure(name, "paid_bps") / 1e4
        arr = (1 + roster.figure(name, "arr")) * math.exp(min(paid, 100)) - 1
    lead = arr - roster.figure(roster.baseline(name), "arr")
    return 0 if math.isnan(lead) else lead
