"""What each metric and column is called on the page, and how it is written."""

from typing import NamedTuple

import pandas as pd

from plugfolio.result.formats import (
    Format,
    basis_points,
    chance,
    correlation,
    fine_percent,
    p_value,
    percent,
    price,
    ratio,
    signed_percent,
    significant,
    whole,
    whole_percent,
)


class Metric(NamedTuple):
    label: str
    write: Format
    # Why the figure can be undefined.
    undefined: str


_STILL = "the account's value never varied"
_SHORT = "there are too few bars"
_NO_RANKS = "it needs a day with differing scores for three symbols or more"
_NO_CALLS = "it needs forecasts of direction, both up and down"
_NO_RETURNS = "it needs a forecast of the return itself"
_NO_BASELINE = "it needs returns that vary and differ from the baseline's"
_NO_INDEX = "it needs a benchmark"

METRICS = {
    "cr": Metric("Total return", percent, _SHORT),
    "arr": Metric("Annual return", percent, "the account was ruined, or has too few bars"),
    "sharpe": Metric("Sharpe", ratio, f"{_STILL}, or {_SHORT}"),
    "volatility": Metric("Volatility", percent, _SHORT),
    "mdd": Metric("Max drawdown", percent, _SHORT),
    "lead": Metric("Lead a year", signed_percent, "it needs a model's and its baseline's returns"),
    "sortino": Metric("Sortino", ratio, "the account never lost"),
    "calmar": Metric("Calmar", ratio, "the account had no drawdown"),
    "alpha": Metric("Alpha", percent, _NO_BASELINE),
    "beta": Metric("Beta", ratio, _NO_BASELINE),
    "information_ratio": Metric("Information ratio", ratio, _NO_BASELINE),
    "excess": Metric("Excess a year", signed_percent, _NO_INDEX),
    "tracking_error": Metric("Tracking error", percent, _NO_INDEX),
    "benchmark_ir": Metric("Information ratio", ratio, _NO_INDEX),
    "active_mdd": Metric("Active drawdown", percent, _NO_INDEX),
    "turnover": Metric("Turnover", ratio, "an index has no trades"),
    "ic": Metric("IC", correlation, _NO_RANKS),
    "rank_ic": Metric("Rank IC", correlation, _NO_RANKS),
    "accuracy": Metric("Accuracy", percent, _NO_CALLS),
    "base_rate": Metric("Base rate", percent, _NO_CALLS),
    "recall": Metric("Recall", percent, _NO_CALLS),
    "mcc": Metric("MCC", correlation, _NO_CALLS),
    "mse": Metric("MSE", significant, _NO_RETURNS),
    "mse_no_change": Metric("MSE of no change", significant, _NO_RETURNS),
    "mape": Metric("MAPE", fine_percent, _NO_RETURNS),
    "mape_no_change": Metric("MAPE of no change", fine_percent, _NO_RETURNS),
    "coverage": Metric("Coverage", whole_percent, "the model makes no forecasts"),
    "lead_p": Metric("Lead p", p_value, f"the bootstrap is off, or {_SHORT}"),
    "lead_p_adjusted": Metric("Adjusted p", p_value, f"the bootstrap is off, or {_SHORT}"),
    "psr": Metric("Probabilistic Sharpe", chance, "it needs a Sharpe ratio"),
    "dsr": Metric("Deflated Sharpe", chance, "it needs a Sharpe ratio"),
    "trials": Metric("Trials", whole, "it needs a Sharpe ratio"),
    "dm_p": Metric("Error p", p_value, f"{_NO_RETURNS}, other than no change"),
    "pt_p": Metric("Direction p", p_value, _NO_CALLS),
    "random_rank": Metric(
        "Random portfolios beaten",
        chance,
        "they are off, or the model has no scores that random ones could replace",
    ),
    "break_even_bps": Metric(
        "Break-even cost", basis_points, "nothing was traded, or the account was ruined"
    ),
    "suspect_share": Metric("Profit from suspect bars", percent, "there is no profit to share"),
}

# The other columns of our own tables that need a heading or a format of their own.
_OTHERS: dict[str, tuple[str, Format]] = {
    "weight": ("Weight", percent),
    "mean_weight": ("Mean weight", percent),
    "price": ("Price", price),
    "fee": ("Fee", ratio),
    "fees": ("Fees and taxes", whole),
    "paid_bps": ("Cost paid", basis_points),
    "slippage": ("Slippage and impact", whole),
    "past_sharpe": ("Past Sharpe", ratio),
    "switch_cost": ("Switch cost", fine_percent),
    "invested": ("Invested", whole_percent),
    "past_rank_ic": ("Past rank IC", correlation),
    "return": ("Return", percent),
    "interest": ("Interest and borrowing", whole),
    "trades": ("Round trips", whole),
    "win_rate": ("Winners", whole_percent),
    "profit_factor": ("Gains over losses", ratio),
    "expectancy": ("Mean profit", whole),
    "holding_bars": ("Mean bars held", whole),
}
_WHOLE = "Value Orders Bars Cut Refused Profit Market Selection Costs"
_KNOWN = {key: (metric.label, metric.write) for key, metric in METRICS.items()} | _OTHERS

# How to write a column, by the heading that `heading_of` gives it.
COLUMNS: dict[str, Format] = dict.fromkeys(_WHOLE.split(), whole) | dict(_KNOWN.values())


def heading_of(column: str) -> str:
    """A column's name for a reader. A swept setting, such as strategy.k, keeps its spelling."""
    if column in _KNOWN:
        return _KNOWN[column][0]
    return column if "." in column else column.replace("_", " ").capitalize()


def labelled(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.set_axis(list(map(heading_of, rows)), axis=1).reset_index(drop=True)
