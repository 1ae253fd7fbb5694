"""The document in a real browser: on paper, on a phone, and by keyboard."""

import io
import re
import shutil
import unicodedata

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

from nbpipeline.report.standalone import render
from tests.pipelines import Project, day, payments
from tests.report.nights import morning_after

pytestmark = pytest.mark.services

OVERLAPS = """parts => {
  const boxes = parts.map((part) => part.getBoundingClientRect());
  const before = (a, b) => a.right <= b.left + 1 || a.bottom <= b.top + 1;
  const overlap = (a, b) => !before(a, b) && !before(b, a);
  return boxes.filter((a, at) => boxes.slice(at + 1).some((b) => overlap(a, b)));
}"""


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    """Its tables are longer than their boxes on a screen, and some are longer than a page."""
    frame, random = payments(days=7), np.random.default_rng(1)
    fraud = frame.fraud == "yes"
    extra = {
        f"number_of_calls_to_customer_service_{n}": random.normal(fraud / 2) for n in range(10, 60)
    }
    frame = frame.assign(
        **extra, region=[f"region {n}" for n in random.integers(40, size=len(frame))]
    )
    features = dict.fromkeys(["amount", *extra], "number") | {"channel": "category"}
    project = Project(
        tmp_path_factory.mktemp("print"), frame, features=features, segments=["region"]
    )
    for number in (4, 5, 6):
        project.run(number)
    return render(project.pipeline, morning_after(day(6)))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def opened(browser, html, **context):
    page = browser.new_page(**context)
    page.set_content(html)
    return page


def fill_colours(pdf):
    operations = (one for sheet in pdf.pages for one in sheet.get_contents().operations)
    return {tuple(round(255 * part) for part in rgb) for rgb, name in operations if name == b"rg"}


def test_printed_to_a4_it_has_every_row_chart_and_legend(browser, html):
    page = opened(browser, html, color_scheme="dark")
    pdf = PdfReader(io.BytesIO(page.pdf(format="A4")))
    printed = re.sub(r"\s", "", "".join(sheet.extract_text() for sheet in pdf.pages))
    printed = unicodedata.normalize("NFKC", printed)
    rows = page.locator("tbody tr").all_text_contents()
    assert len(rows) > 250
    captions = page.locator("figure h3, .legend li").all_text_contents()
    for text in (*rows, *captions):
        if unicodedata.normalize("NFKC", re.sub(r"\s", "", text)) not in printed:
            pytest.fail(f"This was not printed: {text.split()}")
    # Legends are backgrounds, which a browser leaves out unless it is told not to. These two
    # colours of the light theme fill nothing else: a failed day's, and that of a day with an alert.
    assert {(204, 47, 58), (169, 98, 0)} <= fill_colours(pdf)

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})
    assert page.locator("figure, table").evaluate_all(OVERLAPS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 688


@pytest.mark.parametrize("width", [390, 768])
def test_on_a_narrow_screen_nothing_sticks_out_and_promotions_stay_readable(browser, html, width):
    page = opened(browser, html, viewport={"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    reason = page.locator("td", has_text="which neither learnt from").first.bounding_box()
    assert 0.8 * width < reason["width"] < width


def test_a_charts_figures_can_be_read_by_keyboard_and_by_pointer(browser, html):
    page = opened(browser, html)
    plot = page.locator("figure", has=page.get_by_role("img", name="Volume")).locator(".plot")
    plot.focus()
    expect(plot.locator("output")).to_have_text("6 Mar 2026 500 rows")
    page.keyboard.press("ArrowLeft")
    expect(plot.locator("output")).to_contain_text("5 Mar 2026")
    plot.hover(position={"x": 5, "y": 50})
    expect(plot.locator("output")).to_contain_text("4 Mar 2026")
    page.keyboard.press("Escape")
    expect(plot.locator("output")).to_be_hidden()
