"""docs/backtrader-internals.md lists exactly the private backtrader names that we rely on."""

import ast
import re
from pathlib import Path

import backtrader as bt

import plugfolio

PAGE = Path(__file__).parents[2] / "docs" / "backtrader-internals.md"
PRIVATE = re.compile(r"\b_[A-Za-z]\w*")
# Names of ours, or of Python's, that backtrader happens to use too.
ALSO_OURS = {
    "_calendar",
    "_closed",
    "_dates",
    "_fields",
    "_fill",
    "_getframe",
    "_open",
    "_rows",
    "_signals",
    "_submit",
}


def names(node, own_members=False):
    """The attributes, methods, imports and one-word strings under `node`."""
    if isinstance(node, ast.ClassDef):
        own_members = not node.bases
    if isinstance(node, ast.FunctionDef) and node.args.args and node.args.args[0].annotation:
        # A mixin's method, whose `self` is backtrader's object.
        own_members = False
    match node:
        case ast.Attribute(value=ast.Name(id="self")) | ast.FunctionDef() if own_members:
            pass
        case ast.Attribute(attr=name) | ast.alias(name=name) | ast.Constant(value=str(name)):
            yield name
        case ast.FunctionDef(name=name, col_offset=indent) if indent:
            yield name
        case ast.keyword(arg=str(name)):
            yield name
    for child in ast.iter_child_nodes(node):
        yield from names(child, own_members)


def sources(package):
    return [path.read_text("utf-8") for path in Path(package.__file__).parent.rglob("*.py")]


def test_the_page_lists_each_private_name_that_is_used_and_no_other():
    theirs = set(PRIVATE.findall("".join(sources(bt)))) - ALSO_OURS
    adapters = [
        text
        for text in sources(plugfolio)
        if re.search(r"^(import|from) backtrader|\bcerebro\b", text, re.M)
    ]
    used = {name for text in adapters for name in names(ast.parse(text))} & theirs
    listing = PAGE.read_text("utf-8").partition("## Private names")[2].partition("## Techniques")[0]
    rows = [line.split("|")[1] for line in listing.splitlines() if line[:2] == "| "]
    assert {name for row in rows for name in PRIVATE.findall(row)} == used
