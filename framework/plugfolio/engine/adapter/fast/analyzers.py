"""Calls a strategy's analyzers on each bar, less those that have no hook for it."""

from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.mixins import inherits

_VALUES = "notify_cashvalue", "_notify_cashvalue", "notify_fund", "_notify_fund"


def of_values(strategy: Any) -> list[Any]:
    """Those that hear of the account's value."""
    everyone = *strategy.analyzers, *strategy._slave_analyzers
    return [analyzer for analyzer in everyone if _has(analyzer, *_VALUES)]


def of_bars(strategy: Any) -> list[Any]:
    """Those that have something to do on a bar after the warm-up."""
    return [analyzer for analyzer in strategy.analyzers if _has(analyzer, "next", "_next")]


def _has(analyzer: Any, *hooks: str) -> bool:
    return bool(analyzer._children) or not inherits(analyzer, bt.Analyzer, *hooks)
