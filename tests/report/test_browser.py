"""The page in a real Chromium, from PLUGFOLIO_TEST_BROWSER or the PATH."""

import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from plugfolio import render_page
from plugfolio.result.record import ModelRecord
from tests.report.made_up import AWKWARD, made_up

MARKUP = '<a href="#x">link</a></script><b>bold</b>'
EXHIBITS = {
    MARKUP: pd.DataFrame({MARKUP: [MARKUP]}),
    "text": MARKUP,
    "figure": {"data": [{"type": "bar", "x": [MARKUP, "two<br>lines"], "y": [1, 2]}]},
}
# For each chart: how many marks it has drawn, and how far it sticks out of its frame.
CHARTS = """[...document.querySelectorAll(".chart")].map(chart => [
    chart.querySelectorAll(".trace path").length,
    chart.querySelector(".main-svg").getBoundingClientRect().width - chart.clientWidth,
])"""


@pytest.fixture(scope="module")
def browser():
    names = (
        os.environ.get("PLUGFOLIO_TEST_BROWSER", ""),
        "chromium",
        "chromium-browser",
        "google-chrome",
    )
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("put Chromium on the PATH, or name it in PLUGFOLIO_TEST_BROWSER")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def visit(browser, path):
    """Yields the page once it is drawn. It must log no complaint and request nothing else."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(120_000)
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("body.drawn")
    yield page
    page.close()
    assert (complaints, requests) == ([], [path.as_uri()])


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    result = made_up([*AWKWARD, "x" * 60], bars=80)
    result.exhibits = {AWKWARD[0]: EXHIBITS}
    result.record.models["crash"] = ModelRecord(status="failed", error=MARKUP * 10)
    yield from visit(browser, result.save(tmp_path_factory.mktemp("report")))


@pytest.fixture
def plugins_page(browser, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(render_page(MARKUP, {MARKUP: EXHIBITS}), encoding="utf-8")
    yield from visit(browser, path)


def assert_charts_fit(page, count):
    charts = page.evaluate(CHARTS)
    assert len(charts) == count
    assert all(marks > 0 and abs(overhang) <= 1 for marks, overhang in charts)


def test_every_chart_is_drawn(page):
    # Nine for the comparison, the sectors of six rows, and the plugin's.
    assert_charts_fit(page, 16)


def test_the_verdict_and_its_table_open_the_page(page):
    assert "beat buy-and-hold" in page.inner_text("h1")
    assert page.locator("table").first.bounding_box()["y"] < 800


def test_users_text_stays_text(page):
    assert set(AWKWARD) <= set(page.locator("header td.name").all_inner_texts())
    ticks = page.locator(".ytick text, .xtick text").all_text_contents()
    assert {*AWKWARD, "<b>IT</b>", MARKUP, "twolines"} <= set(ticks)
    assert page.locator("main a, main i, td b, h1 b, pre b").count() == 0
    assert {"000001", "NA", "平安银行"} <= set(page.locator("td").all_text_contents())


def test_a_legend_hides_its_model_in_every_chart(page):
    lines = page.locator(".chart .js-line")
    before = lines.count()
    for expected in (before - 4, before):
        page.locator(".legend button", has_text="buy-and-hold").first.click()
        page.wait_for_selector("body.drawn")
        assert lines.count() == expected


def test_a_tab_shows_its_model(page):
    page.locator(".tabs button", has_text="buy-and-hold").click()
    assert "never rebalanced" in page.locator(".panel:visible").inner_text()


def test_a_phone_needs_no_sideways_scroll(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_function("() => drawnAt === innerWidth && !waiting.length")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert_charts_fit(page, 16)


def test_print_shows_every_model_with_charts_as_wide_as_the_paper(page):
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".panel:visible").count() == 6
    assert_charts_fit(page, 16)
    page.emulate_media(media="screen")
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.wait_for_selector("body.drawn")


def test_a_plugins_page_is_drawn_and_stays_text(plugins_page):
    assert_charts_fit(plugins_page, 1)
    assert plugins_page.title() == plugins_page.inner_text("h1") == MARKUP
    assert plugins_page.locator("main a, main b").count() == 0
