"""One HTML file that needs no network: the report's frame, also lent to plugins and examples."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from plugfolio.report.blocks import COLOURS, Block, from_exhibit
from plugfolio.result import strict_json

_MOST_ROWS = 1000


def render_page(title: str, sections: Mapping[str, Mapping[str, Any]]) -> str:
    """A page in the report's look, from {heading: {title: DataFrame, string or plotly figure}}.

    All text stays text. In a figure's labels only <br> keeps its meaning.
    """
    blocks = {
        heading: [from_exhibit(name, exhibit, _MOST_ROWS) for name, exhibit in exhibits.items()]
        for heading, exhibits in sections.items()
    }
    return render("page.html", blocks, title=title)


def render(template: str, sections: Mapping[str, Sequence[Block]], **context: object) -> str:
    filled = {heading: blocks for heading, blocks in sections.items() if any(blocks)}
    return _templates().get_template(template).render(sections=filled, **context)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("plugfolio.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies |= {"json.dumps_function": strict_json.dumps, "json.dumps_kwargs": {}}
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.globals |= {"asset": _asset, "colours": COLOURS}
    return environment


def _asset(package: str, path: str) -> Markup:
    return Markup(files(package).joinpath(path).read_text(encoding="utf-8"))
