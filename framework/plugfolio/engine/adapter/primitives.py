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


def compute_with_numpy(node: Any, ready: int) -> bool:
    """Fill `node` from row `ready` on. False if it is not a primitive that is known here."""
    kind = type(node)
    form = _FORMS.get(kind.once)
    with np.errstate(all="ignore"):
        values = form(node, ready) if form else None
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
    combine = _PAIRWISE.get(node.original)
    return reduce(combine, [_from(line, ready) for line in node.args]) if combine else None


def _windows(node: Any, ready: int) -> Floats:
    """Shape (period, rows): row k holds the k-th value of each window."""
    values = _from(node.data, ready - node.p.period + 1)
    return sliding_window_view(values, len(values) - node.p.period + 1)


def _exact_sum(windows: Floats) -> Floats:
    """Sums rounded once, as `math.fsum` does, so that equal averages compare as equal."""
    total, lost = windows[0], 0.0
    for values in windows[1:]:
        rounded = total + values
        added = rounded - total
        lost = lost + ((total - (rounded - added)) + (values - added))
        total = rounded
    return np.where(np.isfinite(total), total + lost, total)


def _average(node: Any, ready: int) -> Floats:
    return _exact_sum(_windows(node, ready)) / node.p.period


def _over_window(node: Any, ready: int) -> Any:
    if node.func is math.fsum:
        return _exact_sum(_windows(node, ready))
    if node.func in (max, min):
        windows = _windows(node, ready)
        best = (np.fmax if node.func is max else np.fmin).reduce(windows)
        return np.where(np.isnan(windows[0]), np.nan, best)
    return None


_FORMS: dict[Any, Callable[[Any, int], Any]] = {
    LinesOperation.once: _operation,
    LineOwnOperation.once: _own_operation,
    _LineDelay.once: _delay,
    bt.If.once: _choice,
    bt.And.once: _logic,
    bt.ind.Average.once: _average,
    bt.ind.OperationN.once: _over_window,
}
