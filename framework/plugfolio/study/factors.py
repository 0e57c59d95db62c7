"""`plugfolio.factors`: how well each feature, by itself, foretold returns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt, TypeAdapter

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.costs import costs_on
from plugfolio.errors import InputError, listed
from plugfolio.evaluation.factor_measures import FEWEST_SYMBOLS, FactorMeasures, Labels
from plugfolio.evaluation.trials import Trial, count_trials
from plugfolio.features.formula import Formula
from plugfolio.features.formula.evaluate import on_all_cores
from plugfolio.features.formula.windows import load_kernels
from plugfolio.features.panel import Panel, Target
from plugfolio.plugins.features import build_features
from plugfolio.plugins.plugin import Plugin, build
from plugfolio.plugins.settings import checked_value
from plugfolio.report.factor_analysis import FactorAnalysis
from plugfolio.study.compute import features_of, needs_no_audit
from plugfolio.study.experiment import StudyInputs
from plugfolio.study.plan import located
from plugfolio.study.settings import place, study_settings
from plugfolio.walkforward.blocks import build_panel
from plugfolio.walkforward.levels import probe_levels

HORIZONS = (1, 5, 20)
_HORIZONS = TypeAdapter(Annotated[list[PositiveInt], Field(min_length=1, max_length=20)])
_FACTORS_AT_ONCE = 8
# Costs are looked up on this many dates and symbols; price levels are tried on this many.
_COST_DATES, _COST_SYMBOLS = 200, 5
_PROBED_BARS, _PROBED_SYMBOLS = 300, 30


def factors(
    market: Market,
    features: Any,
    horizons: Sequence[int] | int = HORIZONS,
    neutralise: Sequence[str] | str = (),
    start: Any = None,
    end: Any = None,
    **settings: Any,
) -> FactorAnalysis:
    """Judge each of `features`, as `compute` takes them, by the returns that followed it.

    `neutralise` first takes out "size", and groups such as "sector". No price after `end` is read.
    `settings` are other keys of a study, such as `fill`, `commission_bps` or `plugins`.
    """
    inputs = StudyInputs(study_settings({"data": market, "start": start, "end": end, **settings}))
    return _analysed(inputs, features_of(features, inputs), horizons, neutralise)


def analyse_study(
    inputs: StudyInputs, horizons: Sequence[int] | None, neutralise: Sequence[str]
) -> FactorAnalysis:
    """The analysis of a study's features, those of its models, and its formulas but for labels."""
    settings, registry = inputs.settings, inputs.registry
    choices: list[Any] = []
    with located(place(inputs.source)):
        for name, text in settings.formulas.items():
            if not Formula(text, label=True, registry=registry, name=name).lookahead:
                choices.append(name)
        for own in (settings.features, *(model.features for model in settings.models.values())):
            choices += [choice for choice in own or () if choice not in choices]
        features = build_features(choices, registry, settings.formulas)
    horizons = sorted({*HORIZONS, *settings.horizons}) if horizons is None else horizons
    return _analysed(inputs, features, horizons, neutralise)


def _analysed(
    inputs: StudyInputs, features: Sequence[Plugin], horizons: Any, neutralise: Any
) -> FactorAnalysis:
    horizons = [horizons] if np.isscalar(horizons) else horizons
    horizons = sorted({*checked_value("factors", "horizons", horizons, _HORIZONS)})
    neutralise = [neutralise] if isinstance(neutralise, str) else list(neutralise or ())
    market, account = inputs.market, inputs.account
    start = _first_row(inputs)
    load_kernels()
    sectors = market.labels.get("sector", ())
    labels = Labels(
        market.eligible[start:],
        {h: Target.of(market, h, start, fill=account.fill).values[start:] for h in horizons},
        market.array("sector")[start:] if sectors else None,
        len(sectors),
    )
    reducer = None
    if neutralise:
        choice = {"use": "neutralise", "by": neutralise, "exempt": [], "spare_size": False}
        reducer = build("reducer", choice, inputs.registry).prototype
    wanted = market.eligible & (np.arange(len(market)) >= start)[:, None]

    def measured(values: Floats) -> FactorMeasures:
        if reducer is not None:
            panel = replace(Panel.of(market, values[..., None]), wanted=wanted)
            values = reducer.reduce(panel).x[..., 0]
        return labels.measure(values[start:])

    measures: dict[str, FactorMeasures] = {}
    texts: dict[str, str] = {}
    on_levels: list[str] = []
    remarks: list[str] = []
    for plugin in features:
        columns, leaking = _columns(plugin, market, start, remarks), _reading_levels(plugin, market)
        formulas = plugin.prototype.formulas if needs_no_audit(plugin) else {}
        while batch := dict(islice(columns, _FACTORS_AT_ONCE)):
            for own, found in zip(batch, on_all_cores(measured, [*batch.values()]), strict=True):
                text = " ".join(formulas[own].text.split()) if own in formulas else ""
                if text and texts.get(own) == text:
                    continue
                names = (own, f"{plugin.name}.{own}", f"{own}.{len(measures) + 1}")
                name = next(name for name in names if name not in measures)
                measures[name], texts[name] = found, text
                on_levels += [name] * (own in leaking)
    if not measures:
        raise InputError("There is no factor to analyse. Add some to `features` or [formulas].")
    tried = {
        repr((text or name, bars, sorted(neutralise))): Trial(f"factor {name}, horizon {bars}")
        for name, text in texts.items()
        for bars in horizons
    }
    trials = count_trials(market, tried, inputs.settings.statistics.trial_log, of_factors=True)
    switch_cost = _switch_cost(market, start, account)
    return FactorAnalysis(
        market.dates[start:],
        tuple(horizons),
        measures,
        sectors,
        switch_cost,
        max(trials.count, len(texts) * len(horizons)),
        texts,
        tuple(on_levels),
        (*remarks, *_notes(market, account, neutralise, switch_cost, on_levels), *trials.notes),
    )


