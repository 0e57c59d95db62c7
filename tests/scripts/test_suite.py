"""backtrader's own tests and samples print what they print on stock backtrader."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# What differs between any two runs: addresses, and a sample's own stopwatch.
CHANCE = re.compile(r"0x[0-9a-f]+|(?<=Time used:).*")


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = os.environ.get("PLUGFOLIO_TEST_SUITE")
    if not folder:
        pytest.skip(
            "set PLUGFOLIO_TEST_SUITE to a folder with backtrader's tests, samples and datas"
        )
    return shutil.copytree(folder, tmp_path_factory.mktemp("backtrader") / "suite")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
@pytest.mark.parametrize(
    ("pattern", "least_fast"), [("samples/*/*.py", 44), ("tests/test_*.py", 75)]
)
def test_every_script_prints_what_it_prints_on_stock(suite, pattern, least_fast):
    scripts = [
        path for path in sorted(suite.glob(pattern)) if "__main__" in path.read_text("latin-1")
    ]
    command = [sys.executable, Path(__file__).with_name("suite.py"), *scripts]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert len(found) == len(scripts) > 50
    for script, (stock, ours) in found.items():
        assert ours["status"] == stock["status"], f"{script}\n{stock['err']}\n{ours['err']}"
        assert CHANCE.sub("", ours["out"]) == CHANCE.sub("", stock["out"]), script
    loops = [set(ours["loops"].splitlines()) for _, ours in found.values()]
    fast = sum("fast" in taken for taken in loops)
    print(f"{pattern}: {fast} of {sum(map(bool, loops))} that run a Cerebro take the fast loop")
    assert fast >= least_fast
