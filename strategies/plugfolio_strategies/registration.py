"""Names the built-in strategies. Targets are strings, so that listing them imports nothing."""

from __future__ import annotations

import plugfolio

_STRATEGIES = {
    "top-k": ("top_k:TopK", "Holds the k best scores in equal weights"),
    "cost-aware": (
        "cost_aware.allocator:CostAware",
        "Trades only what pays for its costs and its risk, within limits",
    ),
    "sign": ("sign:Sign", "Holds what scores above a threshold"),
    "long-short": ("long_short:LongShort", "Buys the best scores and shorts the worst"),
    "optimised": ("optimised:Optimised", "Weights the best scores by their past risk"),
    "equal-weight": ("equal_weight:EqualWeight", "Holds every symbol that has a score"),
}


@plugfolio.hookimpl
def register_strategies(register: plugfolio.Register) -> None:
    for name, (target, summary) in _STRATEGIES.items():
        register(name, f"plugfolio_strategies.{target}", summary=summary)


@plugfolio.hookimpl
def register_risk_models(register: plugfolio.Register) -> None:
    summary = "The principal components of recent returns"
    register("factor", "plugfolio_strategies.cost_aware.risk:FactorRisk", summary=summary)
