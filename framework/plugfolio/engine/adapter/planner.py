"""Stands in until the broker's loop calls `attach`."""

from typing import Any

from plugfolio.engine.adapter.strategy import attach


def Planner(strategy: Any, context: Any, signals: Any, book: Any, ready: int) -> Any:
    return attach(strategy, strategy.broker.ledger, signals, ready)
