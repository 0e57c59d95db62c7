"""Makes each plan's signals: fitted, imported, or blended from those of its parts."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from plugfolio.data.load import load_signals
from plugfolio.errors import PlugfolioError
from plugfolio.study.experiment import Experiment
from plugfolio.study.plan import BlendPart, Plan
from plugfolio.study.progress import progress_bars
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.blend import blend
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.runner import ModelSignals, RunOptions, walk_forward, with_scores


def forecast_plans(
    experiment: Experiment, plans: Sequence[Plan], options: RunOptions, progress: bool | None
) -> list[ModelSignals | PlugfolioError]:
    """A part that several plans share is fitted once."""
    parts: dict[Hashable, Plan] = {}
    for part in (part for plan in plans for part in plan.parts):
        parts.setdefault(part.forecast_key, part)
    # Files are read first, so that a mistake in one is reported before any fit.
    imported = {
        key: load_signals(part.signals, experiment.market, experiment.settings)
        for key, part in parts.items()
        if part.signals is not None
    }
    models = _named_apart([part.model for part in parts.values()])
    with progress_bars(progress) as report:
        by_name = walk_forward(experiment.market, models, experiment.start, options, report)
    made = {key: by_name[model.name] for key, model in zip(parts, models, strict=True)}
    for key, scores in imported.items():
        if isinstance(unscored := made[key], ModelSignals):
            made[key] = with_scores(unscored, scores)

    def signals_of(plan: Plan) -> ModelSignals | PlugfolioError:
        if not plan.blend:
            return made[plan.forecast_key]
        return _blended(plan.blend, [signals_of(part.plan) for part in plan.blend])

    return [signals_of(plan) for plan in plans]


def _named_apart(models: list[Model]) -> list[Model]:
    """The name given to a blend's part may be one that the user gave a model."""
    named: dict[str, Model] = {}
    for model in models:
        name = f"{model.name} #{len(named)}" if model.name in named else model.name
        named[name] = replace(model, name=name)
    return list(named.values())


def _blended(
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
