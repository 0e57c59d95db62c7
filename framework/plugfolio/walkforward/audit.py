"""The look-ahead audit: change the data after a day, and see whether earlier output changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plugfolio.arrays import Bools, Floats
from plugfolio.errors import LookAheadError, PlugfolioError
from plugfolio.features.panel import Panel
from plugfolio.walkforward.tampering import Tamper, blanked, scrambled, truncated

# Differences below these shares of an output's spread, or of the value itself, are rounding.
_SHARE_OF_SPREAD = 1e-4
_SHARE_OF_VALUE = 1e-5
_RERUNS = 3
_NOISE_MARGIN = 4
_FEWEST_STRAYS = 30


@dataclass(frozen=True, eq=False)
class Output:
    """One stage's raw output from row `start` on: (rows, symbols) or (rows, symbols, features)."""

    who: str
    symbols: tuple[str, ...]
    start: int
    values: Floats
    # The cells to compare; None for all.
    counted: Bools | None = None
    # A reducer may skip the cells that are not wanted, so they compare only where this agrees.
    wanted: Bools | None = None


Outputs = dict[Hashable, Output]
# Runs the plugins on a panel, given the last row that is the same as in the baseline.
Run = Callable[[Panel, int], Mapping[Any, Output]]


@dataclass
class AuditResult:
    """What a clean audit has to say."""

    probes: int = 0
    # The plugins whose output differs between two runs on the same data.
    random: set[str] = field(default_factory=set)

    def __add__(self, other: AuditResult) -> AuditResult:
        return AuditResult(self.probes + other.probes, self.random | other.random)

    def __str__(self) -> str:
        text = f"No leak found in {self.probes} probe{'' if self.probes == 1 else 's'}."
        for who in sorted(self.random):
            text += f" The {who} is not repeatable, so only a large leak in it would show."
        return text


class Auditor:
    """Probes `run` against `baseline`, which is what it gave on the untouched `panel`."""

    def __init__(self, panel: Panel, baseline: Mapping[Any, Output], run: Run) -> None:
        self.findings = AuditResult()
        self._panel, self._baseline, self._run = panel, baseline, run
        self._noise: dict[Hashable, tuple[float, bool]] = {}

    def probe(self, tamper: Tamper, cut: int) -> None:
        """Raise LookAheadError, naming the first stage at fault, if tampering changes the past."""
        try:
            outputs = self._run(tamper(self._panel, cut), cut)
            for key in outputs:
                self._judge(key, outputs[key], tamper, cut)
        except LookAheadError:
            raise
        except PlugfolioError:
            # Failing shows no leak. But it may have missed a later row, which scrambling keeps.
            if tamper is truncated:
                self.probe(scrambled, cut)
            return
        self.findings.probes += 1

    def _judge(self, key: Hashable, output: Output, tamper: Tamper, cut: int) -> None:
        # The reruns are paid for only once there is a difference to explain.
        if key not in self._baseline or not _changes(self._baseline[key], output, cut).any():
            return
        changes = self._real_changes(key, output, cut)
        if not changes.any() or (tamper is truncated and self._depends_on_length_alone(key, cut)):
            return
        row, column = np.argwhere(changes)[0]
        dates = self._panel.market.dates
        raise LookAheadError(
            f"Look-ahead in the {output.who}: its output for {output.symbols[column]} on "
            f"{_day(dates[output.start + row])} changes when the data after {_day(dates[cut])} is "
            f"{'removed' if tamper is truncated else 'scrambled'}. Make each row depend only on "
            "that row and earlier ones."
        )

    def _real_changes(self, key: Hashable, output: Output, cut: int) -> Bools:
        if key not in self._noise:
            self._noise[key] = self._measure_noise(key)
        return _changes(self._baseline[key], output, cut, *self._noise[key])

    def _measure_noise(self, key: Hashable) -> tuple[float, bool]:
        """How far reruns on the same data stray, and whether they abstain in other places."""
        baseline, strays, gaps_move = self._baseline[key], [np.zeros(0)], False
        for _ in range(_RERUNS):
            rerun = self._run(self._panel, len(self._panel.market) - 1).get(key)
            if rerun is None or rerun.values.shape != baseline.values.shape:
                gaps_move = True
                continue
            with np.errstate(invalid="ignore"):
                distances = np.abs(rerun.values - baseline.values)
            strays.append(distances[distances > _allowed(baseline.values)])
            gaps_move |= bool((np.isnan(rerun.values) != np.isnan(baseline.values)).any())
        seen = np.concatenate(strays)
        if not (gaps_move or len(seen)):
            return 0.0, False
        self.findings.random.add(baseline.who)
        # A handful of differences says nothing of how large the next may be.
        return (_NOISE_MARGIN * seen.max() if len(seen) >= _FEWEST_STRAYS else np.inf), gaps_move

    def _depends_on_length_alone(self, key: Hashable, cut: int) -> bool:
        """Seeded draws can shift with the number of rows, and still read nothing in them."""
        for tamper in (blanked, scrambled):
            try:
                output = self._run(tamper(self._panel, cut), cut).get(key)
            except PlugfolioError:
                return False
            if output is None or self._real_changes(key, output, cut).any():
                return False
        return True


def _changes(
    baseline: Output, probed: Output, cut: int, noise: float = 0.0, gaps_move: bool = False
) -> Bools:
    """The cells up to row `cut` that differ by more than rounding and `noise`."""
    rows = cut + 1 - baseline.start
    before, after = baseline.values[:rows], probed.values[:rows]
    if before.shape != after.shape:
        return np.full(before.shape[:2], noise < np.inf)
    bits = f"u{before.itemsize}"
    if before.dtype == after.dtype and np.array_equal(before.view(bits), after.view(bits)):
        return np.zeros((0, 0), bool)
    allowed = np.maximum(_allowed(baseline.values)[:rows], noise)
    with np.errstate(invalid="ignore"):
        changes = np.abs(after - before) > allowed
    if not gaps_move:
        changes |= np.isfinite(before) != np.isfinite(after)
    changes = np.asarray(changes.any(axis=2)) if changes.ndim == 3 else changes
    if baseline.counted is not None:
        changes &= baseline.counted[:rows]
    if baseline.wanted is not None and probed.wanted is not None:
        changes &= baseline.wanted[:rows] == probed.wanted[:rows]
    return changes


def _allowed(values: Floats) -> Floats:
    """For each value, the largest difference that still counts as rounding."""
    sample = values[:: 1 + len(values) // 64]
    features = np.moveaxis(np.atleast_3d(sample), 2, 0)
    spreads = np.array([_spread(feature) for feature in features])
    return _SHARE_OF_SPREAD * spreads + _SHARE_OF_VALUE * np.abs(values) + 1e-12


def _spread(values: Floats) -> float:
    """Unmoved by outliers, and by a stand-in for "none" such as -1e9 however often it occurs."""
    distinct = np.unique(values[np.isfinite(values)]).astype(float)
    if not len(distinct):
        return 0.0
    middle = distinct[len(distinct) // 2]
    return float(np.quantile(np.abs(distinct - middle), 0.8, method="lower"))


def _day(moment: Any) -> str:
    return str(moment).removesuffix(" 00:00:00")
