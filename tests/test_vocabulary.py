"""The glossary's rule that no type name has two meanings."""

import ast
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent


def type_names(file):
    for node in ast.parse(file.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            line = ast.unparse(node)
            if (alias := re.match(r"_?[A-Z][a-z]\w*\b(?= =|:)", line)) and "TypeVar(" not in line:
                yield alias[0]


def test_no_type_name_is_defined_twice():
    files = defaultdict(list)
    for root in ("framework", "plugins", "strategies"):
        for file in (ROOT / root).rglob("*.py"):
            for name in type_names(file):
                files[name.lstrip("_")].append(file.name)

    assert {"Market", "Floats"} <= files.keys()
    assert {name: where for name, where in files.items() if len(where) > 1} == {}
