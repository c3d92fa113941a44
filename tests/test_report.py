import os
import shutil
import struct
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import pricing
from pricing.report.decision import Decision
from pricing.results import Chart, Table
from pricing.results.figures import Look
from pricing.results.page import charts_html, page
from tests.conftest import ROOT
from tests.markets import config, rows_of, two_states
from tests.reference import Reference

pytestmark = pytest.mark.xdist_group("report")
NAME = "</script><img src=x onerror=window.hacked=1><b>%{y}&amp;"
LEAVING = (0.1, 0.5)
DRAWN = "() => [...document.querySelectorAll('.plot')].every(plot => plot.querySelector('.main-svg[viewBox]'))"


def renamed(data):
    if isinstance(data, dict):
        return {renamed(key): renamed(value) for key, value in data.items()}
    return list(map(renamed, data)) if isinstance(data, list) else NAME if data == "basic" else data


def ruled(choices=(9, 10, 11, 12, 14), leave=0.3, **setting):
    model = two_states(shock=0.2, join=-0.3, leave=leave) | setting
    return config(model, {"basic": {"choices": list(choices)}}, min_gap=3, plan_periods=6)


@pytest.fixture(scope="module")
def run():
    whole = ruled(leave={"draws": list(LEAVING)}, start="2027-03", currency="USD")
    return pricing.run(renamed(whole | {"compare": {}, "uncertainty": {"draws": 101, "population": None}}))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("PRICING_REQUIRE_PARTS") else pytest.skip)("needs `chromium` on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, write):
    """Opens a page offline, and fails if it asks for anything or raises an error."""
    context, troubles = browser.new_context(offline=True), []

    def show(content, width=1200):
        tab, address = context.new_page(), write("report.html", content).as_uri()
        tab.set_viewport_size({"width": width, "height": 900})
        tab.on("pageerror", troubles.append)
        tab.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        tab.on("request", lambda request: request.url.startswith((address, "blob:")) or troubles.append(request.url))
        tab.goto(address)
        for frame in tab.frames:
            frame.wait_for_function(DRAWN, timeout=120_000)
        return tab

    yield show
    context.close()
    assert not troubles


def test_it_opens_with_the_decision_and_users_text_stays_text(run, show):
    tab, best = show(run.files()["report.html"]), rows_of(run.optimize.schedule)
    reference = Reference(two_states(0.2, -0.3, 0.3), 0.95)
    gain = reference.value(best) - reference.value(np.array([[10.0]]))
    assert tab.inner_text("h1") == f"Raise {NAME} to ${best[0, 0]:.2f} in March 2027"
    assert tab.locator(".figures b").first.inner_text() == f"+${gain / 1000:.2f}K"
    assert tab.locator("header h3").all_inner_texts()[1:] == ["How sure that is", "What would make it wrong"]
    assert tab.locator("h2").all_inner_texts() == ["The schedule", "Other policies", "Uncertainty", "Assumptions"]
    assert (tab.locator("#optimize figure").count(), tab.locator("#optimize .js-fill[style*=rgb]").count()) == (3, 2)

    prices = tab.locator("figure").first
    prices.locator(".nsewdrag").hover(force=True)
    tab.wait_for_selector(".hoverlayer .legendtext")
    assert f"${best[-1, 0]:.2f}" in prices.locator(".hoverlayer").text_content()
    assert prices.locator(".legend li").inner_text() == NAME
    assert tab.evaluate("[window.hacked, document.images.length]") == [None, 0]

    with tab.expect_download() as saved:
        prices.get_by_text("PNG").click()
    assert struct.unpack(">II", saved.value.path().read_bytes()[16:24]) == (2560, 1440)
    with tab.expect_download() as saved:
        prices.get_by_text("SVG").click()
    assert {"Prices over time", NAME} <= set(ElementTree.parse(saved.value.path()).getroot().itertext())


def test_it_fits_a_phone_and_a_sheet_of_paper(run, show):
    tab = show(run.files()["report.html"])
    overflow = "() => document.documentElement.scrollWidth <= innerWidth"
    svgs = "[...document.querySelectorAll('.plot .main-svg')]"
    fitted = f"() => {svgs}.every(x => x.clientWidth == x.closest('.plot').clientWidth)"
    for media, width in (("print", 680), ("screen", 360)):
        tab.emulate_media(media=media)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.wait_for_function(fitted, timeout=120_000)
        assert tab.evaluate(overflow)


def test_bands_are_of_the_difference_from_holding_prices(run):
    best, today = rows_of(run.optimize.schedule), np.array([[10.0]])

    def members(leave, rows):
        return Reference(two_states(0.2, -0.3, leave), 0.95).path(rows, 24)[0]

    chart = next(run.uncertainty.charts()).table.frame()
    ours = chart[chart.policy == "recommended"][:24]
    np.testing.assert_allclose(ours.subscribers, members(0.3, best))
    for end, leave in zip(("high", "low"), LEAVING, strict=True):
        np.testing.assert_allclose(ours[end], members(0.3, today) + members(leave, best) - members(leave, today))


@pytest.mark.parametrize(
    ("given", "headline", "lead"),
    [
        (ruled([7, 8, 9, 9.5, 10]), "Keep today's prices", "No change"),
        (ruled([5, 6, 7, 8, 9]), "Cut basic to 9.00 now", "earns less than today's prices"),
        (ruled(period="week", start="2027-03-01"), "Raise basic to 14.00 in the week of 1 March 2027", "Then hold"),
    ],
)
def test_each_kind_of_decision_is_put_in_words(given, headline, lead):
    found = pricing.run(given)
    decision = Decision(found.project.market, found.optimize, None)
    assert (decision.headline(), lead in decision.lead()) == (headline, True)
    assert found.files()["report.html"] == found.files()["report.html"]


def test_many_changes_are_counted_in_the_headline(run):
    decision = Decision(run.project.market, run.optimize, None)
    decision.first = [{"period": 2, "change": change} for change in (0.12, 0.04, -0.05, 0.08)]
    assert decision.headline() == "Raise 3 prices by 4% to 12%, and cut 1 price by 5% in May 2027"


def test_a_report_on_customers_names_none(show):
    orders = pd.read_csv(ROOT / "configs/data/simulated_orders.csv", dtype=str)
    content = pricing.run({"churn": {"orders": orders}}).files()["report.html"]
    tab = show(content)
    assert (tab.inner_text("h1"), tab.locator("figure").count() >= 2) == ("Churn risk", True)
    own = content[: content.index(b"<script>")].decode()
    assert not [name for name in orders.customer.dropna().unique() if name in own]


def test_awkward_tables_are_drawn_or_left_out(show):
    rows = [[f"{NAME}{i}", f"s{i % 15}", i - 20.0, None, float("nan")] for i in range(60)]
    table = Table(["x", "series", "y", "low", "high"], [*rows, ["gap", "s0", None, None, None]])
    charts = [Chart(NAME, kind, "money", table, "x", "y", "series", "low", "high") for kind in ("bar", "line", "point")]
    charts.append(Chart("Nothing", "bar", "count", Table([], []), "x", "y"))
    tab = show(page("Awkward", charts_html(charts, Look("$"))), width=360)
    assert tab.locator("h4").all_inner_texts() == [NAME] * 3
    assert tab.locator("figcaption").first.inner_text().count("The first") == 2
    assert tab.evaluate("[window.hacked, document.querySelectorAll('svg tspan[style*=bold]').length]") == [None, 0]


def test_a_result_shows_its_tables_and_charts_in_a_notebook(run, show):
    tab = show(f"<!doctype html><meta charset=utf-8>{run.optimize._repr_html_()}")
    inside = tab.frames[1]
    assert (inside.locator("td").first.inner_text(), inside.locator("figure").count()) == (NAME, 3)
    inside.wait_for_function("() => innerHeight >= document.documentElement.scrollHeight")
