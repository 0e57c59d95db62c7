"""Finds output that rests on data from outside the market, which no cut can alter.

Three tests judge by what a plugin does: its output changes when the tables and fitted models that
it carries are taken away; it falls silent on other dates; or, shown a decoy market, it still
forecasts the real one.
"""

from __future__ import annotations

import copy
import datetime as dt
import io
import pickle
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.errors import LookAheadError, PlugfolioError
from plugfolio.features.panel import Panel
from plugfolio.plugins.identity import is_from_library
from plugfolio.walkforward.audit import Auditor, AuditResult, Output, Rerun
from plugfolio.walkforward.copies import Pickler, Snapshot
from plugfolio.walkforward.cuts import HOLDING_BARS, earnable
from plugfolio.walkforward.tampering import decoy, redated, scrambled, truncated

_Thing = TypeVar("_Thing")

# Less than this is a setting, such as a filter's weights or a fixed allocation.
_FEWEST_LABELLED = 10
_FEWEST_UNLABELLED = 10_000
_MODEL_METHODS = ("predict", "transform", "score_samples")
# The chance that an honest plugin is flagged by its luck on the decoy.
_FALSE_ALARMS = 2e-5
_LEAST_LIKENESS = 0.1
_REMEDY = (
    "Data from outside the market cannot be audited. Pass a table in as a column of the market "
    "(another column of the price file, or a keyword of `Market.from_arrays`) and read it with "
    "`market.frame(name)`. Fit a model in `fit`."
)


def without_its_data(thing: _Thing, market: Market, learns: bool) -> Snapshot[_Thing] | None:
    """`thing` with its tables shuffled and its fitted models unfitted; None if it carries none."""
    with suppress(pickle.PicklingError):
        snapshot = Snapshot(thing, partial(_Disturber, market, learns))
        return snapshot if snapshot.set_aside else None
    return None


def probe_carried(auditor: Auditor, who: str, run_without: Rerun, cut: int) -> None:
    """`run_without` is the auditor's run, by a copy from `without_its_data`."""
    try:
        rests_on_it = auditor.any_differs(run_without(auditor.panel, cut), cut)
    except PlugfolioError:
        rests_on_it = True
    if rests_on_it:
        doubt(auditor.findings, who, "carries a table or a fitted model that its output rests on")


def probe_dates(auditor: Auditor, who: str, runs: Sequence[Rerun], cut: int) -> bool:
    """Look for a table that is read by date. Returns whether the dates matter to the output at all.

    A later one of `runs` is tried only if the earlier fell silent, and has the last word.
    """
    panel, baseline = truncated(auditor.panel, cut), auditor.baseline
    for run in runs:
        with suppress(PlugfolioError):
            outputs = dict(run(redated(panel), cut))
            shared = [key for key in outputs if key in baseline]
            if all(2 * _moves(outputs[key], cut) >= _moves(baseline[key], cut) for key in shared):
                return any(auditor.differs(key, outputs[key], cut) for key in shared)
    with suppress(PlugfolioError):
        # It may be the cut that it cannot bear, and not the dates.
        outputs = dict(runs[-1](panel, cut))
        if not auditor.any_differs(outputs, cut):
            doubt(auditor.findings, who, "fails or falls silent on the same prices at other dates")
    return True


def probe_decoy(
    auditor: Auditor, seed: int, reads_dates: bool, fill: str = "open", trades: bool = False
) -> None:
    """Add to the evidence what the output would have earned on a decoy, and on the real prices.

    An output that `trades` is an account's holdings, which the next bar's prices rightly move.
    """
    start = next(iter(auditor.baseline.values())).start
    panel = decoy(auditor.panel, seed, start if trades else 0)
    real, own = earnable(auditor.panel.market, fill), earnable(panel.market, fill)
    # A holding earns from the fill on its own bar, and a score from the fill on the next.
    real = np.roll(real, int(trades), axis=0)
    with suppress(PlugfolioError):
        for key, output in auditor.run(panel, -1).items():
            if key not in auditor.baseline or output.values.ndim != 2:
                continue
            bets, real_bets = _bets(output), _bets(auditor.baseline[key])
            gains = {"own": _bounded(own[output.start :]), "real": _bounded(real[output.start :])}
            # A symbol's own drift can be learnt honestly, or be met by chance.
            gains["real"] -= gains["real"].mean(axis=0)
            for way in bets:
                # A rule of the calendar times the real market whatever prices it is shown.
                may_know = way == "symbols" or reads_dates
                if may_know and _likeness(bets[way], real_bets[way]) > _LEAST_LIKENESS:
                    auditor.findings += _evidence(
                        (output.who, "real", f"{key} {way}"), bets[way], gains["real"]
                    )
                if not trades:
                    auditor.findings += _evidence(
                        (output.who, "own", f"{key} {way}"), bets[way], gains["own"]
                    )


