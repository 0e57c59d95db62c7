"""From a market to a network: the steps that the filter, the feature and the command share."""

from dataclasses import dataclass
from typing import Annotated, Literal

import networkx as nx
import numpy as np
import pandas as pd
from pydantic import Field

import plugfolio
from plugfolio_plugins.networks.greedy import MOST_EDGES, mst, proportional_degree
from plugfolio_plugins.networks.matrix import Matrix
from plugfolio_plugins.networks.planar import pmfg, tmfg
from plugfolio_plugins.networks.similarity import Binning, Bins, nmi, pearson, spearman

GRAPHS = {"pd": proportional_degree, "pmfg": pmfg, "tmfg": tmfg, "mst": mst}
GraphName = Literal["pd", "pmfg", "tmfg", "mst"]
FEWEST_STOCKS = 4
FEWEST_DAYS = 20
# Chance alone raises the NMI of a short history, which would put new listings at the centre.
_LEAST_COVERAGE = 0.8


@plugfolio.checked
@dataclass(kw_only=True)
class Recipe:
    """How a network is built from the last `window` daily returns.

    `bins` and `binning` are those of `nmi`; `edges` is the budget of the "pd" graph.
    """

    graph: GraphName = "pd"
    similarity: Literal["nmi", "pearson", "spearman"] = "nmi"
    window: Annotated[int, Field(ge=FEWEST_DAYS)] = 250
    bins: Bins = None
    binning: Binning = "width"
    edges: Annotated[int, Field(ge=1, le=MOST_EDGES)] | None = None

    def __post_init__(self) -> None:
        if self.similarity != "nmi" and (self.bins is not None or self.binning != "width"):
            raise plugfolio.InputError('`bins` and `binning` apply only to the similarity "nmi".')
        if self.edges is not None and self.graph != "pd":
            raise plugfolio.InputError('`edges` applies only to the graph "pd".')

    def sample(self, market: plugfolio.Market, row: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Log returns up to `row` of the stocks that can join its network, and why others cannot.

        Raises Abstain where too few can.
        """
        market = market.window(max(0, row - self.window), row + 1)
        # A gap leaves the next return unknown too, since that one spans several days.
        returns = np.diff(np.log(market.array("close")), axis=0)
        days = np.isfinite(returns).sum(axis=0)
        eligible = market.eligible[-1]
        needed = max(FEWEST_DAYS, _LEAST_COVERAGE * days.max(where=eligible, initial=0))
        highest = np.fmax.reduce(returns, axis=0, initial=-np.inf)
        lowest = np.fmin.reduce(returns, axis=0, initial=np.inf)
        faults = {
            "not a member on the last day": ~market.array("member")[-1],
            "did not trade on the last day": ~eligible,
            "too few returns in the window": days < needed,
            "constant returns": highest - lowest < 1e-12,
        }
        reasons = pd.Series(
            np.select(list(faults.values()), list(faults), ""),
            pd.Index(market.symbols, name="symbol"),
        )
        usable = (reasons == "").to_numpy()
        if usable.sum() < FEWEST_STOCKS:
            raise plugfolio.Abstain(
                f"a network needs {FEWEST_STOCKS} stocks that trade that day and have moved over "
                f"at least {FEWEST_DAYS} returns"
            )
        table = pd.DataFrame(returns[:, usable], market.dates[1:], reasons.index[usable])
        return table, reasons[~usable].to_frame("reason")

    def measure(self, returns: pd.DataFrame) -> pd.DataFrame:
        """The similarity matrix. A negative correlation counts as none."""
        if self.similarity == "nmi":
            return nmi(returns, self.bins, self.binning)
        correlate = pearson if self.similarity == "pearson" else spearman
        return correlate(returns).clip(lower=0)

    def join(self, similarity: pd.DataFrame | Matrix) -> nx.Graph:
        if self.graph == "pd":
            return proportional_degree(similarity, self.edges)
        return GRAPHS[self.graph](similarity)

    def network(self, market: plugfolio.Market, row: int) -> nx.Graph:
        """The graph as it is known at the close of `row`."""
        returns, _ = self.sample(market, row)
        return self.join(self.measure(returns))
