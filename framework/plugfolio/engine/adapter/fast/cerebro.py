"""`FastCerebro`: takes the fast loop where what was declared makes its result the same."""

import sys
from collections.abc import Iterable
from functools import cache, partial
from multiprocessing import parent_process
from types import FunctionType
from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.collector import rare_collections
from plugfolio.engine.adapter.fast.compute import set_stage
from plugfolio.engine.adapter.fast.loop import run_fast
from plugfolio.engine.adapter.fast.preload import preload
from plugfolio.engine.adapter.mixins import inherits

# Kept before `plugfolio script` puts its own in the place of `bt.Cerebro`.
StockCerebro: Any = bt.Cerebro
# What the fast loop does in its own way. A script that overrides one gets backtrader's loop.
_FEED_STEPS = "advance", "advance_peek", "__len__", "_tick_fill", "_tick_nullify"
_STRATEGY_STEPS = (
    "_oncepost",
    "_getminperstatus",
    "_next_analyzers",
    "_next_observers",
    "_addnotification",
    "clear",
)
_RELIED_ON = (
    *(bt.brokers.BackBroker, bt.BrokerBase, bt.CommInfoBase, bt.Order, bt.OrderBase, bt.Position),
    *(bt.Strategy, bt.Trade, bt.observers.Broker, bt.observers.BuySell),
    *(bt.LineBuffer, bt.ind.Average),
    *(bt.AbstractDataBase, bt.feeds.PandasData, bt.feeds.GenericCSVData),
)
_USUAL_LINES = bt.OHLCDateTime.lines.getlinealiases()


class FastCerebro(StockCerebro):
    params = (("fast", True),)
    # After a run: why it took backtrader's own loop, or "" if it took the fast one.
    why_slow = _patched = ""

    def run(self, **kwargs: Any) -> list[Any]:
        self._patched = _patched_method()
        feeds = [feed for feed in self.datas if "preload" not in vars(feed)]
        for feed in feeds:
            if kwargs.get("fast", self.p.fast) and not self._patched:
                feed.preload = partial(preload, feed)
        try:
            with rare_collections():
                finished = super().run(**kwargs)
        finally:
            for feed in feeds:
                vars(feed).pop("preload", None)
        if self._dooptimize and self.datas and (reason := self._declared_obstacle()):
            self._explain(reason)
        return finished

    def runstrategies(self, iterstrat: Iterable[Any], predata: bool = False) -> list[Any]:
        if reason := self._declared_obstacle():
            self._explain(reason)
        built: list[bt.Strategy] = []

        def build(kind: Any, /, *args: Any, **params: Any) -> bt.Strategy:
            built.append(strategy := kind(*args, **params))
            if self.p.fast and inherits(strategy, bt.Strategy, "_stage1", "_stage2"):
                strategy._stage1 = partial(set_stage, strategy, 1)
                strategy._stage2 = partial(set_stage, strategy, 2)
            return strategy

        builders = [(partial(build, kind), args, params) for kind, args, params in iterstrat]
        try:
            return super().runstrategies(builders, predata)
        finally:
            for strategy in built:
                for name in ("_stage1", "_stage2"):
                    vars(strategy).pop(name, None)

    def _runonce(self, runstrats: list[bt.Strategy]) -> None:
        self._explain(self._obstacle(runstrats))
        if self.why_slow:
            super()._runonce(runstrats)
        else:
            run_fast(self, runstrats)

    def _disable_runonce(self) -> None:
        super()._disable_runonce()
        reason = "an indicator, such as HeikinAshi, asks to be computed bar by bar"
        self._explain(self._declared_obstacle() or reason)

    def _explain(self, reason: str) -> None:
        self.why_slow = reason
        if reason and self.p.fast and parent_process() is None:
            _say_once(reason)

    def _declared_obstacle(self) -> str:
        settings = self.p
        obstacles = {
            "fast=False is set": not settings.fast,
            f"the script sets {self._patched}": self._patched,
            "a feed is live": self._dolive or settings.live,
            "a feed is resampled or replayed": self._doreplay,
            "exactbars is set": self._exactbars,
            "preload=False is set": not settings.preload,
            "runonce=False is set": not settings.runonce,
            "oldsync is set": settings.oldsync,
            "lookahead is set": settings.lookahead,
            "a feed was added twice": len(set(map(id, self.datas))) < len(self.datas),
            "its Cerebro overrides _brokernotify": not inherits(
                self, StockCerebro, "_brokernotify"
            ),
        }
        return next((reason for reason, stands in obstacles.items() if stands), "")

    def _obstacle(self, strategies: list[bt.Strategy]) -> str:
        if reason := self._declared_obstacle():
            return reason
        for feed in self.datas:
            name = type(feed).__name__
            kind = bt.DataClone if isinstance(feed, bt.DataClone) else bt.AbstractDataBase
            if not inherits(feed, kind, *_FEED_STEPS):
                return f"the feed {name} has its own way of moving to the next bar"
            if feed.getlinealiases()[: len(_USUAL_LINES)] != _USUAL_LINES:
                return f"the feed {name} lacks the usual lines"
        for strategy in strategies:
            name = type(strategy).__name__
            for step in _STRATEGY_STEPS:
                if not inherits(strategy, bt.Strategy, step):
                    return f"{name} overrides {step}"
            if strategy.broker is not self.broker:
                return f"{name} changed its broker"
            if not set(map(id, self.datas)) <= set(map(id, strategy.datas)):
                return f"{name} took a feed out of its list"
        return ""


def _patched_method() -> str:
    """The name of a method that was put into one of backtrader's own classes from outside."""
    for kind in _RELIED_ON:
        for name, member in vars(kind).items():
            if type(member) is FunctionType:
                package = member.__globals__.get("__name__", "").partition(".")[0]
                if package not in ("backtrader", "plugfolio"):
                    return f"{kind.__name__}.{name}"
    return ""


@cache
def _say_once(reason: str) -> None:
    print(f"plugfolio: this runs on backtrader's own loop, because {reason}.", file=sys.stderr)
