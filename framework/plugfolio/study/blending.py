"""Joins the signals of a blend's parts, with all that was learnt in making them."""

from collections.abc import Sequence
from dataclasses import replace

from plugfolio.errors import PlugfolioError
from plugfolio.study.plan import BlendPart
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.blend import blend
from plugfolio.walkforward.runner import ModelSignals


def blended(
    parts: Sequence[BlendPart], outcomes: Sequence[ModelSignals | PlugfolioError]
) -> ModelSignals | PlugfolioError:
    """A part's failure or leak is the blend's too, and so is each part's audit."""
    made = {}
    for part, outcome in zip(parts, outcomes, strict=True):
        if isinstance(outcome, PlugfolioError):
            return outcome
        made[part] = outcome
    return replace(
        made[parts[0]],
        signals=blend([(own.signals, part.weight) for part, own in made.items()]),
        findings=sum((own.findings for own in made.values()), AuditResult()),
        notes=[f"{part}: {note}" for part, own in made.items() for note in own.notes],
        exhibits={
            f"{part}: {title}": exhibit
            for part, own in made.items()
            for title, exhibit in own.exhibits.items()
        },
        folds=sum(own.folds for own in made.values()),
        cache_notes=list(dict.fromkeys(n for own in made.values() for n in own.cache_notes)),
        cached_folds=sum(own.cached_folds for own in made.values()),
        fitted={part.key: own.fitted for part, own in made.items()},
    )
