"""numpy forms of the few primitives that backtrader builds its indicators from.

Each gives the same floats as backtrader's loop. Where that would stop the run by dividing by
zero, the result is infinite, except that 0 / 0 repeats the last quotient.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import backtrader as bt
import numpy as np
from backtrader.linebuffer import LineOwnOperation, LinesOperation, PseudoArray, _LineDelay
from numpy.lib.stride_tricks import sliding_window_view

from plugfolio.arrays import Floats, carry_forward

_FLOAT_BITS = 52
# Scaling by a larger power of two could overflow or underflow.
_MOST_SHIFT = 500
# numpy rounds these as Python does.
_EXACT = {
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.abs, operator.neg),
    *(operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt, bool),
}


def compute_exactly(node: Any, ready: int) -> bool:
    """As `compute_with_numpy`, but False wherever backtrader would raise or give anything else."""
    if _steps(type(node)) not in _FORMS:
        return False
    own, bars = vars(node), len(node.array)
    if isinstance(node, bt.Indicator):
        period = getattr(node.p, "period", 1)
        operands, lookback = node.datas, period - 1
        if period < 1 or any(np.isinf(np.frombuffer(data.array)).any() for data in operands):
            return False
    else:
        operands = [own[name] for name in ("a", "b", "cond") if name in own] + own.get("args", [])
        lookback = -own.get("ago", 0)
    if ready < lookback or not all(_is_plain(operand, bars) for operand in operands):
        return False
    if (operation := own.get("operation", bool)) not in _EXACT:
        return False
    if operation is operator.truediv and not np.all(_from(node.b, ready)):
        return False
    return compute_with_numpy(node, ready)


def _is_plain(operand: Any, bars: int) -> bool:
    """A line of that many bars, or a number that a float holds exactly."""
    if isinstance(operand, bt.LineRoot):
        return len(operand.array) == bars
    value = operand.wrapped if isinstance(operand, PseudoArray) else operand
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**_FLOAT_BITS)


def compute_with_numpy(node: Any, ready: int) -> bool:
    """Fill `node` from row `ready` on. False if it is not a primitive that is known here."""
    if (form := _FORMS.get(_steps(type(node)))) is None:
        return False
    with np.errstate(all="ignore"):
        values = form(node, ready)
    if values is not None:
        np.frombuffer(node.array)[ready:] = values
    return values is not None


def _from(line: Any, first: int, stop: int | None = None) -> Any:
    """A line's values from a row on, or the constant that stands in for a line."""
    if isinstance(line, PseudoArray):
        return line.wrapped
    return np.frombuffer(line.array)[first:stop] if isinstance(line, bt.LineRoot) else line


def _operation(node: Any, ready: int) -> Any:
    if node.btime:
        return None
    left, right = _from(node.a, ready), _from(node.b, ready)
    values = node.operation(left, right)
    if node.operation is operator.truediv and (flat := (left == 0) & (right == 0)).any():
        # A halt's flat prices do this to a stochastic, and a NaN never leaves an EMA built on it.
        return carry_forward(values, ~flat)
    return values


def _own_operation(node: Any, ready: int) -> Any:
    values = _from(node.a, ready)
    return values != 0 if node.operation is bool else node.operation(values)


def _delay(node: Any, ready: int) -> Any:
    return _from(node.a, ready + node.ago, node.ago or None)


def _choice(node: Any, ready: int) -> Any:
    return np.where(_from(node.cond, ready) != 0, _from(node.a, ready), _from(node.b, ready))


def _keeping(better: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Python's `max` or `min`, which keep the first of two values unless the second beats it."""
    return lambda first, second: np.where(better(second, first), second, first)


_PAIRWISE: dict[type, Callable[[Any, Any], Any]] = {
    bt.And: np.logical_and,
    bt.Or: np.logical_or,
    bt.Max: _keeping(operator.gt),
    bt.Min: _keeping(operator.lt),
}


def _logic(node: Any, ready: int) -> Any:
    combine = _PAIRWISE.get(getattr(node, "original", type(node)))
    return reduce(combine, [_from(line, ready) for line in node.args]) if combine else None


def _span(node: Any, ready: int) -> Floats:
    """The input from the start of the first window."""
    return _from(node.data, ready - node.p.period + 1)


def _window_sums(values: Floats, period: int) -> Floats | None:
    """Sums rounded once, as `math.fsum` does, so that equal averages compare as equal.

    Each value is split into two whole numbers, whose running totals lose nothing. None if the
    values differ too much in size for that.
    """
    largest = float(abs(values).max())
    if not math.isfinite(largest):
        sums = _window_sums(np.where(np.isfinite(values), values, 0.0), period)
        rough = sliding_window_view(values, period).sum(axis=1)
        return None if sums is None else np.where(np.isfinite(rough), sums, rough)
    bits = _FLOAT_BITS - period.bit_length()
    if abs(shift := bits - math.frexp(largest)[1]) > _MOST_SHIFT:
        return None
    scaled = values * 2.0**shift
    high = np.rint(scaled)
    low = (scaled - high) * 2.0**bits
    totals = np.zeros((2, len(values) + 1), np.int64)
    totals[0, 1:], totals[1, 1:] = high, low
    if (totals[1, 1:] != low).any():
        return None
    # A total may overflow, which leaves the differences exact.
    totals.cumsum(axis=1, out=totals)
    wholes, parts = totals[:, period:] - totals[:, :-period]
    return (wholes + parts * 2.0**-bits) * 2.0**-shift


def _average(node: Any, ready: int) -> Floats | None:
    sums = _window_sums(_span(node, ready), operator.index(node.p.period))
    return None if sums is None else sums / node.p.period


def _over_window(node: Any, ready: int) -> Any:
    values, period = _span(node, ready), operator.index(node.p.period)
    if node.func is math.fsum:
        return _window_sums(values, period)
    if node.func in (max, min):
        # Row k holds the k-th value of each window.
        windows = sliding_window_view(values, len(values) - period + 1)
        best = (np.fmax if node.func is max else np.fmin).reduce(windows)
        return np.where(np.isnan(windows[0]), np.nan, best)
    return None


def _last_difference(node: Any, ready: int) -> Floats:
    difference = _from(node.data0, ready) - _from(node.data1, ready)
    if difference.all():
        return difference
    return difference[np.maximum.accumulate(np.arange(len(difference)) * (difference != 0))]


def _steps(kind: Any) -> tuple[Any, Any]:
    return kind.oncestart, kind.once


_FORMS: dict[Any, Callable[[Any, int], Any]] = {
    _steps(LinesOperation): _operation,
    _steps(LineOwnOperation): _own_operation,
    _steps(_LineDelay): _delay,
    _steps(bt.If): _choice,
    _steps(bt.And): _logic,
    _steps(bt.ind.Average): _average,
    _steps(bt.ind.OperationN): _over_window,
    _steps(bt.ind.NonZeroDifference): _last_difference,
}
