"""The look-ahead audit: change the data after a day, and see whether earlier output changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from plugfolio.arrays import Bools, Floats
from plugfolio.errors import LookAheadError, PlugfolioError
from plugfolio.features.panel import Panel
from plugfolio.walkforward.tampering import Tamper, blanked, jittered, scrambled, truncated

# Differences below these shares of an output's spread, or of the value itself, are rounding.
_SHARE_OF_SPREAD = 1e-4
_SHARE_OF_VALUE = 1e-5
_RERUNS = 3
_NOISE_MARGIN = 4
_FEWEST_STRAYS = 30
# Tiny changes to the data, in double and single precision, that show what rounding can do.
_JITTERS = (2**-38, -(2**-30), 2**-21)
_JITTER_MARGIN = 10
# As a multiple of plain rounding: the most that is excused where jitter moved other cells only.
_MOST_EXCUSED = 100


class Depth(IntEnum):
    """How hard to look."""

    NONE = 0
    STUDY = 1
    FULL = 2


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
Rerun = Callable[[Panel, int], Mapping[Any, Output]]


@dataclass
class AuditResult:
    """What an audit that found no leak has to say."""

    probes: int = 0
    # The plugins whose output differs between two runs on the same data.
    random: set[str] = field(default_factory=set)
    # By plugin, why its output cannot be vouched for, with the remedy.
    doubts: dict[str, str] = field(default_factory=dict)
    # Whether one of the doubts is that it reads price levels which later splits have set.
    on_levels: bool = False
    full: bool = False
    # By plugin and test: the sum of daily profits on a decoy market, and of their squares.
    evidence: dict[tuple[str, str, str, int], Floats] = field(default_factory=dict)

    def __add__(self, other: AuditResult) -> AuditResult:
        evidence = {
            key: np.add(self.evidence.get(key, 0), other.evidence.get(key, 0))
            for key in self.evidence | other.evidence
        }
        return AuditResult(
            self.probes + other.probes,
            self.random | other.random,
            other.doubts | self.doubts,
            self.on_levels or other.on_levels,
            self.full or other.full,
            evidence,
        )

    def __str__(self) -> str:
        if self.doubts:
            return " ".join(self.doubts[who] for who in sorted(self.doubts))
        text = f"No leak found in {self.probes} probe{'' if self.probes == 1 else 's'}."
        for who in sorted(self.random):
            text += f" The {who} is not repeatable, so only a large leak in it would show."
        return text


class Auditor:
    """Probes `run` against `baseline`, which is what it gave on the untouched `panel`.

    The baseline may stop short of the panel's end, after the last cut.
    """

    def __init__(self, panel: Panel, baseline: Mapping[Any, Output], run: Rerun) -> None:
        self.panel, self.baseline, self.run = panel, baseline, run
        self.findings = AuditResult()
        # Why the last probe that could not be made failed.
        self.failure: PlugfolioError | None = None
        self._noise: dict[Hashable, tuple[float, bool]] = {}

    def probe(self, tamper: Tamper, cut: int) -> None:
        """Raise LookAheadError, naming the first stage at fault, if tampering changes the past."""
        try:
            outputs = self.run(tamper(self.panel, cut), cut)
            for key in outputs:
                self._judge(key, outputs[key], tamper, cut)
        except LookAheadError:
            raise
        except PlugfolioError as error:
            self.failure = error
            # Failing shows no leak. But it may have missed a later row, which scrambling keeps.
            if tamper is truncated:
                self.probe(scrambled, cut)
            return
        self.findings.probes += 1

    def differs(self, key: Hashable, output: Output, cut: int) -> bool:
        """Whether `output` differs from the baseline up to `cut`, by more than reruns do."""
        # The reruns are paid for only once there is a difference to explain.
        if key not in self.baseline or not _changes(self.baseline[key], output, cut).any():
            return False
        return bool(self._real_changes(key, output, cut).any())

    def any_differs(self, outputs: Mapping[Any, Output], cut: int) -> bool:
        return any(self.differs(key, outputs[key], cut) for key in outputs)

    def _judge(self, key: Hashable, output: Output, tamper: Tamper, cut: int) -> None:
        if not self.differs(key, output, cut):
            return
        baseline, changes = self.baseline[key], self._real_changes(key, output, cut)
        if self._noise[key] == (0, False):
            changes &= _changes(baseline, output, cut, self._rounding(key, output, tamper, cut))
        if not changes.any() or (tamper is truncated and self._depends_on_length_alone(key, cut)):
            return
        row, column = np.argwhere(changes)[0]
        dates = self.panel.market.dates
        raise LookAheadError(
            f"Look-ahead in the {output.who}: its output for {output.symbols[column]} on "
            f"{_day(dates[output.start + row])} changes {_size(baseline, output, row, column)} "
            f"when the data after {_day(dates[cut])} is "
            f"{'removed' if tamper is truncated else 'scrambled'} ({changes.sum():,} of "
            f"{changes.size:,} values change). Make each row depend only on that row and earlier "
            "ones."
        )

    def _rounding(self, key: Hashable, output: Output, tamper: Tamper, cut: int) -> Floats:
        """For each value, how far the plugin's own arithmetic may move it.

        A kurtosis of nearly equal prices, say, is moved by the last digit of any of them.
        """
        baseline = self.baseline[key]
        rows = cut + 1 - baseline.start
        moved = np.zeros(baseline.values[:rows].shape)
        for panel, plain in ((self.panel, baseline), (tamper(self.panel, cut), output)):
            for size in _JITTERS:
                # A cut before the first row pins no stage's output.
                rerun = self.run(jittered(panel, size), baseline.start - 1).get(key)
                if rerun and rerun.values[:rows].shape == plain.values[:rows].shape == moved.shape:
                    moved = np.maximum(moved, _distances(plain.values[:rows], rerun.values[:rows]))
        elsewhere = np.minimum(
            _JITTER_MARGIN * moved.max(axis=0), _MOST_EXCUSED * _allowed(baseline.values)[:rows]
        )
        return np.fmax(_JITTER_MARGIN * moved, elsewhere)

    def _real_changes(self, key: Hashable, output: Output, cut: int) -> Bools:
        if key not in self._noise:
            self._noise[key] = self._measure_noise(key)
        return _changes(self.baseline[key], output, cut, *self._noise[key])

    def _measure_noise(self, key: Hashable) -> tuple[float, bool]:
        """How far reruns on the same data stray, and whether they abstain in other places."""
        baseline, strays, gaps_move = self.baseline[key], [np.zeros(0)], False
        for _ in range(_RERUNS):
            rerun = self.run(self.panel, len(self.panel.market) - 1).get(key)
            values = None if rerun is None else rerun.values[: len(baseline.values)]
            if values is None or values.shape != baseline.values.shape:
                gaps_move = True
                continue
            with np.errstate(invalid="ignore"):
                distances = np.abs(values - baseline.values)
            strays.append(distances[distances > _allowed(baseline.values)])
            gaps_move |= bool((np.isnan(values) != np.isnan(baseline.values)).any())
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
                output = self.run(tamper(self.panel, cut), cut).get(key)
            except PlugfolioError:
                return False
            if output is None or self._real_changes(key, output, cut).any():
                return False
        return True


def _changes(
    baseline: Output, probed: Output, cut: int, noise: Any = 0.0, gaps_move: bool = False
) -> Bools:
    """The cells up to row `cut` that differ by more than rounding and `noise`."""
    rows = cut + 1 - baseline.start
    before, after = baseline.values[:rows], probed.values[:rows]
    if before.shape != after.shape:
        return np.full(before.shape[:2], np.min(noise) < np.inf)
    bits = f"u{before.itemsize}"
    if before.dtype == after.dtype and np.array_equal(before.view(bits), after.view(bits)):
        return np.zeros((0, 0), bool)
    distances = _distances(before, after)
    if gaps_move:
        distances[np.isinf(distances)] = 0
    changes = distances > np.fmax(_allowed(baseline.values)[:rows], noise)
    changes = np.asarray(changes.any(axis=2)) if changes.ndim == 3 else changes
    if baseline.counted is not None:
        changes &= baseline.counted[:rows]
    if baseline.wanted is not None and probed.wanted is not None:
        changes &= baseline.wanted[:rows] == probed.wanted[:rows]
    return changes


def _distances(before: Floats, after: Floats) -> Floats:
    """How far apart each pair is: infinitely if one has a value and the other has none."""
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.abs(after - before)
    known = np.isfinite(before)
    return np.where(known != np.isfinite(after), np.inf, np.where(known, apart, 0))


def _size(baseline: Output, probed: Output, row: int, column: int) -> str:
    if baseline.values.shape[1:] != probed.values.shape[1:]:
        return f"from {baseline.values.shape[-1]} columns to {probed.values.shape[-1]}"
    before, after = (np.atleast_1d(output.values[row, column]) for output in (baseline, probed))
    largest = _distances(before, after).argmax()
    return f"from {before[largest]:.6g} to {after[largest]:.6g}".replace("nan", "no value")


def _allowed(values: Floats) -> Floats:
    """For each value, the largest difference that still counts as rounding."""
    sample = values[:: 1 + len(values) // 64]
    features = np.moveaxis(np.atleast_3d(sample), 2, 0)
    spreads = np.array([_spread(feature) for feature in features])
    return (
        _SHARE_OF_SPREAD * spreads
        + _SHARE_OF_VALUE * np.nan_to_num(np.abs(values), posinf=0)
        + 1e-12
    )


def _spread(values: Floats) -> float:
    """Unmoved by outliers, and by a stand-in for "none" such as -1e9 however often it occurs."""
    distinct = np.unique(values[np.isfinite(values)]).astype(float)
    if not len(distinct):
        return 0.0
    middle = distinct[len(distinct) // 2]
    return float(np.quantile(np.abs(distinct - middle), 0.8, method="lower"))


def _day(moment: Any) -> str:
    return str(moment).removesuffix(" 00:00:00")
