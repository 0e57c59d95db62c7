"""`plugfolio network`. The help screen imports this module, so the work is imported late."""

from pathlib import Path
from typing import Annotated, Any

import typer

import plugfolio

_PAGE = "network.html"
_TABLES = (
    "summary",
    "stocks",
    "edges",
    "similarity",
    "left_out",
    "cliques",
    "spectral",
    "eigengaps",
    "removal",
    "removal_variance",
    "subsets",
    "subset_cliques",
)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def network(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A study file, models optional.")],
    out: Annotated[Path, _option("DIR", "The folder for the tables and the page.")] = Path("out"),
    graph: Annotated[
        list[str] | None, _option("NAME", "pd, pmfg, tmfg or mst; may be repeated. Default: all.")
    ] = None,
    similarity: Annotated[str, _option("NAME", "nmi, pearson or spearman.")] = "nmi",
    window: Annotated[int, _option("N", "Returns to use, up to the study's end.")] = 1013,
    bins: Annotated[int | None, _option("N", "Bins for nmi. Default: up to 20, by window.")] = None,
    binning: Annotated[str, _option("NAME", "Bins of equal width or count.")] = "width",
    edges: Annotated[int | None, _option("N", "The edge budget of pd. Default: 3n - 6.")] = None,
    most_clusters: Annotated[int, _option("N", "The largest k on the curves.")] = 20,
    seeds: Annotated[int, _option("N", "Louvain runs to average.")] = 20,
    edge_draws: Annotated[int, _option("N", "Draws for each share of edges removed.")] = 10,
    subset_draws: Annotated[int, _option("N", "Draws for each share of stocks kept.")] = 3,
) -> None:
    """Compare correlation networks and their clusters."""
    from plugfolio_plugins.networks import page
    from plugfolio_plugins.networks.comparison import Comparison
    from plugfolio_plugins.networks.recipe import GRAPHS, Recipe

    measure: dict[str, Any] = {"similarity": similarity, "bins": bins, "binning": binning}
    recipe = Recipe(**measure, window=window, edges=edges)
    graphs: Any = graph or tuple(GRAPHS)
    loaded = plugfolio.Study.from_file(study)
    comparison = Comparison(
        loaded.market,
        recipe,
        graphs=graphs,
        most_clusters=most_clusters,
        seeds=seeds,
        edge_draws=edge_draws,
        subset_draws=subset_draws,
        seed=loaded.settings.seed,
    )

    def write_table(path: Path) -> None:
        plugfolio.write_csv(getattr(comparison, tables[path.name]), path)

    def write_page(path: Path) -> None:
        title = f"Networks of {Path(study).stem}"
        path.write_text(plugfolio.render_page(title, page.sections(comparison)), encoding="utf-8")

    # The tables are computed as they are written, so an unusable folder is refused before the work.
    tables = {f"network-{name.replace('_', '-')}.csv": name for name in _TABLES}
    plugfolio.write_folder(out, {**dict.fromkeys(tables, write_table), _PAGE: write_page})
    typer.echo(
        page.scores(comparison).to_string(
            float_format="{:.3f}".format, na_rep="-", index_names=False
        )
    )
    typer.echo("\n".join(["", *page.findings(comparison), f"Wrote {Path(out) / _PAGE}"]))
