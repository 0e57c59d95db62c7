"""The charts of one factor at one horizon."""

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.evaluation.factor_measures import QUANTILES
from plugfolio.evaluation.factor_tables import FactorData, mean_known
from plugfolio.report import figures
from plugfolio.report.blocks import COLOURS, INK, MUTED, Chart, Pen

_BEFORE, _AFTER = Pen("before costs", COLOURS[0], "solid"), Pen("after costs", INK, "solid")
_RANK_IC = Pen("rank IC", COLOURS[0], "solid")
_QUANTILE_PENS = [
    Pen(f"quantile {number}", colour, "solid")
    for number, colour in enumerate((COLOURS[1], COLOURS[4], MUTED, COLOURS[5], COLOURS[0]), 1)
]
_GROWTH = {"type": "log", "dtick": "D2", "tickformat": ",.3~r"}
_IC = {"tickformat": ".3~f"}
_IC_PERIODS = 48


class FactorCharts:
    """Every factor's charts have the same x values, so that a page needs to hold only their y."""

    def __init__(self, data: FactorData, points: int) -> None:
        self._data = data
        last = max(0, len(data.dates) - 2 - min(data.horizons))
        self._rows = np.unique(np.linspace(0, last, points).astype(int))
        self._periods = np.unique(np.linspace(0, last, _IC_PERIODS, endpoint=False).astype(int))

    def series(self, factor: str, horizon: int) -> list[list[Floats]]:
        """For each of `charts`, the values of each of its traces."""
        data = self._data
        daily = data.measures[factor].daily[horizon]
        curves = data.curves(factor, horizon).to_numpy()[self._rows].T
        before, after = curves[: QUANTILES + 1], curves[QUANTILES + 1 :]
        return [
            [mean_known(daily.returns), mean_known(data.net_returns(daily))],
            [before[-1], after[-1]],
            list(before[:-1]),
            list(after[:-1]),
            [daily.mean_rank_ic(self._periods)],
            [data.decay.loc[factor].to_numpy(float)],
            [daily.mean_rank_ic(data.year_starts)],
            [daily.by_sector] if len(data.sectors) else [],
        ]

    def charts(self, factor: str, horizon: int) -> list[Chart]:
        charts = self._blank()
        for chart, traces in zip(charts, self.series(factor, horizon), strict=True):
            for trace, values in zip(chart.figure["data"], traces, strict=True):
                trace["x" if trace.get("orientation") == "h" else "y"] = values
        return charts

    def _blank(self) -> list[Chart]:
        data = self._data
        dated, periods = (pd.Series(1.0, data.dates[rows]) for rows in (self._rows, self._periods))
        quantiles, horizons, years, sectors = (
            pd.Series(1.0, keys)
            for keys in (
                range(1, QUANTILES + 1),
                list(data.horizons),
                data.dates.year.unique(),
                list(data.sectors),
            )
        )
        growth = dict.fromkeys(_QUANTILE_PENS, dated)
        return [
            figures.steps(
                "Return by quantile",
                "The mean over one horizon. Quantile 1 holds the lowest values.",
                {_BEFORE: quantiles, _AFTER: quantiles},
                "quantile",
            ),
            figures.lines(
                "Long-short",
                "One end bought and the other sold, the way that the whole period's IC points.",
                {_BEFORE: dated, _AFTER: dated},
                ",.2f",
                _GROWTH,
            ),
            figures.lines("Quantiles before costs", "The growth of 1.", growth, ",.2f", _GROWTH),
            figures.lines("Quantiles after costs", "The growth of 1.", growth, ",.2f", _GROWTH),
            figures.lines(
                "Rank IC over time",
                "The mean from each date to the next.",
                {_RANK_IC: periods},
                ".3f",
                _IC,
                half=False,
            ),
            _ic_steps("Decay", "The rank IC at each horizon.", horizons, "bars"),
            _ic_steps("By year", "The mean rank IC.", years, ""),
            ic_bars("By sector", "The rank IC within each.", sectors, COLOURS[0]),
        ]


def ic_bars(title: str, note: str, values: pd.Series, colour: str = "") -> Chart:
    chart = figures.bars(title, note, values, ".3f", colour)
    chart.figure["layout"]["xaxis"] |= _IC
    return chart


def _ic_steps(title: str, note: str, values: pd.Series, across: str) -> Chart:
    axis = {**_IC, "rangemode": "tozero"}
    return figures.steps(title, note, {_RANK_IC: values}, across, hover=".3f", axis=axis)
