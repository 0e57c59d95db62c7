"""A sweep's section: how the variants did, by parameter, and how far to trust the best."""

from itertools import combinations, islice

import numpy as np
import pandas as pd

from plugfolio.report import figures, tables
from plugfolio.report.blocks import COLOURS, INK, MUTED, Block, Chart, Pen, Prose, Table
from plugfolio.report.view import ResultView
from plugfolio.result.formats import anything, chance, counted, ratio
from plugfolio.result.record import SweepRecord

_BINS = 24
_MOST_HEAT_MAPS = 6
_MOST_CURVES = 8
_MOST_DOTS = 1_000
_ROWS_IN_SUMMARY = 6
_BEST = Pen("through the best", COLOURS[1], "solid")
_MEDIAN = Pen("median", COLOURS[0], "solid")
_HOLDING = Pen("buy-and-hold on these dates", INK, "dash")


def section(view: ResultView) -> list[Block]:
    if (sweep := view.result.record.sweep) is None:
        return []
    facts = {
        "Best in hindsight, which nobody could have known to pick": sweep.best_in_hindsight,
        "The latest choice, made on the past alone": sweep.latest_choice,
        "Variants that failed": sweep.failed,
    }
    grids = _grids(view)
    curves = (_curve(grid, parameter) for grid in grids for parameter in grid.parameters)
    maps = (_heat_map(grid, pair) for grid in grids for pair in combinations(grid.parameters, 2))
    choices = view.result.tables.get("selection", pd.DataFrame()).iloc[::-1]
    best = _variants_table(view, "The best variants in hindsight", _ROWS_IN_SUMMARY)
    best.role = "summary-only"
    return [
        Prose("", [f"{label}: {fact}." for label, fact in facts.items() if fact]),
        Prose("Could the best be luck?", [_overfitting(sweep)], half=True),
        Prose("A plateau or a spike?", [*filter(None, map(_neighbourhood, grids))], half=True),
        variants(view),
        *islice(curves, _MOST_CURVES),
        *islice(maps, _MOST_HEAT_MAPS),
        best,
        _variants_table(view, "Variants, by Sharpe ratio in hindsight", tables.MANY_ROWS),
        tables.listing(view, "Walk-forward choices, the latest first", choices, "selection"),
    ]


def variants(view: ResultView) -> Chart:
    sweep, title = view.result.record.sweep, "Sharpe ratios of the variants"
    ratios = view.result.tables["sweep"]["sharpe"].dropna() if sweep else pd.Series()
    if sweep is None or ratios.empty:
        return Chart(title, figures.figure([], {}))
    holding = _holding(sweep)
    edges = np.histogram_bin_edges(ratios, _BINS)
    if np.isfinite(holding):
        # With an edge at the mark, no bar mixes variants that beat it with those that did not.
        width = edges[1] - edges[0]
        edges = np.append(edges, edges[-1] + width) - (edges[0] - holding) % width
    counts, _ = np.histogram(ratios, edges)
    traces = [
        {
            "type": "bar",
            "x": (edges[1:] + edges[:-1]) / 2,
            "y": counts,
            "marker": {"color": MUTED},
            "showlegend": False,
            "hovertemplate": "%{y} near %{x:.2f}<extra></extra>",
        }
    ]
    note, legend = "How many variants reached each ratio, in hindsight.", []
    if np.isfinite(holding):
        mark = {"x": [holding, holding], "y": [0, counts.max()], "mode": "lines"}
        traces.append(figures.trace(_HOLDING, "%{x:.2f}", width=2.5) | mark)
        legend = [_HOLDING]
        note += (
            f" {(ratios > holding).sum():,} of {len(ratios):,} beat buy-and-hold's "
            f"{ratio(holding)} over the variants' own dates, which begin before the verdict's."
        )
        if others := sweep.variants - sweep.failed - sweep.rivals:
            note += f" {others:,} of them have other costs, dates or data than that mark."
    layout = {"xaxis": {"title": {"text": "Sharpe ratio"}}, "bargap": 0.08}
    return Chart(title, figures.figure(traces, layout), legend, note=note)


def by_parameter(view: ResultView) -> Chart:
    """The first heat map of the best model, or its curve if only one parameter was swept."""
    for grid in _grids(view):
        if len(grid.parameters) > 1:
            return _heat_map(grid, (grid.parameters[0], grid.parameters[1]))
        if grid.parameters:
            return _curve(grid, grid.parameters[0])
    return Chart("", figures.figure([], {}))


class _ModelGrid:
    """The variants of one model. `steps` has each one's position along each parameter."""

    def __init__(self, rows: pd.DataFrame, sweep: SweepRecord) -> None:
        self.sharpe, self.holding = rows["sharpe"], _holding(sweep)
        self.model = rows["model"].iloc[0]
        self.of_model = f", for {self.model}" if len(sweep.models) > 1 else ""
        swept = [name for name in sweep.parameters if rows[name].nunique() > 1]
        self.parameters = [name.removeprefix(f"models.{self.model}.") for name in swept]
        self.labels: dict[str, list[str]] = {}
        self.steps = pd.DataFrame(index=rows.index)
        for name, (_, column) in zip(self.parameters, rows[swept].items(), strict=True):
            # Numbers go in order of size, and anything else in the order of the grid.
            self.steps[name], values = column.factorize(sort=column.dtype.kind in "iuf")
            self.labels[name] = [_label(value) for value in values]
        # The study's own best shares its costs and dates; a cheaper variant is not a choice.
        named = rows.index[rows["variant"] == sweep.best_in_hindsight]
        self.best = named[0] if len(named) else self.sharpe.idxmax()
        self.apart = self.steps - self.steps.loc[self.best]

    def through_best(self, *free: str) -> pd.DataFrame:
        """The variants that differ from the best in the `free` parameters alone."""
        alike = (self.apart.drop(columns=list(free)) == 0).all(axis=1)
        return self.steps.assign(sharpe=self.sharpe)[alike]

    def held(self, *free: str) -> str:
        """The other parameters' values in the best variant, in words."""
        best = self.steps.loc[self.best]
        others = [name for name in self.parameters if name not in free]
        return ", ".join(f"{name} = {self.labels[name][best[name]]}" for name in others)


