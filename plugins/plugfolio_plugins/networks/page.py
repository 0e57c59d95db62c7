"""A comparison in words and pictures."""

from typing import Any

import numpy as np
import pandas as pd

from plugfolio_plugins.figures import lines
from plugfolio_plugins.networks.comparison import FULL, MOST_EDGES_A_STOCK, Comparison
from plugfolio_plugins.networks.drawing import draw

_SCORES = {
    "homogeneity": "Maximal cliques in one sector",
    "louvain_sectors": "Louvain against the sectors",
    "louvain_full": "Louvain against the full graph",
    "spectral_sectors": "Spectral against the sectors, mean over k",
    "spectral_full": "Spectral against the full graph, mean over k",
    "edges_removed": "The same with edges removed",
    "subsets": "The same on subsets of the stocks",
}
_FACTS = {
    "edges": "Edges",
    "shortfall": "Edges short of the budget",
    "components": "Components",
    "least_degree": "Least degree",
    "most_degree": "Most degree",
    "louvain_clusters": "Louvain clusters, mean",
    "repeatability": "Agreement of odd and even days' clusters",
    "repeatability_p": "Its p-value",
}
_GRAPHS = {
    "pd": "the proportional degree graph, which gives a stock edges in proportion to its total "
    "similarity",
    "pmfg": "the planar maximally filtered graph, which keeps the strongest links that can be "
    "drawn without a crossing",
    "tmfg": "the triangulated maximally filtered graph, a planar graph that is grown a triangle "
    "at a time",
    "mst": "the minimum spanning tree, which joins all stocks by the fewest and strongest links",
}
_SIMILARITIES = {
    "nmi": "normalised mutual information (nmi)",
    "pearson": "Pearson correlation",
    "spearman": "Spearman rank correlation",
}
_NO_SECTOR = "No sector"
_LEVEL = 0.05
_MOST_LISTED = 10


def scores(comparison: Comparison) -> pd.DataFrame:
    """The paper's measures by graph, less those that this market cannot give. More is better."""
    return _by_graph(comparison, _SCORES).dropna(how="all")


def findings(comparison: Comparison) -> list[str]:
    """What was compared, how PD fares against the PMFG, and what limits the answer."""
    returns, summary = comparison.returns, comparison.summary
    sentences = [
        f"{returns.shape[1]:,} stocks over {len(returns):,} returns, {returns.index[0].date()} to "
        f"{returns.index[-1].date()}. Two stocks' similarity is the "
        f"{_SIMILARITIES[comparison.recipe.similarity]} of their returns."
    ]
    if len(comparison.left_out):
        counts = comparison.left_out["reason"].value_counts()
        listed = "; ".join(f"{reason}: {count:,}" for reason, count in counts.items())
        sentences.append(f"Left out ({listed}).")
    if {"pd", "pmfg"} <= set(comparison.networks):
        table = scores(comparison)
        lead = (table["PD"] - table["PMFG"]).dropna().round(3)
        sentences.append(
            f"Of {len(lead)} measures, PD scores higher on {(lead > 0).sum()} and the PMFG on "
            f"{(lead < 0).sum()}. The measures overlap, so this count is not a significance test."
        )
    if noisy := summary.index[summary["repeatability_p"] > _LEVEL].str.upper().tolist():
        sentences.append(
            f"The clusters of {', '.join(noisy)} may be noise: those of the odd days and those of "
            "the even days agree no better than chance."
        )
    if (unknown := comparison.sectors.isna()).all():
        sentences.append("No stock has a sector. Set `sectors` in the study to score against them.")
    elif unknown.any():
        sentences.append(
            f"Scores against sectors leave out the {unknown.sum():,} stocks with none."
        )
    if set(comparison.networks) - set(comparison.cliques["graph"]):
        sentences.append(f"Cliques are not counted above {MOST_EDGES_A_STOCK} edges a stock.")
    return sentences


