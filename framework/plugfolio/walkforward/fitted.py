"""The plugins of a model's last fold, kept for a script to inspect."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from plugfolio.errors import PlugfolioError
from plugfolio.plugins.estimators import EstimatorAdapter
from plugfolio.plugins.protocols import HasImportances

# What each task of the last fold pickled; for a blend, that of each part.
PickledChains = Sequence[bytes | None] | Mapping[Any, "PickledChains"]


@dataclass(frozen=True, eq=False)
class FittedChain(Sequence[Any]):
    """The fitted reducers and forecaster, in order. An estimator is there as itself."""

    date: pd.Timestamp
    universe: Any = None
    reducers: tuple[Any, ...] = ()
    forecaster: Any = None
    # Under `per_symbol`, the stages that each symbol has to itself.
    by_symbol: Mapping[str, FittedChain] = field(default_factory=dict, repr=False)
    _explained: HasImportances | None = field(default=None, repr=False)

    @classmethod
    def of(cls, date: pd.Timestamp, reducers: Sequence[Any], forecaster: Any) -> FittedChain:
        """From the stages as the host calls them, with estimators inside their adapters."""
        explained = forecaster if hasattr(forecaster, "importances") else None
        return cls(date, None, tuple(map(_bare, reducers)), _bare(forecaster), {}, explained)

    @property
    def importances(self) -> pd.Series:
        """How much the forecaster relies on each feature, largest first. Empty if it cannot say."""
        used = {} if self._explained is None else self._explained.importances()
        return pd.Series(used, dtype=float).sort_values(key=abs, ascending=False, kind="stable")

    def __getitem__(self, position: Any) -> Any:
        return [*self.reducers, self.forecaster][: len(self)][position]

    def __len__(self) -> int:
        return len(self.reducers) + (self.forecaster is not None)


class FittedModels(Mapping[Any, Any]):
    """Each model's `FittedChain`; for a blend, a mapping of them by horizon or by part.

    They are unpickled when first asked for, so that a run need not import their libraries.
    """

    def __init__(self, packed: Mapping[Any, PickledChains]) -> None:
        self._packed = {name: shares for name, shares in packed.items() if shares}
        self._opened: dict[Any, Any] = {}

    def __getitem__(self, name: Any) -> Any:
        if name not in self._opened:
            shares = self._packed[name]
            if isinstance(shares, Mapping):
                self._opened[name] = FittedModels(shares)
            else:
                self._opened[name] = _joined(name, shares)
        return self._opened[name]

    def __contains__(self, name: object) -> bool:
        return name in self._packed

    def __iter__(self) -> Iterator[Any]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)

    def __repr__(self) -> str:
        return f"<fitted models: {', '.join(map(str, self))}>"


def _bare(stage: Any) -> Any:
    return stage.fitted_ if isinstance(stage, EstimatorAdapter) else stage


def _joined(name: Any, shares: Sequence[bytes | None]) -> FittedChain:
    """One chain from the tasks that shared out a fold's symbols."""
    chains = [pickle.loads(share) for share in shares if share]
    if len(chains) < len(shares):
        raise PlugfolioError(
            f'The fitted model "{name}" could not be pickled, so it was not kept. '
            "Drop open files, connections and locks in its `__getstate__`."
        )
    by_symbol = {symbol: own for chain in chains for symbol, own in chain.by_symbol.items()}
    return replace(chains[0], by_symbol=by_symbol)