def _grids(view: ResultView) -> list[_ModelGrid]:
    """The best model's first."""
    if (sweep := view.result.record.sweep) is None:
        return []
    by_model = view.result.tables["sweep"].groupby("model", observed=True)
    grids = [_ModelGrid(rows, sweep) for _, rows in by_model if rows["sharpe"].notna().any()]
    return sorted(grids, key=lambda grid: -grid.sharpe[grid.best])


def _curve(grid: _ModelGrid, parameter: str) -> Chart:
    labels = np.array(grid.labels[parameter], object)

    def along(sharpe: pd.Series) -> pd.Series:
        return sharpe.reindex(range(len(labels))).set_axis(labels)

    sliced = along(grid.through_best(parameter).groupby(parameter)["sharpe"].max())
    if len(grid.parameters) > 1:
        median = along(grid.sharpe.groupby(grid.steps[parameter]).median())
        curves = {_BEST: sliced, _MEDIAN: median}
        note = f"Each dot is a variant. The best has {grid.held(parameter)}."
    else:
        curves, note = {_BEST._replace(name=str(grid.model)): sliced}, ""
    if np.isfinite(grid.holding):
        curves[_HOLDING] = pd.Series(grid.holding, labels)
    title = f"Sharpe ratio by {parameter}{grid.of_model}"
    chart = figures.steps(title, note, curves, parameter, hover=".2f", axis={})
    dots = grid.sharpe.sort_values().iloc[:: len(grid.sharpe) // _MOST_DOTS + 1]
    cloud = {
        "x": labels[grid.steps.loc[dots.index, parameter]].tolist(),
        "y": dots.to_numpy().round(3),
        "mode": "markers",
        "marker": {"color": MUTED, "size": 5, "opacity": 0.7},
        "hoverinfo": "skip",
        "showlegend": False,
        "zorder": -1,
    }
    chart.figure["data"] += figures.figure([cloud], {})["data"]
    return chart


def _heat_map(grid: _ModelGrid, pair: tuple[str, str]) -> Chart:
    down, across = (pd.Index(grid.labels[name], name=name) for name in pair)
    cells = grid.through_best(*pair).groupby(list(pair))["sharpe"].max().unstack()
    cells = cells.reindex(index=range(len(down)), columns=range(len(across)))
    note = f"Blue is above the median variant's {ratio(grid.sharpe.median())}, and orange below."
    if held := grid.held(*pair):
        note += f" Every cell is one variant, with {held} as in the best."
    return figures.heat_map(
        f"Sharpe ratio by {pair[0]} and {pair[1]}{grid.of_model}",
        note,
        cells.set_axis(down).set_axis(across, axis=1),
        middle=grid.sharpe.median(),
    )


def _neighbourhood(grid: _ModelGrid) -> str:
    neighbours = grid.sharpe[grid.apart.abs().sum(axis=1) == 1].dropna()
    best, usual, near = grid.sharpe[grid.best], grid.sharpe.median(), neighbours.median()
    if neighbours.empty or best <= usual:
        return ""
    if len(neighbours) == grid.sharpe.count() - 1:
        reading = "The grid is too small to tell a plateau from a spike."
    elif near - usual >= (best - usual) / 2:
        reading = "They keep half of its edge or more: a plateau, where exact values matter less."
    else:
        reading = "They keep under half of its edge: a spike, which is more often luck."
    return (
        f"The best variant of {grid.model} has a Sharpe ratio of "
        f"{ratio(best)}, against a median of {ratio(usual)}. One step away in one parameter, the "
        f"median of {counted(len(neighbours), 'neighbour')} is {ratio(near)}. {reading}"
    )


def _overfitting(sweep: SweepRecord) -> str:
    if sweep.pbo is None or np.isnan(sweep.pbo):
        return (
            "The probability of backtest overfitting could not be estimated: it needs 32 bars, "
            "and variants that differ in more than costs, dates or data."
        )
    return (
        f"The probability of backtest overfitting is {chance(sweep.pbo)}. The history was split "
        "into two halves in thousands of ways. This is how often the variant that did best in one "
        "half did no better than the median variant in the other. Near 0%, the best stays good. "
        "At 50% or more, picking the best is no better than picking blind."
    )


def _variants_table(view: ResultView, title: str, most_rows: int) -> Table:
    rows = view.result.tables["sweep"].sort_values("sharpe", ascending=False)
    # A variant's name only repeats its model and its parameters.
    rows = rows.drop(columns="variant").dropna(axis=1, how="all")
    return tables.listing(view, title, rows, "sweep", most_rows=most_rows)


def _holding(sweep: SweepRecord) -> float:
    """Buy-and-hold's Sharpe ratio over the variants' dates; NaN if it was not recorded."""
    sharpe = sweep.buy_and_hold.get("sharpe")
    return np.nan if sharpe is None else sharpe


def _label(value: object) -> str:
    return f"{value:,.10g}" if isinstance(value, float) else anything(value)