def weighed(findings: AuditResult) -> AuditResult:
    """`findings` with its evidence judged. Skill on the decoy's own prices is a LookAheadError."""
    judged = replace(findings, doubts=dict(findings.doubts), evidence={})
    chance = _FALSE_ALARMS / max(len(findings.evidence), 1)
    for (who, prices, *_), (total, squares) in findings.evidence.items():
        if abs(total) <= -NormalDist().inv_cdf(chance / 2) * np.sqrt(squares):
            continue
        if prices == "own":
            raise LookAheadError(
                f"Look-ahead in the {who}: it forecasts prices that rise and fall by lot, by "
                f"{abs(total) / np.sqrt(squares):.1f} standard errors. Make each row depend only "
                "on that row and earlier ones."
            )
        doubt(judged, who, "still forecasts the real prices when it is shown others")
    return judged


def doubt(findings: AuditResult, who: str, what: str) -> None:
    findings.doubts.setdefault(who, f"The {who} {what}. {_REMEDY}")


def doubt_if_unprobed(auditor: Auditor, who: str) -> None:
    if auditor.failure and not auditor.findings.probes:
        reason = str(auditor.failure).partition("\n")[0]
        auditor.findings.doubts[who] = f"The {who} could not be audited on cut data. {reason}"


class _Disturber(Pickler):
    """Puts something else in the place of each table and fitted model."""

    def __init__(self, market: Market, learns: bool, file: io.BytesIO, modules: set[str]) -> None:
        super().__init__(file, modules)
        self._market, self._learns = market, learns
        self._rng = np.random.default_rng(0)

    def persistent_id(self, value: Any) -> int | None:
        stand_in: Any
        if isinstance(value, Market):
            stand_in = scrambled(Panel.of(value), 0).market
        elif isinstance(value, pd.Series | pd.DataFrame) and self._is_table(value):
            stand_in = self._shuffled_table(value)
        elif isinstance(value, np.ndarray) and self._is_array(value):
            stand_in = self._shuffled(value)
        elif isinstance(value, dict) and _is_by_date(value):
            values = list(value.values())
            stand_in = copy.copy(value)
            stand_in.update(zip(value, values[len(values) // 2 :] + values, strict=False))
        elif _is_tensor(value) and not self._learns:
            stand_in = value.detach() * 0  # A network's weights, which no `fit` will replace.
        elif _is_model(value) and not hasattr(type(value), "fit"):
            stand_in = None
        else:
            return None
        self.set_aside.append(stand_in)
        return len(self.set_aside) - 1

    def reducer_override(self, value: Any) -> Any:
        if _is_model(value) and hasattr(value, "get_params") and _is_fitted(value):
            self.set_aside.append(None)  # Only so that it counts as found.
            unfitted: Any = type(value)
            return partial(unfitted, **value.get_params(deep=False)), ()
        return super().reducer_override(value)

    def _is_table(self, table: pd.Series | pd.DataFrame) -> bool:
        frame = pd.DataFrame(table)
        if frame.select_dtypes(["number", "bool"]).size < _FEWEST_LABELLED:
            return False
        labels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        labels += [frame.columns, *(frame.iloc[:, at] for at in range(min(frame.shape[1], 4)))]
        return self._is_long(frame) or any(
            one.dtype.kind == "M" or one.isin(self._market.symbols).any() for one in labels
        )

    def _is_array(self, array: np.ndarray) -> bool:
        if array.dtype.kind not in "fiub" or array.size < _FEWEST_LABELLED:
            return False
        return self._is_long(array) or (not self._learns and _look_fitted(array.ravel()))

    def _is_long(self, values: Any) -> bool:
        return bool(values.size >= _FEWEST_UNLABELLED or len(self._market) in values.shape)

    def _shuffled(self, array: np.ndarray) -> np.ndarray:
        return self._rng.permutation(array.ravel()).reshape(array.shape)

    def _shuffled_table(self, table: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
        if isinstance(table, pd.Series):
            return pd.Series(self._shuffled(table.to_numpy()), table.index, name=table.name)
        shuffled = table.copy()
        for at, dtype in enumerate(table.dtypes):
            if dtype.kind in "fiub":
                column = self._shuffled(table.iloc[:, at].to_numpy())
                # A table with one value for each symbol would survive the shuffle alone.
                shuffled.isetitem(at, column * self._rng.normal() if dtype.kind == "f" else column)
        return shuffled


def _is_by_date(mapping: dict[Any, Any]) -> bool:
    key = next(iter(mapping), None)
    parts = key if isinstance(key, tuple) else (key,)
    has_date = any(isinstance(part, dt.date | np.datetime64) for part in parts)
    return has_date and len(mapping) >= _FEWEST_LABELLED


def _look_fitted(numbers: np.ndarray) -> bool:
    """Coefficients are neither round like typed numbers, nor smooth like a filter's weights."""
    if numbers.dtype.kind != "f" or np.allclose(numbers, numbers.round(4), rtol=1e-7, atol=0):
        return False
    return bool(np.abs(np.diff(numbers)).mean() > 0.9 * np.abs(numbers - numbers.mean()).mean())


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "requires_grad") and value.numel() >= _FEWEST_LABELLED


def _is_model(value: Any) -> bool:
    if isinstance(value, pd.Series | pd.DataFrame) or not is_from_library(value):
        return False
    # Results of statsmodels answer for methods that their class does not have.
    return not isinstance(value, type) and any(hasattr(value, name) for name in _MODEL_METHODS)


def _is_fitted(estimator: Any) -> bool:
    learnt = any(name.endswith("_") and not name.startswith("_") for name in vars(estimator))
    return learnt or bool(getattr(estimator, "__sklearn_is_fitted__", bool)())


def _moves(output: Output, cut: int) -> int:
    """How many of its values up to the cut are there, and are not the same as the day before."""
    values = output.values[: cut + 1 - output.start]
    return int((np.isfinite(values[1:]) & (values[1:] != values[:-1])).sum())


def _bets(output: Output) -> Mapping[str, Floats]:
    """Positions that follow from the output alone: between the symbols, and in the whole market."""
    table = pd.DataFrame(np.where(np.isfinite(output.values), output.values, np.nan))
    ranks, level = table.rank(axis=1), table.mean(axis=1)
    between = ranks.sub(ranks.mean(axis=1), axis=0) / table.shape[1]
    timing = np.sign(level - level.expanding().mean())
    return {"symbols": between.fillna(0).to_numpy(), "dates": timing.fillna(0).to_numpy()[:, None]}


def _bounded(returns: Floats) -> Floats:
    """So that no one bar can carry the evidence."""
    returns = np.nan_to_num(returns, posinf=0, neginf=0)
    return np.tanh(returns / (2 * np.abs(returns).mean() + 1e-12))


def _likeness(first: Floats, second: Floats) -> float:
    return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-12))


def _evidence(test: tuple[str, str, str], bets: Floats, gains: Floats) -> AuditResult:
    evidence = {}
    for bars in HOLDING_BARS:
        held = pd.DataFrame(bets).rolling(bars, min_periods=1).sum().to_numpy()
        daily = (held * gains).sum(axis=1)
        evidence[*test, bars] = np.array([daily.sum(), daily @ daily])
    return AuditResult(evidence=evidence)
