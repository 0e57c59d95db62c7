"""docs/backtrader-internals.md lists exactly the private backtrader names that we rely on."""

import ast
import re
from pathlib import Path

import backtrader as bt

import plugfolio

PAGE = Path(__file__).parents[2] / "docs" / "backtrader-internals.md"
PRIVATE = re.compile(r"\b_[A-Za-z]\w*")
# Members of our own classes that share a name with something unrelated in backtrader.
ALSO_OURS = {"_calendar", "_closed", "_fill", "_open", "_signals", "_submit"}


def names(node, own_members=False):
    """The attributes, methods, imports and one-word strings under `node`."""
    if isinstance(node, ast.ClassDef):
        own_members = not node.bases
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
        text for text in sources(plugfolio) if re.search("^(import|from) backtrader", text, re.M)
    ]
    used = {name for text in adapters for name in names(ast.parse(text))} & theirs
    rows = [line.split("|")[1] for line in PAGE.read_text("utf-8").splitlines() if line[:2] == "| "]
    assert {name for row in rows for name in PRIVATE.findall(row)} == used
