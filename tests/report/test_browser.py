"""The pages in a real Chromium and a real Firefox."""

import io

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from sklearn.tree import DecisionTreeClassifier

import plugfolio
from plugfolio.result.record import ModelRecord
from plugfolio_plugins.networks import page as network_page
from plugfolio_plugins.networks.comparison import Comparison
from plugfolio_plugins.networks.recipe import Recipe
from plugfolio_plugins.sliding_cart.drawing import draw_tree
from tests.report import browsers
from tests.report.made_up import AWKWARD, made_up

MARKUP = '<a href="#x">link</a></script><b>bold</b>'
TICK = "<a href=x>y</a>"
LONG = [f"a-very-long-name-of-a-model-that-ends-in-{end}" for end in ("one", "two")]
EXHIBITS = {
    MARKUP: pd.DataFrame({MARKUP: [MARKUP]}),
    "text": MARKUP,
    "figure": {"data": [{"type": "bar", "x": [TICK, "two<br>lines"], "y": [1, 2]}]},
}
EQUITY, DRAWDOWN = (f'document.querySelector("[aria-label={n}]")' for n in ("Equity", "Drawdown"))
# For each chart that can be seen: its marks, and how far it sticks out of its frame.
CHARTS = """charts.filter(chart => chart.clientWidth).map(chart => [
    chart.querySelectorAll(".trace path, .hm").length,
    chart.querySelector(".main-svg").getBoundingClientRect().width - chart.clientWidth,
])"""


def beside(chart, selector):
    return f'{chart}.closest(".block").querySelector({selector!r})'


def texts(tab, selector, within="document"):
    return tab.ask(f"[...{within}.querySelectorAll({selector!r})].map(e => e.textContent)")


def printed(tab):
    return [" ".join(p.extract_text().split()) for p in PdfReader(io.BytesIO(tab.pdf())).pages]


def assert_charts_fit(tab, count):
    charts = tab.ask(CHARTS)
    assert len(charts) == count
    assert all(marks > 0 and abs(overhang) <= 1 for marks, overhang in charts)


@pytest.fixture(scope="module")
def result():
    result = made_up([*AWKWARD, *LONG], bars=130, freq="W", held=20)
    result.exhibits = dict.fromkeys(AWKWARD + LONG, EXHIBITS)
    result.record.models["crash"] = ModelRecord(status="failed", error=MARKUP * 10)
    result.record.notes += [f"Note {number}, which is a long one. " * 9 for number in range(12)]
    return result


@pytest.fixture(scope="module")
def report(result, tmp_path_factory):
    return result.save(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def plugins_page(tmp_path_factory):
    market = plugfolio.simulate(24, 300, sectors=3)
    network = Comparison(market, Recipe(), ["pd"], 4, seeds=1, edge_draws=0, subset_draws=0)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 2)), columns=["distance_from_high_60", "volume_5"])
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(rows, rng.integers(2, size=200))
    sections = {
        "Networks": network_page.sections(network)["Networks"],
        MARKUP: EXHIBITS | {"Tree": draw_tree(tree, 0.5)},
    }
    path = tmp_path_factory.mktemp("plugin") / "page.html"
    path.write_text(plugfolio.render_page(MARKUP, sections), encoding="utf-8")
    return path, network.stocks


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, tmp_path_factory):
    if request.param == "chromium":
        yield browsers.ChromiumTab(request.getfixturevalue("chromium"))
    else:
        with browsers.firefox(tmp_path_factory.mktemp("profile")) as tab:
            yield tab


def test_the_report(tab, report, result):
    """One visit, since drawing a page takes longer than all that is done to it."""
    tab.open(report)
    check_first_screen(tab)
    check_text_stays_text(tab)
    check_tabs_and_search(tab)
    check_zoom_stays(tab, result)
    check_themes(tab)
    check_phone_layout(tab)


def check_first_screen(tab):
    # Nine for the comparison, and the sectors and the plugin's figure in the open tab.
    assert_charts_fit(tab, 11)
    assert "beat buy-and-hold" in texts(tab, "h1")[0]
    assert tab.ask('document.querySelector("table").getBoundingClientRect().top') < 800


