"""`Job`: one model's folds, as they are found in the cache, worked out and joined."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, cast, get_args

import numpy as np

from plugfolio.cache import Cache, digest
from plugfolio.data.market import Market
from plugfolio.errors import InputError, PlugfolioError, listed
from plugfolio.plugins.identity import cache_key, is_built_in
from plugfolio.walkforward import cuts, outside
from plugfolio.walkforward.audit import AuditResult, Depth
from plugfolio.walkforward.blocks import refuse_too_many
from plugfolio.walkforward.copies import Snapshot
from plugfolio.walkforward.fitted import PickledChains
from plugfolio.walkforward.model import Fold, Model
from plugfolio.walkforward.signals import Signals, Unit
from plugfolio.walkforward.task import Budget, FoldOutput, Probes, Task
from plugfolio.walkforward.windows import (
    FeatureStore,
    FoldPanel,
    Window,
    declares_lookback,
    needs_every_symbol,
)

_SYMBOLS_A_TASK = 128
_NEARLY_ALL = 0.8
_FOLDS_TO_SEARCH = 8
_SECONDS_WORTH_CACHING = 2

# Told a model's name, how many of its tasks are done, and how many it has.
OnProgress = Callable[[str, int, int], None]


@dataclass(frozen=True, eq=False)
class ModelSignals:
    """One model's signals, with what was learnt in making them."""

    signals: Signals
    findings: AuditResult
    notes: list[str]
    exhibits: dict[str, Any]
    # How many of its `folds` were not fitted again.
    cached_folds: int = 0
    # The last fold's plugins, as `FittedModels` takes them.
    fitted: PickledChains = ()
    folds: int = 0
    # For the terminal: why folds were fitted again, and how to avoid it.
    cache_notes: list[str] = field(default_factory=list)


