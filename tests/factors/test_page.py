"""The command, and its page in a real browser."""

from pathlib import Path

import pandas as pd
import pytest

import plugfolio
from tests.report import browsers

MARKUP = '</script><b id="bold">x</b>'
STUDY = """
data = "prices.csv"
adjusted = "none"
features = ["reversal", "KMID"]
label = "later"
horizon = 3
[formulas]
reversal = "-delta(close, 5) / close"
"=calm" = "-stddev(returns, 20)"
later = "delay(close, -3) / close"
"""


def test_the_command_analyses_features_and_formulas_but_not_labels(cli):
    market = plugfolio.simulate(12, 150)
    prices = pd.DataFrame({name: market.frame(name).stack() for name in ("open", "close")})
    prices.to_csv("prices.csv")
    Path("study.toml").write_text(STUDY)
    finished = cli("factors", "study.toml", "--out", "found", "--end", "2015-06-30")
    assert finished.status == 0, finished.err
    assert "3 factors, 2015-01-05 to 2015-06-30" in finished.out
    summary = pd.read_csv("found/factor-summary.csv")
    assert summary["factor"].unique().tolist() == ["reversal", "'=calm", "KMID"]
    assert summary["horizon"].unique().tolist() == [1, 3, 5, 20]
    expected = plugfolio.factors(market, "KMID", [1, 3, 5, 20], end="2015-06-30").summary
    assert summary["rank_ic"][-4:].to_list() == pytest.approx(expected["rank_ic"].to_list())
    assert cli("factors", "study.toml", "--horizons", "1,x").status == 2


def test_the_page_sorts_and_opens_each_factor_and_keeps_names_as_text(tmp_path):
    texts = {"trend": "returns", MARKUP: "stddev(returns, 9)", "volume": "volume / adv20"}
    analysis = plugfolio.factors(plugfolio.simulate(20, 300, trend=0.2), texts)
    with browsers.chromium() as browser:
        tab = browsers.ChromiumTab(browser)
        tab.open(analysis.save(tmp_path))
        names = '[...document.querySelectorAll("#section-1 td:first-child")]'
        assert (
            tab.ask(f"{names}.map(cell => cell.textContent)")
            == analysis.ranking["factor"].to_list()
        )
        tab.click('document.querySelector("#section-1 th")')
        assert tab.ask(f"{names}.map(cell => cell.textContent)") == sorted(texts)
        tab.click(f"{names}[0]")
        assert tab.ask('document.querySelector("#chooser pre").textContent') == texts[MARKUP]
        drawn = tab.ask('document.querySelector("[aria-label=Decay]").data[0].y')
        assert drawn == pytest.approx(analysis.decay.loc[MARKUP].to_list(), rel=1e-4)
        assert tab.ask('document.getElementById("bold")') is None
        assert tab.complaints == []
