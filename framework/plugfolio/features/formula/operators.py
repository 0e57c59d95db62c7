"""The operators that formulas can name, in each dialect."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.errors import PluginError
from plugfolio.features.formula import sections, windows
from plugfolio.features.formula.graph import NUMBER_ARGUMENTS, Operator

# Each name leads to one operator for each number of arguments that it takes.
Operators = dict[str, list[Operator]]


def _finite(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result with blanks for infinities, as from a division by zero."""
    values = function(*arguments)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def _if_known(test: Callable[..., Any], *series: Floats) -> Any:
    """1 or 0 by `test`, and blank where any of its inputs is."""
    return test(*series) + sum(values * 0 for values in series)


def _choose(condition: Floats, if_true: Floats, if_false: Floats) -> Floats:
    return np.where(condition != 0, if_true, if_false) + condition * 0


def _signed_power(x: Floats, exponent: Floats) -> Floats:
    return np.sign(x) * np.abs(x) ** exponent


def _fill(x: Floats, value: Floats) -> Floats:
    return np.where(np.isnan(x), value, x)


def _table(*rows: tuple[str, Operator]) -> Operators:
    table: Operators = {}
    for names, operator in rows:
        for name in names.split():
            table.setdefault(name, []).append(operator)
    return table


def _each(function: Callable[..., Any], arguments: str = "x") -> Operator:
    return Operator(function, "elementwise", arguments.split())


def _over_time(function: Callable[..., Any], arguments: str = "x window") -> Operator:
    return Operator(function, "time-series", arguments.split())


def _across(function: Callable[..., Any], arguments: str = "x") -> Operator:
    return Operator(function, "cross-section", arguments.split())


