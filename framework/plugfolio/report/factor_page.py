"""One offline page that ranks the factors of an analysis, and opens each."""

from typing import Any

import numpy as np
import pandas as pd

from plugfolio.evaluation.factor_screen import NEAR_COPY
from plugfolio.evaluation.factor_tables import SIGNIFICANT, FactorData
from plugfolio.report import figures
from plugfolio.report.blocks import Block, Prose, from_frame
from plugfolio.report.factor_charts import FactorCharts
from plugfolio.report.page import render
from plugfolio.result import formats

# The heading of each column of the ranking, and how it is written.
COLUMNS: dict[str, tuple[str, formats.Format]] = {
    "factor": ("Factor", str),
    "horizon": ("Horizon", formats.whole),
    "rank_ic": ("Rank IC", formats.correlation),
    "ic": ("IC", formats.correlation),
    "icir": ("ICIR", formats.ratio),
    "t": ("t", formats.ratio),
    "p_value": ("p, all trials", formats.p_value),
    "spread": ("Spread", formats.fine_percent),
    "net_spread": ("Net spread", formats.fine_percent),
    "turnover": ("Turnover", formats.whole_percent),
    "coverage": ("Coverage", formats.whole_percent),
    "steady_years": ("Steady years", formats.whole_percent),
    "cluster": ("Near copy of", str),
}
_MEANINGS = (
    "Rank IC is the mean daily rank correlation with the return from the next fill, and ICIR is "
    "that over its deviation. A negative one is as useful, with its sign turned.",
    "t allows for the overlap of labels. p is the chance of so strong a result among all the "
    "trials, if no factor had skill.",
    "Spread is the top fifth's return less the bottom's, over one horizon. Net spread trades it "
    "the way of the IC, and pays commission, taxes and slippage on both sides. It leaves out price "
    "limits, lots and the cost of borrowing, which a study applies.",
    "Turnover is the share of those two fifths that is replaced each horizon. Steady years are "
    "those in which the IC had its usual sign.",
)
_MOST_MAPPED = 30
_MOST_NEIGHBOURS = 3
# The page shares out this many dates among the curves, within the two bounds.
_POINTS, _FEWEST_POINTS, _MOST_POINTS = 50_000, 40, 400


def period(data: FactorData) -> str:
    first, last = map(formats.moment, data.dates[[0, -1]])
    return f"{formats.counted(len(data.measures), 'factor')}, {first} to {last}"


def findings(data: FactorData) -> tuple[str, str]:
    """A headline, and what stands behind it."""
    passed = data.ranking[data.ranking["p_value"] < SIGNIFICANT]
    tried = (
        f"That allows for {formats.counted(data.trials, 'trial')} of a factor at a horizon on this "
        f"market, at the {SIGNIFICANT:.0%} level."
    )
    if passed.empty:
        return "No factor's IC is beyond luck.", tried
    significant = data.figures[data.figures["p_value"] < SIGNIFICANT]
    paying = significant.loc[significant["net_spread"] > 0, "factor"].nunique()
    if len(passed) == 1:
        return (
            f"{passed['factor'].iloc[0]} has an IC beyond luck.",
            f"{tried} It keeps {'a' if paying else 'no'} spread after costs.",
        )
    heads = (passed["cluster"] == passed["factor"]).sum()
    return (
        f"{len(passed):,} of {len(data.ranking):,} factors have an IC beyond luck.",
        f"{tried} They form {formats.counted(heads, 'cluster')}, and a spread is left after costs "
        f"for {paying:,} of them, at some horizon.",
    )


def render_factors(data: FactorData) -> str:
    points = np.clip(_POINTS // len(data.figures), _FEWEST_POINTS, _MOST_POINTS)
    drawing, ranking = FactorCharts(data, int(points)), data.ranking
    copies = ranking["cluster"].where(ranking["cluster"] != ranking["factor"], "")
    first = ranking["factor"].iloc[0]
    own = data.figures[data.figures["factor"] == first]
    sections: dict[str, list[Block]] = {
        "Ranking": [
            _table(
                ranking.assign(cluster=copies),
                "Each factor at its strongest horizon. Click a row to open, a heading to sort.",
            ),
            Prose("", _MEANINGS),
        ],
        "One factor": [
            _table(own.drop(columns="factor")),
            *drawing.charts(first, data.horizons[0]),
        ],
        "Likeness": _likeness(data),
        "Notes": [Prose("", data.notes)],
    }
    headline, summary = findings(data)
    return render(
        "factors.html",
        sections,
        title="Factors",
        period=period(data),
        headline=headline,
        summary=summary,
        horizons=data.horizons,
        factors=_details(data, drawing),
    )


def _table(frame: pd.DataFrame, note: str = "") -> Block:
    shown = frame[[column for column in COLUMNS if column in frame]]
    shown = shown.rename(columns=lambda column: COLUMNS[column][0]).reset_index(drop=True)
    return from_frame("", shown, dict(COLUMNS.values()), most_rows=len(shown), note=note)


def _details(data: FactorData, drawing: FactorCharts) -> list[dict[str, Any]]:
    """What the page shows of each factor when it is opened, in the order of the ranking."""
    columns = [column for column in COLUMNS if column in data.figures][1:]
    rows: dict[str, list[list[str]]] = {name: [] for name in data.measures}
    for row in data.figures.to_dict("records"):
        rows[row["factor"]].append([COLUMNS[column][1](row[column]) for column in columns])
    details = []
    for name, horizon in zip(data.ranking["factor"], data.ranking["horizon"], strict=True):
        others = data.correlation[name].drop(name).dropna()
        nearest = others[others.abs().nlargest(_MOST_NEIGHBOURS).index]
        series = {
            str(bars): [list(map(figures.rounded, chart)) for chart in drawing.series(name, bars)]
            for bars in data.horizons
        }
        details.append(
            {
                "name": name,
                "horizon": horizon,
                "formula": data.formulas.get(name, ""),
                "nearest": ", ".join(f"{other} ({value:.2f})" for other, value in nearest.items()),
                "rows": rows[name],
                "series": series,
            }
        )
    return details


def _likeness(data: FactorData) -> list[Block]:
    ranking = data.ranking.dropna(subset="rank_ic")
    if len(ranking) < 2:
        return []
    is_head = ranking["cluster"] == ranking["factor"]
    shown = ranking[is_head] if len(ranking) > _MOST_MAPPED else ranking
    names = shown["factor"].iloc[:_MOST_MAPPED].to_list()
    note = "The mean daily rank correlation"
    note += "." if len(names) == len(ranking) else ", of the strongest that are no near copies."
    chart = figures.heat_map(
        "Correlation", note, data.correlation.loc[names, names].rename_axis(None)
    )
    chart.half = False
    copies = ranking[~is_head].groupby("cluster")["factor"].agg(", ".join)
    clusters = copies.reindex(ranking.loc[is_head, "factor"]).dropna()
    table = pd.DataFrame({"Strongest": clusters.index, "Near copies": clusters.to_numpy()})
    note = f"A near copy correlates by {NEAR_COPY} or more, of either sign, with a stronger factor."
    return [chart, from_frame("Clusters", table, most_rows=len(table), note=note)]