def check_text_stays_text(tab):
    assert set(AWKWARD) <= set(texts(tab, "header td.name"))
    ticks = {text.replace(" ", "") for text in texts(tab, ".ytick text, .xtick text")}
    whole = [*AWKWARD, *LONG, "<b>IT</b>", TICK, "twolines"]
    assert {text.replace(" ", "") for text in whole} <= ticks
    assert texts(tab, "main a, main i, td b, h1 b, pre b") == []
    assert {"000001", "NA", "平安银行"} <= set(texts(tab, "td"))


def check_tabs_and_search(tab):
    tab.click("""document.querySelector('.tabs [value="buy-and-hold"]')""")
    panel = 'document.querySelector(".panel:not(.folded)")'
    assert "never rebalanced" in tab.ask(f"{panel}.innerText")
    assert_charts_fit(tab, 10)
    holdings = f'{panel}.querySelector(".scroll.long")'
    assert len(texts(tab, "tbody tr", holdings)) == 20
    tab.type(f"{holdings}.previousElementSibling", "s14")
    assert texts(tab, "tr:not([hidden]) td:first-child", holdings) == ["S14"]


def check_zoom_stays(tab, result):
    def assert_zoomed(names):
        for chart in (DRAWDOWN, EQUITY):
            layout = f"{chart}._fullLayout"
            dates, values = tab.ask(f"[{layout}.xaxis.range, {layout}.yaxis.range]")
            assert [date[:10] for date in dates] == ["2016-01-01", "2017-01-01"]
        seen = result.equity.loc["2015-12-27":"2017-01-08", names].to_numpy() / 1e4
        low, high = seen.min(), seen.max()
        assert values == pytest.approx([low, high], abs=0.1 * (high - low))

    def opacities():
        return tab.ask(f"{EQUITY}.data.map(trace => trace.opacity ?? 1)")

    everyone = list(result.equity)
    tab.type(beside(EQUITY, "select"), "2016")
    assert_zoomed(everyone)

    hold = beside(EQUITY, '[value="buy-and-hold"]')
    tab.point(hold)
    assert opacities() == [0.15] * 6 + [1]
    assert_zoomed(everyone)

    lines = len(texts(tab, ".chart .js-line"))
    tab.click(hold)
    assert len(texts(tab, ".chart .js-line")) == lines - 4
    assert_zoomed(everyone[:-1])

    tab.resize(width=1100, height=800)
    assert_zoomed(everyone[:-1])
    [summary] = printed(tab)
    assert all(
        words in summary for words in ("beat buy-and-hold", "Equity", "Jul 2016", "more notes")
    )
    tab.settle()
    assert_zoomed(everyone[:-1])

    # The keyboard alone picks a line out, and zooms until few dates are left.
    tab.type(beside(EQUITY, "[title='Zoom in']"), "    ")
    first, last = pd.to_datetime(tab.ask(f"{DRAWDOWN}._fullLayout.xaxis.range"), format="ISO8601")
    assert (last - first).days == 366 // 16
    assert len(texts(tab, ".ytick", EQUITY)) >= 3
    tab.type(beside(EQUITY, ".legend button"), "")
    assert opacities()[:2] == [1, 0.15]

    tab.type(beside(EQUITY, "select"), "A")
    tab.drag(DRAWDOWN, 0.6, 0.9)
    first, last = tab.ask(f"{EQUITY}._fullLayout.xaxis.range")
    assert "2016-03" < first < last < "2017-06"


def check_themes(tab):
    def brightness():
        colours = tab.ask(f"""[
            getComputedStyle(document.body).backgroundColor,
            getComputedStyle({beside(EQUITY, ".legend button:last-child path")}).stroke,
            {EQUITY}.querySelector(".ytick text").style.fill,
        ]""")
        return [int(colour[4:].split(",")[0]) > 128 for colour in colours]

    assert brightness() == [True, False, False]
    tab.click('document.querySelector("#theme")')
    assert brightness() == [False, True, True]


