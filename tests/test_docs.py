"""Runs every snippet in the docs, page by page, and every example.

A block with `title="NAME"` is saved as that file, and not run. The lines of an `output` block must
appear, in order, in what the block before it printed; "..." stands for any text.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import pandas as pd
import pytest

import plugfolio
from plugfolio.cli.samples import copy_sample_prices
from tests.tables import long_table

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# The other papers' examples are run, and their pages read, by their methods' tests.
SCRIPTS = sorted([*ROOT.glob("examples/*_strategy.py"), *ROOT.glob("examples/paper_[ce].py")])
STUDIES = sorted(p for p in (ROOT / "examples").rglob("*.toml") if p.name != "pyproject.toml")
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n((?s:.*?))^```', re.MULTILINE)
MODEL = '[models.momentum]\nforecaster = "momentum"\n'


def named(path):
    return path.relative_to(ROOT).as_posix()


def write_sample_files():
    """The files that the pages speak of as the reader's own."""
    market = plugfolio.simulate(24, 520, pairs=2, events=True)
    prices, symbols = long_table(market), list(market.symbols)
    prices.to_csv("prices.csv", index=False)
    tables = {
        "index": {"date": market.dates, "close": market.benchmark},
        "membership": {"symbol": symbols, "start_date": "2015-01-01", "end_date": ""},
        "sectors": {"symbol": symbols, "sector": market.frame("sector").iloc[0]},
        "scores": prices[["date", "symbol"]].assign(score=prices["close"] / prices["open"]),
        "holdings": {"symbol": symbols[:2], "shares": 100},
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_csv(f"{name}.csv", index=False)
    Path("study.toml").write_text(f'data = "prices.csv"\n{MODEL}')


def run_study(text, cli):
    """A fragment is completed to a whole study, which later commands on its page then use."""
    keys = tomllib.loads(text)
    head = "" if "data" in keys else 'data = "prices.csv"\n'
    Path("study.toml").write_text(head + text + ("" if "models" in keys else MODEL))
    finished = cli("run", "study.toml", "--out", "checked")
    assert finished.status == 0, text + finished.err


def run_commands(text, cli):
    printed = ""
    for program, *arguments in filter(None, (shlex.split(c, True) for c in text.splitlines())):
        if program == "plugfolio" and arguments[0] not in ("demo", "fetch"):
            finished = cli(*arguments)
            # A page may show a command failing, and then says so beside it.
            assert bool(finished.status) == ("# fails" in text), f"{arguments}: {finished.err}"
            printed += finished.out + finished.err
        elif program == "pytest":
            subprocess.run([sys.executable, "-m", "pytest", *arguments], check=True)
        else:
            # Installing, downloading, the demo and the examples have tests of their own.
            assert re.fullmatch(r"make|plugfolio|pip|python3?|py|export", program), program
    return printed


def assert_shown(expected, printed):
    rest = " ".join(printed.split())
    for piece in re.split(r"\n|\.\.\.", expected):
        piece = " ".join(piece.split())
        assert piece in rest, f"{piece!r} is not in:\n{printed}"
        rest = rest.partition(piece)[2] if piece else rest


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_a_pages_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_a_pages_snippets_run(page, cli, monkeypatch, capsys):
    write_sample_files()
    script = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, script.__name__, script)
    printed = ""
    for language, file, text in BLOCK.findall(page.read_text("utf-8")):
        assert file or language in ("python", "toml", "sh", "text", "output")
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text, "utf-8")
        elif language == "python":
            exec(compile(text, named(page), "exec"), vars(script))
            printed = capsys.readouterr().out
        elif language == "toml":
            run_study(text, cli)
        elif language == "sh":
            printed = run_commands(text, cli)
        elif language == "output":
            assert_shown(text, printed)


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r"^::: plugfolio\.(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(plugfolio.__all__)


def test_the_notebook_runs():
    names = {}
    for cell in json.loads((ROOT / "docs/notebook.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["analysis"].summary.set_index(["factor", "horizon"]).loc["yesterday", 1]["t"] > 3


@pytest.mark.parametrize("script", SCRIPTS, ids=named)
def test_an_example_script_runs(script, tmp_path):
    is_paper = script.name.startswith("paper_")
    arguments = ["--quick", "--out", "."] if is_paper else []
    command = [sys.executable, script, *arguments]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert finished.returncode == 0, finished.stderr
    assert (tmp_path / f"{script.stem}.html").exists() if is_paper else finished.stdout


@pytest.mark.parametrize("study", STUDIES, ids=named)
def test_an_example_study_runs_on_the_demos_prices(study, cli):
    shutil.copytree(ROOT / "examples", "examples")
    Path("out/demo").mkdir(parents=True)
    copy_sample_prices(Path("out/demo/prices.csv.gz"))

    finished = cli("run", named(study), "--out", "result", "--jobs", "1")

    assert finished.status == 0, finished.err
    models = tomllib.loads(study.read_text())["models"]
    assert list(pd.read_csv("result/metrics.csv")["name"]) == [*models, "buy-and-hold"]
