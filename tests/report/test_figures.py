import empyrical
import numpy as np
import pandas as pd
import pytest

from plugfolio import InputError, render_page
from plugfolio.report.figures import thin
from plugfolio.report.sections import render_report
from plugfolio.report.tables import calendar_returns
from plugfolio.result.record import RunRecord
from tests.report.made_up import AWKWARD, made_up


def line(result, chart, name):
    return next(trace for trace in result.plot(chart).data if trace.name == name)


def test_the_curves_agree_with_empyrical():
    result = made_up(bars=400)
    result.record.risk_free = 0.03
    returns = result.equity["ridge"].pct_change().dropna()
    rolling = empyrical.roll_sharpe_ratio(returns, 100, risk_free=1.03 ** (1 / 252) - 1)
    np.testing.assert_allclose(line(result, "rolling-sharpe", "ridge").y, rolling, rtol=1e-4)
    worst = min(line(result, "drawdown", "ridge").y)
    assert worst == pytest.approx(empyrical.max_drawdown(returns), rel=1e-4)
    ends = result.equity.iloc[-1]
    excess = ends["ridge"] / ends["buy-and-hold"] - 1
    assert line(result, "excess", "ridge").y[-1] == pytest.approx(excess, rel=1e-4)


def test_calendar_returns_by_hand():
    dates = pd.to_datetime(["2019-12-31", "2020-01-02", "2020-01-31", "2020-02-28", "2021-01-04"])
    equity = pd.Series([100, 90, 110, 99, 198.0], dates)
    months, years = (calendar_returns(equity, unit).rename(str).to_dict() for unit in "MY")
    assert months == pytest.approx({"2020-01": 0.1, "2020-02": -0.1, "2021-01": 1})
    assert years == pytest.approx({"2020": -0.01, "2021": 1})


@pytest.mark.parametrize("length", [1, 100, 101, 977, 50_000])
def test_thinning_keeps_the_ends_and_the_extremes(length):
    values = np.random.default_rng(length).normal(size=length).cumsum()
    kept = thin(values, 100)
    assert len(kept) <= 100
    assert {0, length - 1, values.argmin(), values.argmax()} <= set(kept)


def test_a_model_keeps_one_look_in_every_chart():
    result = made_up([f"m{number}" for number in range(10)], bars=40)
    looks = {
        (trace.name, trace.line.color, trace.line.dash)
        for chart in (
            "equity",
            "excess",
            "drawdown",
            "rolling-sharpe",
            "lead",
            "random",
            "ic",
            "ladder",
        )
        for trace in result.plot(chart).data
        if trace.name
    }
    assert len(looks) == len({look[1:] for look in looks}) == 11


def test_a_chart_that_cannot_be_plotted_says_why():
    with pytest.raises(InputError, match='Did you mean "drawdown"'):
        made_up().plot("drawdwn")
    with pytest.raises(InputError, match="nothing to draw"):
        made_up().plot("sweep")


def test_a_notebook_gets_the_verdict_without_any_script():
    html = made_up(AWKWARD)._repr_html_()
    assert "beat buy-and-hold" in html
    assert "&lt;/script&gt;&lt;b&gt;x" in html
    assert "<script" not in html


@pytest.mark.parametrize(
    "size",
    [{"bars": 2520}, {"bars": 60_000, "freq": "5min", "held": 1}, {"bars": 20, "held": 3000}],
)
def test_the_page_stays_under_ten_megabytes(size):
    names = [f"m{number}" for number in range(14 if size["bars"] < 10_000 else 3)]
    result = made_up(names, **size)
    heavy = {"data": [{"y": np.random.default_rng(0).normal(size=20_000)}]}
    result.exhibits = {name: {"a": heavy, "b": heavy} for name in names}
    page = render_report(result)
    assert len(page.encode()) < 10e6
    assert "Too large for this page" in page


def test_a_bare_result_with_a_ruined_and_an_idle_model_still_has_a_page():
    result = made_up(["ruined", "idle"], bars=30)
    result.equity["idle"] = 1e4
    result.equity["ruined"] = np.linspace(1e4, -500, 30)
    result.metrics.loc[["ruined", "idle"], ["arr", "sharpe"]] = np.nan
    result.orders, result.holdings = result.orders.iloc[:0], result.holdings.iloc[:0]
    result.tables, result.record = {}, RunRecord()
    result.exhibits = {"idle": {"odd": 3}}
    page = render_report(result).split("</main>")[0]
    assert "n/a for Annual return: the account was ruined" in page
    assert "A page shows a DataFrame" in page
    assert not any(word in page for word in (">nan", "nan%", "inf%"))


def test_a_plugins_page_refuses_what_it_cannot_show():
    with pytest.raises(InputError, match='"edges" is a list'):
        render_page("Networks", {"Graphs": {"edges": [1, 2]}})