def check_phone_layout(tab):
    tab.resize(width=360, height=740)
    assert tab.ask("document.documentElement.scrollWidth") <= 360
    edges = tab.ask(
        '[...document.querySelectorAll("nav a")].map(a => a.getBoundingClientRect().right)'
    )
    assert max(edges) <= 360
    assert_charts_fit(tab, 10)
    tab.resize(**browsers.SIZE)


def test_a_plugins_page(tab, plugins_page):
    path, stocks = plugins_page
    tab.open(path)
    assert_charts_fit(tab, 4)
    assert tab.ask("document.title") == texts(tab, "h1")[0] == MARKUP
    assert texts(tab, "main a, main b") == []

    symbol, cluster = stocks.loc[7, ["symbol", "louvain"]]
    tab.type('document.querySelector("input")', symbol.lower())
    others = ", ".join(stocks.query("louvain == @cluster and symbol != @symbol")["symbol"])
    assert texts(tab, ".answer")[0] == f"{symbol} is in cluster {cluster}, with {others}."
    assert tab.ask('charts[0].querySelector("g.legend").getBoundingClientRect().width') > 0

    tab.resize(width=360, height=740)
    boxes = tab.ask("""[...charts.at(-1).querySelectorAll(".annotation text")]
        .map(label => label.getBoundingClientRect())
        .map(box => [box.left, box.right, box.top, box.bottom])""")
    left, right, top, bottom = np.array(boxes).T[:, :, None]
    overlaps = (left < right.T) & (right > left.T) & (top < bottom.T) & (bottom > top.T)
    assert overlaps.sum() == len(boxes) > 8
    assert tab.ask("document.documentElement.scrollWidth") <= 360
    tab.resize(**browsers.SIZE)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    study = plugfolio.Study(
        plugfolio.simulate(8, 260),
        strategy="top-k",
        statistics={"bootstrap": 0, "trial_log": False},
    )
    grid = {"strategy.k": [2, 4], "strategy.every": [5, 9], "models.m.forecaster.days": [5, 20]}
    result = study.add("m", "momentum").sweep(grid, jobs=1, cache=False)
    return result.save(tmp_path_factory.mktemp("sweep"))


def test_a_sweep_prints_every_column_in_its_summary_and_in_whole(tab, sweep):
    tab.open(sweep)
    assert len(texts(tab, ".hm")) == 3
    columns = ("strategy.k", "strategy.every", "forecaster.days", "Maxdrawdown", "DeflatedSharpe")
    [summary] = printed(tab)
    assert all(
        column in summary.split("The best variants")[1].replace(" ", "") for column in columns
    )
    assert "Where skill" not in summary and "Monthly returns" not in summary

    # The button opens the browser's dialog, which the test stands in for.
    tab.ask("void (window.print = () => {})")
    tab.click('document.querySelector("#print-all")')
    whole = " ".join(printed(tab))
    assert all(
        column in whole.split("Variants, by")[1][:300].replace(" ", "") for column in columns
    )
    assert whole.count("Monthly returns") == 2


def test_a_finger_can_zoom_and_pick_out_a_line_and_a_picture_explains_itself(chromium, report):
    options = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    tab = browsers.ChromiumTab(chromium, color_scheme="dark", **options)
    tab.open(report)
    block = tab.page.locator(".block", has=tab.page.get_by_label("Equity", exact=True))
    block.get_by_label("Zoom in").tap()
    block.get_by_text("buy-and-hold").tap()
    tab.settle()
    assert tab.ask(f"{EQUITY}.data.map(trace => trace.opacity ?? 1)") == [0.15] * 6 + [1]
    assert tab.ask(f"{DRAWDOWN}._fullLayout.xaxis.range[0]") > "2015-06"

    svg = tab.ask(f"Plotly.toImage(picture({EQUITY}), {{format: 'svg'}}).then(decodeURIComponent)")
    assert all(words in svg for words in (">Equity<", ">buy-and-hold<", "fill: rgb(20, 24, 31)"))
    with tab.page.expect_download() as download:
        tab.ask(f"download({EQUITY})")
    assert download.value.suggested_filename == "Equity.png"
    assert tab.complaints == []
