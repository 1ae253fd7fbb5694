import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import quote

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from nbpipeline.airflow.local import AIRFLOW
from nbpipeline.config import load_pipeline
from tests.airflow import harness, limited_user
from tests.report.nights import HOSTILE, january, night

pytestmark = pytest.mark.airflow

FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
ROUTES = ["/dags/{}", "/dags/{}/run?run_id=any", "/dags/{}/days/2024-01-07?id=1800"]


@pytest.fixture
def watched(airflow):
    """A pipeline with three nights behind it, and a column whose name is markup."""
    if not (file := airflow.pipelines / "watched.yaml").exists():
        rows = harness.payments("2024-01-01", "2024-01-08").rename(columns={"amount": HOSTILE})
        pipeline = airflow.add("watched", rows, features={HOSTILE: "number", "channel": "category"})
        for day in (5, 6, 7):
            night(pipeline, january(day))
    return load_pipeline(file)


def get(airflow, path, *, login=True):
    headers = {"Authorization": f"Bearer {airflow.client.token}"} if login else {}
    return httpx.get(
        f"{airflow.url}/nbpipeline{path}", headers=headers, trust_env=False, timeout=60
    )


def test_every_route_needs_a_login(airflow, watched):
    for path in ["/", *(route.format("watched") for route in ROUTES)]:
        assert get(airflow, path, login=False).status_code == 401, path
    for path in ("/docs", "/redoc", "/openapi.json"):
        assert get(airflow, path, login=False).status_code == 404
    policy = get(airflow, "/dags/watched").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_what_is_not_there_is_said_plainly(airflow, watched):
    for path, words in {
        "/dags/other": "was not built from a pipeline file",
        "/dags/watched/run?run_id=any": "has no run",
        "/dags/watched/days/2020-01-01": "No stage has run for 1 Jan 2020 yet",
    }.items():
        answer = get(airflow, path)
        assert (answer.status_code, words in answer.text) == (404, True), path


def test_a_damaged_store_hides_no_other_pipeline(airflow, watched):
    marker = airflow.pipelines / "store" / "watched" / "format.json"
    intact = marker.read_bytes()
    marker.write_text("damaged")
    try:
        overview, tab = get(airflow, "/").text, get(airflow, "/dags/watched").text
    finally:
        marker.write_bytes(intact)
    assert "format.json is damaged" in overview
    assert "format.json is damaged" in tab
    assert ">idle</a>" in overview


def test_a_broken_file_keeps_a_red_card_until_it_is_mended_or_removed(airflow):
    def red_cards():
        cards = get(airflow, "/").text.split('class="card verdict ')[1:]
        return [card for card in cards if card.startswith("bad") and "cannot be read" in card]

    rows = harness.payments("2024-01-01", "2024-01-01")
    harness.write_pipeline(airflow.pipelines, "cron", rows)
    airflow.add("mistyped", rows)
    harness.write_pipeline(airflow.pipelines, "cron", rows, schedule="nightly")
    for name in ("mistyped", "unborn"):
        (airflow.pipelines / f"{name}.yaml").write_text(f"{{name: {name}, windw: 3d}}")

    def stale():
        airflow.reload("idle")
        return all(airflow.client.get(f"dags/{name}")["is_stale"] for name in ("cron", "mistyped"))

    harness.until(stale)
    cron, mistyped, unborn = red_cards()
    assert (">cron</a>" in cron, "not a cron expression" in cron) == (True, True)
    assert (">mistyped</a>" in mistyped, "windw is not a key" in mistyped) == (True, True)
    assert ">unborn.yaml</a>" in unborn
    assert "windw is not a key" in get(airflow, "/dags/unborn.yaml").text
    assert "no open alert" not in get(airflow, "/").text

    for name in ("cron", "unborn"):
        (airflow.pipelines / f"{name}.yaml").unlink()
    airflow.add("mistyped", rows)
    harness.until(lambda: not red_cards())
    assert ">mistyped</a>" in get(airflow, "/").text


