"""The full audit, of the models whose lead would otherwise be called convincing."""

from collections.abc import Hashable
from functools import partial

from plugfolio.errors import PlugfolioError
from plugfolio.plugins.identity import is_built_in
from plugfolio.study.execute import ModelRun, succeeded
from plugfolio.study.experiment import Experiment
from plugfolio.study.trading import audit_strategy, has_built_in_strategy
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.runner import RunOptions, audit_model
from plugfolio.walkforward.workers import Work, default_jobs, outcomes


def audit_fully(
    experiment: Experiment, runs: list[ModelRun], everyone: list[ModelRun], options: RunOptions
) -> None:
    """Add the full audit to each of `runs`. A leak stops all of `everyone` that share its fit."""
    market, start = experiment.market, experiment.start
    due = [run for run in runs if not run.audit.full]
    models = {part.forecast_key: part.model for run in due for part in run.plan.parts}
    works: dict[Hashable, Work[AuditResult]] = {
        key: partial(audit_model, market, model, start, options) for key, model in models.items()
    }
    for run in due:
        works[run] = partial(audit_strategy, market, start, run.plan, run.signals, options)
    # The user's own code gets processes of its own in any case, so that a crash names it.
    is_ours = all(is_built_in(plugin) for model in models.values() for plugin in model.plugins)
    is_ours = is_ours and all(has_built_in_strategy(run.plan.trading) for run in due)
    jobs = (options.jobs or default_jobs()) if is_ours and not options.scheduler else 1
    found = dict(zip(works, outcomes(list(works.values()), jobs, "audit"), strict=True))
    for run in succeeded(everyone):
        for key in (*(part.forecast_key for part in run.plan.parts), run):
            if isinstance(outcome := found.get(key), PlugfolioError):
                run.error = run.error or outcome
            elif outcome and run in due:
                run.audit += outcome