def sections(comparison: Comparison) -> dict[str, dict[str, Any]]:
    """The page, as `plugfolio.render_page` takes it."""
    spectral, removal, subsets = comparison.spectral, comparison.removal, comparison.subsets
    gaps = comparison.eigengaps.query("k > 2").assign(graph=FULL)
    removed = removal.query("removed > 0")
    page = {
        "Summary": {
            "Findings": "\n".join(findings(comparison)),
            "The names": "\n".join(
                [
                    *(f"{_label(name)} is {_GRAPHS[name]}." for name in comparison.networks),
                    "The full graph links every pair. Louvain and spectral clustering are two "
                    "ways to split a graph into groups. A clique is a set of stocks that are all "
                    "linked to each other.",
                ]
            ),
            "Scores: a share of cliques, then adjusted Rand indices (1 is equal, 0 is chance)": (
                scores(comparison).round(3)
            ),
            "The graphs": _by_graph(comparison, _FACTS).drop(columns="Full graph").round(3),
        },
        "Networks": _drawings(comparison),
        "Cliques": {"Cliques whose stocks share a sector": _named(comparison.cliques.round(3))},
        "Spectral clusters": {
            "Agreement with the full graph": _curves(spectral, "full"),
            "Agreement with the sectors": _curves(spectral, "sectors"),
            f"Eigengaps of the full graph, which suggest k = {comparison.suggested_clusters}": (
                _curves(gaps, "gap", "Gap after eigenvalue k")
            ),
        },
        "Removed edges": {
            **{
                f"Agreement with the full graph, {share:.0%} of edges removed": _curves(
                    part, "full"
                )
                for share, part in removed.groupby("removed")
            },
            "Variance over the four states": _curves(
                comparison.removal_variance, "variance", "Variance of the index"
            ),
        },
        "Subsets of the stocks": {
            **{
                f"Agreement with the full graph, {share:.0%} of stocks kept": _curves(part, "full")
                for share, part in subsets.groupby("kept", sort=False)
            },
            "Share of cliques in one sector, by share of stocks kept": _subset_cliques(comparison),
        },
        "Stocks": _extremes(comparison),
    }
    return {
        heading: {title: exhibit for title, exhibit in exhibits.items() if len(exhibit)}
        for heading, exhibits in page.items()
    }


def _label(graph: str) -> str:
    return "Full graph" if graph == FULL else graph.upper()


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(graph=table["graph"].map(_label))


def _by_graph(comparison: Comparison, titles: dict[str, str]) -> pd.DataFrame:
    table = comparison.summary[list(titles)].astype(float).T
    return table.rename(index=titles, columns=_label).rename_axis(index="Measure", columns=None)


def _curves(table: pd.DataFrame, column: str, measure: str = "Adjusted Rand index") -> Any:
    by_k = _named(table).pivot_table(column, "k", "graph", sort=False)
    return {} if by_k.empty else lines(by_k.round(5), "Clusters, k", measure, "lines+markers")


def _drawings(comparison: Comparison) -> dict[str, Any]:
    drawings, names = {}, _names(comparison)
    for name, stocks in comparison.stocks.set_index("symbol").groupby("graph", sort=False):
        graph, label = comparison.networks[name], _label(name)
        places = comparison.layouts[name]
        # Numbered as in network-stocks.csv, and kept in that order.
        clusters = stocks["louvain"].astype("category").cat.rename_categories("cluster {}".format)
        drawings[f"{label} by Louvain cluster"] = draw(graph, places, clusters, names=names)
        drawings[f"Members of {label}'s clusters"] = _members(stocks, names)
        if stocks["sector"].notna().any():
            sectors = stocks["sector"].fillna(_NO_SECTOR)
            drawings[f"{label} by sector"] = draw(graph, places, sectors, _NO_SECTOR, names)
    return drawings


def _names(comparison: Comparison) -> pd.Series:
    """Each stock's symbol, followed by its company's name if the market has that."""
    market, symbols = comparison.market, comparison.returns.columns.to_series()
    if "name" not in market.labels:
        return symbols
    codes = market.array("name")[-1, market.positions(symbols)]
    return (symbols + " " + np.array([*market.labels["name"], ""], object)[codes]).str.strip()


def _members(stocks: pd.DataFrame, names: pd.Series) -> pd.DataFrame:
    rows = []
    for number, members in stocks.sort_values("degree", ascending=False).groupby("louvain"):
        sectors = members["sector"].value_counts()
        commonest = [f"{sector}: {count}" for sector, count in sectors.head(2).items()]
        listed = ", ".join(names[members.index])
        rows.append((number, len(members), members.index[0], ", ".join(commonest), listed))
    columns = ["Cluster", "Stocks", "Hub", "Main sectors", "Members, the best connected first"]
    return pd.DataFrame(rows, columns=columns)


def _subset_cliques(comparison: Comparison) -> pd.DataFrame:
    table = _named(comparison.subset_cliques).dropna()
    wide = table.pivot_table("share", ["cliques", "kept"], "graph", sort=False)
    return wide.round(3).reset_index().rename_axis(columns=None)


def _extremes(comparison: Comparison) -> dict[str, pd.DataFrame]:
    name = comparison.graphs[0]
    stocks = comparison.stocks.set_index("graph").loc[name].set_index("symbol")
    ranked = stocks.sort_values("peripherality", kind="stable").round(3)
    return {
        f"The most central in {_label(name)}": ranked.head(_MOST_LISTED),
        f"The most peripheral in {_label(name)}": ranked[::-1].head(_MOST_LISTED),
    }
