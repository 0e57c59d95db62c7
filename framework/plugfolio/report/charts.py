"""The charts that set the models side by side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from plugfolio.evaluation.metrics import FLAT, per_period, returns_of
from plugfolio.report import figures
from plugfolio.report.blocks import INK, MUTED, Chart, Pen
from plugfolio.report.figures import PERCENT
from plugfolio.report.view import ResultView
from plugfolio.result.roster import BENCHMARK

_MOST_DRAWS = 300
# Growth over a wider range than this is drawn on a logarithmic scale.
_MOST_LINEAR = 4


def equity(view: ResultView) -> Chart:
    growth = {name: view.growth(name) for name in view.drawn}
    lowest = min(curve.min() for curve in growth.values())
    highest = max(curve.max() for curve in growth.values())
    scale = "log" if lowest > 0 and highest / lowest > _MOST_LINEAR else "linear"
    note = "The account's value after costs, as a multiple of its starting cash"
    note += ", on a logarithmic scale." if scale == "log" else "."
    axis = {"type": scale, "tickformat": ",~r", "ticksuffix": "×"}
    return figures.lines("Equity", note, view.penned(growth), ",.3f", axis, height=400, half=False)


def drawdown(view: ResultView) -> Chart:
    curves = view.penned({name: _fall(view.growth(name)) for name in view.drawn})
    note = "How far the account stood below its highest value so far."
    return figures.lines("Drawdown", note, curves, ".1%", PERCENT, half=False)


def excess(view: ResultView) -> Chart:
    ratios = _relative(view, {name: view.baseline(name) for name in view.shown})
    note = f"Equity over that of {view.against}. A line rises while the model is doing better."
    return figures.lines(
        "Excess equity", note, {pen: r - 1 for pen, r in ratios.items()}, "+.1%", PERCENT
    )


def over_benchmark(view: ResultView) -> Chart:
    curves = {pen: ratio - 1 for pen, ratio in _over_benchmark(view).items()}
    note = "Equity over the benchmark. A line rises while the model is doing better."
    return figures.lines("Excess over the benchmark", note, curves, "+.1%", PERCENT)


def active_drawdown(view: ResultView) -> Chart:
    curves = {pen: _fall(ratio) for pen, ratio in _over_benchmark(view).items()}
    note = "How much of its best standing against the benchmark a model had given back."
    return figures.lines("Active drawdown", note, curves, ".1%", PERCENT)


def rolling_sharpe(view: ResultView) -> Chart:
    window = _window(view)
    curves = {}
    for name in view.drawn:
        curve, run = view.growth(name), view.run(name)
        rate = per_period(run.risk_free, run.periods_per_year)
        gains = pd.Series(returns_of(curve) - rate, curve.index[1:]).rolling(window)
        spread = gains.std().where(lambda deviation: deviation > np.sqrt(FLAT))
        curves[name] = gains.mean() / spread * np.sqrt(run.periods_per_year)
    note = f"The Sharpe ratio of the last {window:,} bars, annualised."
    return figures.lines("Rolling Sharpe ratio", note, view.penned(curves), ".2f")


def rank_ic(view: ResultView) -> Chart:
    window = _window(view)
    curves = {}
    for pen, daily in _series(view, "ic", "date", "rank_ic").items():
        # On every bar, so that a model that seldom forecasts is not drawn as if it always did.
        daily = daily.reindex(view.growth(pen.name).index)
        curves[pen] = daily.rolling(window, min_periods=window // 2 + 1).mean()
    note = f"Rank correlation of scores with later returns, averaged over {window:,} bars."
    return figures.lines("Rank IC over time", note, curves, ".3f")


def quantiles(view: ResultView) -> Chart:
    note = "Mean return after a score, from the lowest scores to the highest. Skill slopes upward."
    curves = _series(view, "quantiles", "quantile", "mean_return")
    return figures.steps("Returns by quantile", note, curves, "Quantile of score")


def horizons(view: ResultView) -> Chart:
    note = "How well a blend of horizons ranks the returns over each of them."
    curves = _series(view, "horizons", "horizon", "rank_ic")
    axis = {"rangemode": "tozero"}
    return figures.steps("Rank IC by horizon", note, curves, "Bars ahead", hover=".3f", axis=axis)


def ladder(view: ResultView) -> Chart:
    note = (
        "Annual return if orders filled freely at the signal's own close, then after the delay "
        "to the next bar, the market's rules, and costs. The level line is the final return of "
        f"{view.against}."
    )
    curves = _beside_baselines(view, _series(view, "ladder", "step", "arr"))
    return figures.steps("Where skill is lost", note, curves, half=False)


def capacity(view: ResultView) -> Chart:
    note = (
        f"The lead over {view.against}, a year, had the account started with more or less. Lots "
        "and least fees hold a small one back; impact and the volume cap, a large one. Where "
        "the account sets no impact, 1 is assumed here."
    )
    curves = _series(view, "capacity", "cash", "lead")
    curves = {pen: curve.sort_index().rename(_money) for pen, curve in curves.items()}
    return figures.steps("Capacity", note, curves, "Starting cash", hover="+.1%")


def starts(view: ResultView) -> Chart:
    note = (
        f"The lead over {view.against}, a year, had trading begun a little later, on the same "
        "scores. A lead that swings from one bar to the next owes much to its schedule."
    )
    curves = _series(view, "starts", "offset", "lead")
    return figures.steps("Lead by starting bar", note, curves, "Bars later", hover="+.1%")


def lead(view: ResultView) -> Chart:
    names = [name for name in view.shown if (name, "lead") in view.intervals]
    traces = []
    for row, name in enumerate(names):
        pen = view.pens[name]
        line = {"x": list(view.intervals[name, "lead"]), "y": [row, row], "mode": "lines"}
        traces += [
            figures.trace(pen, "%{x:+.1%}", width=2.5) | line,
            _dot(pen, view.lead(name), row, "%{x:+.1%}"),
        ]
    note = "A year, with its 95% interval. One that spans zero could be luck."
    axis = PERCENT | {"rangemode": "tozero", "zerolinecolor": INK}
    return figures.rows(f"Lead over {view.against}", note, names, traces, axis)


def random_portfolios(view: ResultView) -> Chart:
    drawn = _series(view, "random", "draw", "sharpe")
    traces = []
    for row, (pen, draws) in enumerate(drawn.items()):
        ratios = draws.dropna().to_numpy()[:_MOST_DRAWS]
        cloud = {
            "x": ratios.round(3),
            "y": np.linspace(row - 0.25, row + 0.25, len(ratios)).round(2),
            "mode": "markers",
            "marker": {"color": MUTED, "size": 3.5, "opacity": 0.6},
            "hoverinfo": "skip",
        }
        traces += [cloud, _dot(pen, view.figure(pen.name, "sharpe"), row, "%{x:.2f}")]
    note = "Each Sharpe ratio, among those of random portfolios with its rules and risk (grey)."
    return figures.rows("Against random portfolios", note, [pen.name for pen in drawn], traces, {})


def _money(amount: float) -> str:
    """Short enough for an axis: 2.5M."""
    thousands = int(np.clip(np.log10(amount) // 3, 0, 4))
    return f"{amount / 1000**thousands:.4g}{' kMBT'[thousands]}".strip()


def _fall(curve: pd.Series) -> pd.Series:
    return curve.clip(lower=0) / curve.cummax() - 1


def _relative(view: ResultView, rivals: Mapping[str, str | None]) -> dict[Pen, pd.Series]:
    return {
        view.pens[name]: (view.growth(name) / view.growth(rival)).dropna()
        for name, rival in rivals.items()
        if rival and rival in view.result.equity
    }


def _over_benchmark(view: ResultView) -> dict[Pen, pd.Series]:
    return _relative(view, {name: view.baseline_row(name, BENCHMARK) for name in view.shown})


def _window(view: ResultView) -> int:
    """A year of bars, or a quarter of the test if that is less."""
    year = view.run(view.rows[0]).periods_per_year
    return max(5, min(round(year), len(view.result.equity) // 4))


def _series(view: ResultView, table: str, index: str, column: str) -> dict[Pen, pd.Series]:
    """One column of a table, for each model that is shown and has rows in it."""
    parts = {name: view.table(table, name) for name in view.shown}
    return view.penned({n: rows.set_index(index)[column] for n, rows in parts.items() if len(rows)})


def _beside_baselines(view: ResultView, curves: dict[Pen, pd.Series]) -> dict[Pen, pd.Series]:
    """Curves of annual return, and a level line at that of each one's baseline."""
    across = {view.baseline(pen.name): curve.index for pen, curve in curves.items()}
    levels = {name: pd.Series(view.figure(name, "arr"), index) for name, index in across.items()}
    return curves | view.penned(levels)


def _dot(pen: Pen, x: float, row: int, hover: str) -> dict:
    marker = {"color": pen.colour, "size": 11, "line": {"color": "#ffffff", "width": 1.5}}
    dot = {"x": [x], "y": [row], "mode": "markers", "marker": marker}
    return figures.trace(pen, hover, 0) | dot