_TESTS = {
    "gt >": np.greater,
    "ge >=": np.greater_equal,
    "lt <": np.less,
    "le <=": np.less_equal,
    "eq ==": np.equal,
    "ne !=": np.not_equal,
}
_SHARED = _table(
    ("add +", _each(np.add, "x y")),
    ("sub -", _each(np.subtract, "x y")),
    ("mul *", _each(np.multiply, "x y")),
    ("div /", _each(partial(_finite, np.divide), "x y")),
    ("power pow ^ **", _each(partial(_finite, np.power), "x exponent")),
    ("signedpower signed_power", _each(partial(_finite, _signed_power), "x exponent")),
    ("-", _each(np.negative)),
    ("+", _each(np.positive)),
    ("abs", _each(np.abs)),
    ("sign", _each(np.sign)),
    ("sqrt", _each(np.sqrt)),
    ("log", _each(partial(_finite, np.log))),
    ("log1p", _each(partial(_finite, np.log1p))),
    ("exp", _each(partial(_finite, np.exp))),
    ("tanh", _each(np.tanh)),
    ("floor", _each(np.floor)),
    ("ceil", _each(np.ceil)),
    ("greater maximum", _each(np.maximum, "x y")),
    ("less minimum", _each(np.minimum, "x y")),
    ("clip", _each(np.clip, "x lowest highest")),
    ("isnan", _each(np.isnan)),
    ("fillna", _each(_fill, "x value")),
    ("and & &&", _each(partial(_if_known, np.logical_and), "x y")),
    ("or | ||", _each(partial(_if_known, np.logical_or), "x y")),
    ("not ~ !", _each(partial(_if_known, np.logical_not))),
    ("if where ?", _each(_choose, "condition if_true if_false")),
    ("delay ref ts_delay", _over_time(windows.delay, "x lag")),
    ("delta ts_delta", _over_time(windows.delta, "x lag")),
    ("sum ts_sum", _over_time(windows.total)),
    ("mean ts_mean sma", _over_time(windows.mean)),
    ("product ts_product", _over_time(partial(_finite, windows.product))),
    ("count ts_count", _over_time(windows.count)),
    ("ts_min", _over_time(windows.lowest)),
    ("ts_max", _over_time(windows.highest)),
    ("ts_argmin idxmin", _over_time(partial(windows.position, windows.lowest))),
    ("ts_argmax idxmax", _over_time(partial(windows.position, windows.highest))),
    ("ts_rank", _over_time(windows.rank)),
    ("med median ts_median", _over_time(windows.quantile)),
    ("quantile ts_quantile", _over_time(windows.quantile, "x window share")),
    ("stddev std ts_std", _over_time(windows.deviation)),
    ("var ts_var", _over_time(windows.variance)),
    ("ts_zscore", _over_time(windows.z_score)),
    ("skew ts_skew", _over_time(windows.skewness)),
    ("kurt ts_kurt", _over_time(windows.kurtosis)),
    ("mad ts_mad", _over_time(windows.mean_deviation)),
    ("slope ts_slope", _over_time(windows.regression)),
    ("rsquare ts_rsquare", _over_time(windows.regression)),
    ("resi ts_resi", _over_time(windows.regression)),
    ("decay_linear wma", _over_time(windows.linear_mean)),
    ("ema", _over_time(windows.exponential_mean, "x span")),
    ("smooth", _over_time(partial(windows.exponential_mean, recursive=True), "x span")),
    ("correlation corr ts_corr", _over_time(windows.correlation, "x y window")),
    ("covariance cov ts_cov", _over_time(windows.covariance, "x y window")),
    ("cs_rank csrank", _across(sections.rank)),
    ("cs_mean csmean", _across(sections.mean)),
    ("cs_std csstd", _across(sections.deviation)),
    ("demean", _across(sections.demean)),
    ("zscore cs_zscore cszscore", _across(sections.z_score)),
    ("scale csscale", _across(sections.scale)),
    ("scale csscale", _across(sections.scale, "x number")),
    ("residual", _across(sections.residual, "y x")),
    ("group_rank", _across(sections.rank, "x group")),
    ("group_mean", _across(sections.mean, "x group")),
    ("group_std", _across(sections.deviation, "x group")),
    ("group_zscore", _across(sections.z_score, "x group")),
    ("indneutralize group_neutralize group_neutralise", _across(sections.demean, "x group")),
)
# These pick one of the results that `windows.regression` stacks, so that they share its work.
PARTS = {_SHARED[name][0]: part for part, name in enumerate(("slope", "resi", "rsquare"))}
QLIB = {
    **_SHARED,
    **_table(*((names, _each(test, "x y")) for names, test in _TESTS.items())),
    "rank": _SHARED["ts_rank"],
    "min": _SHARED["ts_min"],
    "max": _SHARED["ts_max"],
}
ALPHAS = {
    **_SHARED,
    **_table(*((names, _each(partial(_if_known, test), "x y")) for names, test in _TESTS.items())),
    "rank": _SHARED["cs_rank"],
    "min": _SHARED["minimum"],
    "max": _SHARED["maximum"],
}


def from_plugin(name: str, operator: Operator) -> Operator:
    """A plugin's operator, called as `Operator` promises and checked for what it returns."""
    return replace(operator, function=partial(_call_plugin, name, operator))


def _call_plugin(name: str, operator: Operator, *given: Any) -> Floats:
    eligible, given = (given[0], given[1:]) if operator.kind == "cross-section" else (True, given)
    count = sum(argument not in NUMBER_ARGUMENTS for argument in operator.arguments)
    # Copies, since other operators read the same arrays.
    series = [np.where(eligible, x, np.nan) for x in np.broadcast_arrays(*given[:count])]
    turned = np.transpose if operator.kind == "time-series" else np.asarray
    try:
        values = turned(np.array(operator.function(*map(turned, series), *given[count:]), float))
    except Exception as error:
        raise PluginError(f'The operator "{name}" failed: {error!r}') from error
    if values.shape != series[0].shape:
        raise PluginError(
            f'The operator "{name}" was given the shape {turned(series[0]).shape} and returned '
            f"{turned(values).shape}. It must return one value for each cell."
        )
    return np.where(np.isinf(values), np.nan, values).copy(order="C")