def _first_row(inputs: StudyInputs) -> int:
    """The first row from the study's `start` on that has enough symbols to order."""
    market, start = inputs.market, inputs.settings.start
    row = 0 if start is None else int(market.dates.searchsorted(start))
    if row >= len(market):
        last = market.dates[-1].date()
        raise InputError(f"`start` is {start:%Y-%m-%d}, after the last bar, {last}. Move it back.")
    enough = np.count_nonzero(market.eligible[row:], axis=1) >= FEWEST_SYMBOLS
    if not enough.any():
        raise InputError(
            f"A factor is judged by how it orders symbols, and no date has {FEWEST_SYMBOLS} "
            'eligible ones. Give more symbols, or trade it with the forecaster "factor".'
        )
    return row + int(enough.argmax())


def _columns(
    plugin: Plugin, market: Market, start: int, remarks: list[str]
) -> Iterator[tuple[str, Floats]]:
    """Each of the plugin's features. What is left out or in doubt is added to `remarks`."""
    if needs_no_audit(plugin):
        # A few at a time, so that thousands fit in memory.
        values = plugin.prototype(market)
        if absent := [name for name in plugin.prototype.formulas if name not in values]:
            remarks.append(f"Left out, as the market lacks their columns: {listed(absent)}.")
        yield from values.items()
    else:
        panel, audit = build_panel(market, [plugin], start)
        remarks += audit.doubts.values()
        yield from zip(panel.names, np.moveaxis(panel.x, 2, 0), strict=True)


def _reading_levels(plugin: Plugin, market: Market) -> list[str]:
    """The plugin's features that would tell of later splits, by the level of a restated price."""
    if market.true_levels:
        return []
    first = max(0, len(market) - _PROBED_BARS - (plugin.traits.lookback or _PROBED_BARS))
    sample = market.window(first, len(market), _busiest(market, first, _PROBED_SYMBOLS))
    computed: dict[str, dict[str, Floats]] = {}

    def columns(restated: Market) -> dict[str, Floats]:
        if restated.fingerprint not in computed:
            computed[restated.fingerprint] = dict(_columns(plugin, restated, 0, []))
        return computed[restated.fingerprint]

    def leaks(name: str) -> bool:
        return probe_levels(sample, name, lambda restated: columns(restated).get(name)).on_levels

    return list(filter(leaks, columns(sample)))


def _busiest(market: Market, first: int, count: int) -> list[int]:
    """The columns that are eligible most often from row `first` on."""
    bars = np.count_nonzero(market.eligible[first:], axis=0)
    return sorted(np.argsort(-bars, kind="stable")[:count].tolist())


def _switch_cost(market: Market, start: int, account: Account) -> Floats:
    """On each date from `start`, what the account pays to sell and to buy, as a share."""
    sample = market.window(start, len(market), _busiest(market, start, _COST_SYMBOLS))
    context = TradingContext(sample, 0, account.model_copy(update={"impact": 0}))
    step = -(-len(sample) // _COST_DATES)
    by_row = (costs_on(context, row, account.cash) for row in range(0, len(sample), step))
    costs = np.array([each.buy + each.sell for each in by_row])
    # A tax by the share is unknown before a symbol's first price.
    known = np.isfinite(costs)
    means = np.where(known, costs, costs[known].mean()).mean(axis=1)
    return means.repeat(step)[: len(sample)]


def _notes(
    market: Market, account: Account, neutralise: Sequence[str], cost: Floats, on_levels: list[str]
) -> Iterator[str]:
    if on_levels:
        yield (
            f"Not ranked, for look-ahead: {listed(on_levels)}. They read the level of a price or "
            "a volume, and this data may be restated for later splits, which a low price then "
            'foretells. Use ratios, or set adjusted = "none" if the prices are as they traded.'
        )
    price = account.fill if market.has(account.fill) else "close"
    yield (
        f"Returns run from the next {price}. Selling one holding and buying another costs "
        f"{cost.mean() * 1e4:.0f} bp on average."
    )
    if neutralise:
        yield f"Each factor is neutralised by {' and '.join(neutralise)}."
    if market.simulated:
        yield "The market is simulated."