class Job:
    def __init__(
        self,
        market: Market,
        model: Model,
        start: int,
        depth: Depth,
        store: FeatureStore,
        cache: Cache,
        on_progress: OnProgress,
    ) -> None:
        self.model, self.store = model, store
        self._market, self._depth, self._cache = market, depth, cache
        self._on_progress = on_progress
        self.error: PlugfolioError | None = None
        self.suspects = ", ".join(str(p) for p in model.fitted_plugins if not is_built_in(p))
        # Workers get no feature plugins, whose work is already in the panel.
        self._chain_model = replace(model, features=())
        self._folds = model.folds(start, len(market))
        plugins = model.plugins
        keys = [cache_key(plugin) for plugin in plugins] if cache.enabled else [None]
        self._uncached = [str(p) for p, key in zip(plugins, keys, strict=False) if key is None]
        if model.label_formula and model.label_formula.plugin_operators:
            keys, self._uncached = [None], [*self._uncached, "label's operator"]
        # All that the model's output depends on, besides the prices; None if that is not known.
        self.key = self._model_key(keys) if all(keys) else None
        self._tasks = list(self._planned())
        self._largest_window = max((task.panel.window.shape for task in self._tasks), key=prod)
        self._outputs: dict[Task, FoldOutput] = {}
        for task in self._tasks if self.key else []:
            if (output := cache.get(self._output_key(task))) is not None:
                self._outputs[task] = replace(output, reused=True)
        self._planned_as: dict[Task, Task] = {}
        on_progress(model.name, len(self._outputs), len(self._tasks))

    def remaining(self) -> list[Task]:
        """The tasks that the cache did not have, with their probes and any chain that it has."""
        for planned in self._tasks:
            if planned not in self._outputs:
                task = self._resumed(planned) if self.key else planned
                self._planned_as[replace(task, probes=self._probes(task))] = planned
        return list(self._planned_as)

    def refuse_if_too_large(self) -> None:
        """Once the number of features is known, and not only when the largest fold's turn comes."""
        try:
            refuse_too_many(self.store.width, *self._largest_window)
        except InputError as error:
            self.error = self.error or InputError(f"{error} A shorter `train` needs less too.")

    def has_finished(self, task: Task) -> bool:
        return self.error is not None or self._planned_as[task] in self._outputs

    def record(self, task: Task, outcome: FoldOutput | PlugfolioError) -> None:
        if isinstance(outcome, PlugfolioError):
            self.error = self.error or outcome
            return
        chain, outcome.chain, outcome.feature_findings = outcome.chain, None, self.store.findings
        task = self._planned_as[task]
        self._outputs[task] = outcome
        if self.key:
            self._cache.put(self._output_key(task), outcome)
        if chain:
            self._cache.put(self._chain_key(task), chain)
        self._on_progress(self.model.name, len(self._outputs), len(self._tasks))

    def joined(self) -> ModelSignals:
        """Raises the error that stopped the model, or one that only all its folds can show."""
        if self.error:
            raise self.error
        market, outputs = self._market, [self._outputs[task] for task in self._tasks]
        scores, eligible = np.full(market.shape, np.nan), np.zeros(market.shape, bool)
        abstentions, unit = Counter[str](), "score"
        by_fold: dict[Fold, AuditResult] = {}
        for task, output in zip(self._tasks, outputs, strict=True):
            cells = slice(task.fold.start, task.fold.stop), market.positions(output.symbols)
            scores[cells], eligible[cells] = output.scores, output.eligible
            abstentions += output.abstentions
            unit = output.unit if output.unit in get_args(Unit) else unit
            # A fold's symbols are probed at the same cuts, which count once.
            seen = by_fold.get(task.fold, AuditResult())
            probes = max(seen.probes, output.findings.probes)
            by_fold[task.fold] = replace(seen + output.findings, probes=probes)
        features = (output.feature_findings for output in outputs)
        findings = sum(by_fold.values(), max(features, key=lambda f: (len(f.doubts), f.probes)))
        refitted = {task.fold for task in self._tasks if not self._outputs[task].reused}
        return ModelSignals(
            Signals(
                scores, eligible, cast(Unit, unit), self.model.horizon, market.dates, market.symbols
            ),
            replace(outside.weighed(findings), full=self._depth > Depth.STUDY),
            [f"Abstained {_times(n)}: {why.rstrip('.')}." for why, n in abstentions.most_common(5)],
            {title: exhibit for output in outputs for title, exhibit in output.exhibits.items()},
            len(self._folds) - len(refitted),
            tuple(self._outputs[task].fitted for task in self._tasks if task.is_last),
            len(self._folds),
            [*self._how_to_cache(), *self._revisions(refitted)],
        )

    def _planned(self) -> Iterator[Task]:
        model, market = self._chain_model, self._market
        whole_from = 0.0 if needs_every_symbol(model.fitted_plugins) else 1.0
        # A few empty columns change nothing for these built-ins, and save copying the features.
        if not (self.suspects or model.splits) and all(
            map(declares_lookback, model.fitted_plugins)
        ):
            whole_from = _NEARLY_ALL
        for fold in self._folds:
            window = Window.of(market, model.first_row(market, fold), fold.stop, whole_from)
            is_last = fold is self._folds[-1]
            for part, (own, share) in enumerate(self._shares(window)):
                yield Task(
                    model,
                    fold,
                    FoldPanel(self.store, own),
                    fold.start - window.first,
                    share,
                    part,
                    is_last=is_last,
                    # Tomorrow's bar joins the last fold, and needs no new fit.
                    saves_chain=is_last and self.key is not None,
                )

    def _shares(self, window: Window) -> list[tuple[Window, slice]]:
        """For each of a fold's tasks, its window and the columns of that which it forecasts."""
        model, every = self.model, slice(0, None)
        # Symbols are shared out only if no stage would then be fitted again for each share.
        if not model.splits or model.pooled_stages or model.universe:
            return [(window, every)]
        firsts = range(0, max(len(window.columns), 1), _SYMBOLS_A_TASK)
        shares = [slice(first, first + _SYMBOLS_A_TASK) for first in firsts]
        # Any other label may compare a symbol with the rest.
        if model.training.label == "return":
            return [(replace(window, columns=window.columns[share]), every) for share in shares]
        return [(window, share) for share in shares]

    def _resumed(self, task: Task) -> Task:
        """The task with its chain, if the cache has that. It may then need no training rows."""
        if (saved := self._cache.get(self._chain_key(task))) is None:
            return task
        task, first = replace(task, saved=saved), task.fold.start
        reads_one_row = all(
            plugin.traits.uses_features and plugin.first_row(self._market, first) == first
            for plugin in task.model.plugins
        )
        # Probes of the user's own plugins, and the full audit's, fit it again.
        if not reads_one_row or self.suspects or self._depth == Depth.FULL:
            return task
        window = replace(task.panel.window, first=first)
        return replace(task, panel=FoldPanel(self.store, window), start=0)

    def _probes(self, task: Task) -> Probes:
        thorough, number, count = self._depth > Depth.STUDY, task.fold.number, len(self._folds)
        if self._depth == Depth.NONE or not self.model.fitted_plugins:
            return Probes()
        searched = number % (1 + count // _FOLDS_TO_SEARCH) == 0
        aimed, budget = int(searched), Budget()
        if thorough:
            aimed = max(1, 2 * cuts.THOROUGH // count)
        elif self._is_rationed:
            aimed, searched = int(number == 1), searched and bool(self.suspects)
            budget = Budget(cuts.SHARE_OF_TIME * count if self.suspects and number == 1 else 0, 0)
        else:
            spare = cuts.spare_seconds(self._market) / len(self._tasks)
            budget = Budget(cuts.SHARE_OF_TIME, spare, cuts_once=number == 1)
        looks_outside = self.suspects and (thorough or number == 1)
        return Probes(
            tuple(row - task.fold.start + task.start for row in self._cuts.get(number, ())),
            thorough,
            aimed,
            cuts.early_bars(self._market, thorough),
            thorough or searched,
            self.suspects if looks_outside else "",
            self._without_data if looks_outside and number in (1, count) else None,
            budget,
        )

    @property
    def _is_rationed(self) -> bool:
        """A study probes built-ins, or a large market, in the fold that has the least history."""
        return self._depth == Depth.STUDY and (not self.suspects or cuts.is_large(self._market))

    @cached_property
    def _cuts(self) -> dict[int, list[int]]:
        rng = np.random.default_rng(self.model.seed_for("cuts"))
        folds = self._folds[:1] if self._is_rationed else self._folds
        return cuts.block_cuts(self._market, folds, self._depth > Depth.STUDY, rng)

    @cached_property
    def _without_data(self) -> Snapshot[Model] | None:
        return outside.without_its_data(self._chain_model, self._market, self.model.learns)

    def _model_key(self, plugin_keys: Sequence[str | None]) -> str:
        model, market = self.model, self._market
        settings = replace(model, name="", features=(), universe=None, stages=())
        every_symbol = needs_every_symbol(model.plugins)
        # A sector that first appears later is a feature from the first bar on.
        labels = sorted(item for item in market.labels.items() if item[0] != "name")
        return digest(plugin_keys, settings, market.symbols if every_symbol else (), labels)

    def _key(self, task: Task, stop: int) -> tuple[object, ...]:
        data = self._market.fingerprint_until(stop), self.store.origins(stop)
        return self.key, task.fold.number, task.fold.start, task.start, task.part, *data

    def _output_key(self, task: Task) -> str:
        return digest("fold", self._key(task, task.fold.stop), task.is_last, self._depth)

    def _chain_key(self, task: Task) -> str:
        # A chain knows its symbols by their columns, which a new listing moves.
        market, window = self._market, task.panel.window
        symbols = [market.symbols[column] for column in window.columns]
        fitted = task.active(window.cut_out()) if self.model.splits else []
        return digest("chain", self._key(task, task.fold.start + 1), symbols, fitted)

    def _how_to_cache(self) -> list[str]:
        seconds = self.store.seconds + sum(output.seconds for output in self._outputs.values())
        if not self._cache.enabled or self.key or seconds < _SECONDS_WORTH_CACHING:
            return []
        return [
            f"Nothing was cached, since the {listed(self._uncached)} may read more than the market "
            "and its settings. If it does not, give it the attribute `cacheable = True`, and list "
            "any files that it reads in `inputs`."
        ]

    def _revisions(self, refitted: set[Fold]) -> list[str]:
        """Says so if bars that the last run saw are no longer the same."""
        market, stops = self._market, [self._folds[0].start + 1, *(f.stop for f in self._folds)]
        if not self.key or not refitted:
            return []
        listed_first = [market.symbols[column] for column in market.alive(0, 1)]
        key = digest("seen", self.key, market.dates[0], listed_first, stops[0])
        stops = stops[:: -1 - len(stops) // _FOLDS_TO_SEARCH][::-1]
        seen = self._cache.get(key) or {}
        self._cache.put(key, {stop: market.fingerprint_until(stop) for stop in stops})
        for stop, fingerprint in seen.items():
            if stop <= len(market) and market.fingerprint_until(stop) != fingerprint:
                return [
                    f"The data up to {market.dates[stop - 1].date()} has been revised since the "
                    f"last run, so {len(refitted)} of {len(self._folds)} folds were fitted again."
                ]
        return []


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
