"""The report, in a real browser that has no network."""

import pytest
from playwright.sync_api import expect, sync_playwright

import armnb
from armnb import layers
from support.browser import chosen_browser, launch

HOSTILE = ["<script>", "</script><img src=x onerror=alert(1)>"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright, chosen_browser())


def hostile_network():
    net = armnb.Network("</title><script>alert(1)</script>")
    x = net.add(layers.Softmax(), net.input("x", (64, 256)), name=HOSTILE[0])
    net.output(net.add(layers.Mean(1), x, name=HOSTILE[1]), "y")
    return net


@pytest.mark.parametrize("is_comparison", [False, True])
def test_a_report_works_offline_and_names_stay_text(browser, tmp_path, is_comparison):
    net = hostile_network()
    model, path = armnb.compile(net), tmp_path / "report.html"
    shown = armnb.compare(model, armnb.compile(net, engine="litert"), seconds=0) if is_comparison else model.profile()
    shown.save(path)

    page, complaints = browser.new_context(offline=True).new_page(), []
    for event in "dialog", "pageerror":
        page.on(event, lambda thing: complaints.append(thing))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and complaints.append(request.url))
    page.goto(path.as_uri())
    expect(page.locator("canvas.lanes")).to_be_visible()
    expect(page.locator("svg.roofline").first).to_be_visible()
    expect(page.locator("h1")).to_have_text(net.name)
    expect(page.get_by_role("heading", name="Machine").first).to_be_visible()

    page.locator("svg.graph text.name", has_text="<script>").click(force=True)
    expect(page.locator(".details h3").first).to_contain_text("<script>")

    table = page.locator(".table", has_text=HOSTILE[1]).first
    for first in sorted(HOSTILE, reverse=True):  # descending, and then ascending
        table.get_by_text("layer", exact=True).click()
        expect(table.locator("td").first).to_have_text(first)
    assert complaints == []
    assert page.locator("script").count() == 2
    page.context.close()


def test_a_comparison_has_no_other_format(tmp_path):
    profile = armnb.compile(hostile_network()).profile(runs=2)
    with pytest.raises(armnb.FileError, match=r"saved as \*\.html"):
        armnb.compare(profile, profile).save(tmp_path / "c.json")