def test_a_user_sees_only_the_dags_that_they_may_read(airflow, watched, tmp_path):
    with (
        closing(sqlite3.connect(airflow.local.home / "airflow.db")) as database,
        closing(sqlite3.connect(tmp_path / "airflow.db")) as copy,
    ):
        database.backup(copy)
        error = "ConfigError: Broken pipeline file: /watched_too.yaml\nIt has a typo."
        with copy:
            copy.execute("INSERT INTO import_error (filename, stacktrace) VALUES ('x', ?)", [error])
    environment = os.environ | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__AUTH_MANAGER": FAB,
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{tmp_path}/airflow.db",
    }
    subprocess.run([*AIRFLOW, "fab-db", "migrate"], env=environment, check=True)
    paths = ["/", "/dags/idle", *(route.format("watched") for route in ROUTES)]
    command = [sys.executable, "-P", limited_user.__file__, "idle"]
    output = subprocess.check_output(command + [f"/nbpipeline{p}" for p in paths], env=environment)
    statuses, pages = zip(*json.loads(output.splitlines()[-1]), strict=True)
    assert statuses == (200, 200, 403, 403, 403)
    assert ">idle</a>" in pages[0]
    assert "watched" not in pages[0]


@contextmanager
def logged_in(airflow, **context):
    """Chromium, logged in through Airflow's own form."""
    executable = shutil.which("chromium")
    assert executable, "This test needs chromium on the PATH."
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=executable).new_page(**context)
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.goto(airflow.url)
        page.locator("[name=username]").fill("admin")
        page.locator("[name=password]").fill(airflow.password)
        page.locator("[type=submit]").click()
        yield page


@pytest.fixture
def browser_page(airflow):
    with logged_in(airflow) as page:
        yield page


@pytest.mark.services
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_the_backfill_form_offers_the_days_that_were_chosen(airflow, zone):
    with logged_in(airflow, timezone_id=zone) as page:
        page.get_by_role("link", name="Models").wait_for()
        sent = []
        page.on("request", lambda request: "dry_run" in request.url and sent.append(request))
        page.goto(f"{airflow.url}/dags/idle")
        page.get_by_role("button", name="Trigger").first.click()
        page.get_by_text("Backfill", exact=True).last.click()
        for number, day in enumerate(("2024/03/01", "2024/03/03")):
            page.get_by_test_id("datetime-input").nth(number).click()
            page.get_by_placeholder("YYYY/MM/DD").last.fill(day)
            page.get_by_text("Partition Range").click()
        days = page.get_by_role("cell").filter(has_text="2024-")
        expect(days).to_have_text(["2024-03-01", "2024-03-02", "2024-03-03"])
        assert "T00:00" not in sent[-1].post_data_json["from_date"]


def drawn(frame, title):
    """Whether the chart's last series covers an area of the screen, in a colour."""
    line = frame.get_by_role("img", name=title, exact=True).first.locator("path").last
    expect(line).not_to_have_css("stroke", "none")
    box = line.bounding_box()
    return box["width"] > 20 and box["height"] > 0


@pytest.mark.services
def test_chromium_draws_all_three_pages_inside_airflow(airflow, watched, browser_page):
    run = airflow.client.trigger("watched", january(8))
    airflow.runs.finish(run)
    page, frame = browser_page, browser_page.frame_locator("iframe")
    complaints, requests = [], []
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on("console", lambda line: "Security Policy" in line.text and complaints.append(line.text))
    page.on("request", lambda request: request.frame.parent_frame and requests.append(request))

    page.get_by_role("link", name="Models").click()
    card = frame.locator(".verdict", has_text="watched")
    expect(card).to_contain_text("The scores for 8 Jan 2024 can be trusted")
    assert drawn(card, "AUC by day")

    page.goto(f"{airflow.url}/dags/watched")
    page.locator("a[href$='plugin/nbpipeline-dag']").click()
    assert all(drawn(frame, title) for title in ("AUC", "Log loss", "Drift"))
    expect(frame.locator(".months .live")).to_have_count(4)

    page.goto(f"{airflow.url}/dags/watched/runs/{quote(run.rpartition('/')[2])}")
    page.locator("a[href$='plugin/nbpipeline-run']").click()
    assert all(drawn(frame, title) for title in ("ROC", "Lift", "Calibration", "Before", "After"))
    frame.get_by_placeholder("payment").fill("2100")
    frame.get_by_role("button", name="Explain").click()
    expect(frame.locator(".waterfall")).to_contain_text(HOSTILE)

    for theme, background in (("dark", "rgb(20, 26, 41)"), ("light", "rgb(246, 247, 249)")):
        page.emulate_media(color_scheme="light" if theme == "dark" else "dark")
        page.evaluate("theme => localStorage.setItem('theme', theme)", theme)
        page.reload()
        expect(frame.locator("body")).to_have_css("background-color", background)
    assert complaints == []
    assert {request.resource_type for request in requests} == {"document"}
