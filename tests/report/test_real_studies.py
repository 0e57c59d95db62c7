import re

import pandas as pd
import pytest

import plugfolio


def study_of(market, **settings):
    study = plugfolio.Study(
        market, statistics={"random_portfolios": 20, "bootstrap": 200}, **settings
    )
    study.add("momentum", "momentum")
    study.add("no-change", "no-change")
    return study


def page_of(result, folder):
    page = result.save(folder).read_text(encoding="utf-8").split("</main>")[0]
    assert not any(word in page for word in (">nan", "nan%", "inf%", ">None<", ">NaT"))
    return page


def test_the_report_is_written_with_no_display(tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    result = study_of(plugfolio.simulate(12, 600, events=True)).run(jobs=1)
    page = page_of(result, tmp_path)
    for title in ("Equity", "Against random portfolios", "Where skill is lost", "Sectors"):
        assert f"<h3>{title}</h3>" in page
    assert "on this simulated market" in page

    loaded = plugfolio.Result.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.metrics, result.metrics, check_exact=True)
    assert page_of(loaded, tmp_path) == page


@pytest.mark.parametrize(("symbols", "days"), [(1, 600), (6, 80)])
def test_one_symbol_or_forty_bars_still_make_a_page(tmp_path, symbols, days):
    page = page_of(study_of(plugfolio.simulate(symbols, days)).run(jobs=1), tmp_path)
    assert "n/a for IC" in page
    assert ("less than a year" in page) == (days == 80)


def test_a_sweep_says_how_its_winner_was_chosen(tmp_path):
    study = study_of(plugfolio.simulate(12, 600), strategy={"use": "top-k", "k": 2})
    result = study.sweep({"strategy.k": [2, 4]}, jobs=1)
    page = page_of(result, tmp_path)
    assert "It chose among 4 variants, using only their past." in page
    assert "<h2>Sweep</h2>" in page
    assert len(plugfolio.Result.load(tmp_path).tables["sweep"]) == 4


def test_a_sweep_over_two_models_names_both_in_its_tab(tmp_path):
    statistics = {"bootstrap": 0, "choose_every": 5}
    study = plugfolio.Study(plugfolio.simulate(8, 200), strategy="top-k", statistics=statistics)
    study.add("fast", "momentum").add("slow", {"use": "momentum", "days": 40})
    page = page_of(study.sweep({"strategy.k": [2, 3]}, jobs=1), tmp_path)
    assert set(re.search(r"Follows variants of: ([^.]*)", page)[1].split(", ")) == {"fast", "slow"}
