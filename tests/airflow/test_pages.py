import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import quote, unquote

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from nbpipeline.airflow.local import AIRFLOW
from nbpipeline.config import load_pipeline
from nbpipeline.store import Store, history, ledger
from tests.airflow import harness, limited_user
from tests.report.nights import HOSTILE, Page, january, night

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
        answer = get(airflow, path, login=False)
        assert (answer.status_code, "/api/v2/auth/login" in answer.text) == (401, True), path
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
    for path, words in {
        "/dags/watched/days/2024-13-01": "'2024-13-01' is not a day",
        "/dags/watched/days/2024-01-07?mode=x": "wrong or missing mode",
        "/dags/watched/run": "wrong or missing run_id",
        "/nowhere": "Model health Not Found",
    }.items():
        assert words in Page(get(airflow, path).text).text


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


def as_reader_of(dag_id, paths, airflow, folder):
    """The status and the page at each path, under FAB, for a user who may read one DAG's runs."""
    with (
        closing(sqlite3.connect(airflow.local.home / "airflow.db")) as database,
        closing(sqlite3.connect(folder / "airflow.db")) as copy,
    ):
        database.backup(copy)
        error = "ConfigError: Broken pipeline file: /idle_too.yaml\nIt has a typo."
        with copy:
            copy.execute("INSERT INTO import_error (filename, stacktrace) VALUES ('x', ?)", [error])
    environment = os.environ | {
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW__CORE__AUTH_MANAGER": FAB,
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{folder}/airflow.db",
    }
    subprocess.run([*AIRFLOW, "fab-db", "migrate"], env=environment, check=True)
    command = [sys.executable, "-P", limited_user.__file__, dag_id]
    output = subprocess.check_output(command + [f"/nbpipeline{p}" for p in paths], env=environment)
    return zip(*json.loads(output.splitlines()[-1]), strict=True)


def test_a_user_sees_only_the_dags_that_they_may_read(airflow, watched, tmp_path):
    paths = ["/", *(route.format(name) for name in ("watched", "idle") for route in ROUTES)]
    statuses, pages = as_reader_of("watched", paths, airflow, tmp_path)
    assert statuses == (200, 200, 404, 200, 403, 403, 403)
    assert ">watched</a>" in pages[0]
    assert "idle" not in pages[0]
    assert "The row's values" in pages[3]
    assert "Sign in" not in pages[4]


@pytest.mark.services
def test_the_pages_read_a_store_on_s3(airflow, watched, tmp_path, s3_url, monkeypatch):
    monkeypatch.setenv("NBPIPELINE_STORE", f"{s3_url}/pages")
    pipeline = load_pipeline(watched.file)
    assert pipeline.store_url.startswith("s3://")
    for day in (3, 4):
        night(pipeline, january(day))
    paths = ["/", "/dags/watched", "/dags/watched/days/2024-01-04?id=900"]
    statuses, pages = as_reader_of("watched", paths, airflow, tmp_path)
    overview, year, run = map(Page, pages)
    assert statuses == (200, 200, 200)
    assert "The scores for 4 Jan 2024 can be trusted" in overview.text
    assert {"AUC", "Volume", "Drift"} <= set(year.charts)
    assert {"ROC", HOSTILE} <= set(run.charts)
    assert "The row's values" in run.text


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


@pytest.mark.services
def test_a_reload_keeps_the_place_and_the_side_bar_leads_back(airflow, watched, browser_page):
    page, frame = browser_page, browser_page.frame_locator("iframe")
    models, tab = page.get_by_role("link", name="Models"), page.locator("a[href$='nbpipeline-dag']")

    def look_up_and_reload():
        frame.locator(".months").get_by_role("link", name="6 Jan 2024").click()
        frame.get_by_placeholder("payment").fill("1500")
        frame.get_by_role("button", name="Explain").click()
        page.wait_for_url(lambda url: "id=1500" in unquote(url))
        page.reload()
        expect(frame.locator(".waterfall")).to_be_visible()
        expect(frame.locator(".verdict")).to_contain_text("6 Jan 2024")

    models.wait_for()
    page.goto(f"{airflow.url}/dags/watched")
    tab.click()
    look_up_and_reload()
    tab.click()
    expect(frame.locator(".months")).to_be_visible()

    models.click()
    frame.get_by_role("heading", name="watched").get_by_role("link").click()
    look_up_and_reload()
    models.click()
    expect(frame.locator("h1")).to_have_text("Model health")

    page.context.clear_cookies()
    frame.get_by_role("link", name="watched").click()
    frame.get_by_role("link", name="Sign in").click()
    expect(page.locator("[name=username]")).to_be_visible()


@pytest.mark.services
def test_a_failed_runs_tab_says_so_and_leads_to_the_task(airflow, browser_page):
    rows = harness.payments("2024-01-01", "2024-01-05")
    airflow.add("retried", rows, checks={"min_rows": 5000})
    run = airflow.client.trigger("retried", january(5))
    airflow.runs.finish(run, "failed")
    night(harness.write_pipeline(airflow.pipelines, "retried", rows), january(5))

    page, frame = browser_page, browser_page.frame_locator("iframe")
    page.get_by_role("link", name="Models").wait_for()
    page.goto(f"{airflow.url}/dags/retried/runs/{quote(run.rpartition('/')[2])}")
    page.locator("a[href$='plugin/nbpipeline-run']").click()
    expect(frame.locator(".verdict.bad")).to_contain_text("validate failed. 2024-01-05 was not")
    expect(frame.locator("main")).to_contain_text("What follows is from another attempt")
    frame.get_by_role("link", name="Open the task").click()
    page.wait_for_url("**/tasks/validate")
    expect(page.get_by_text("was not scored").first).to_be_visible()


@pytest.mark.services
def test_a_reviewer_reads_the_candidate_and_approves_it_in_the_browser(airflow, browser_page):
    rows = harness.payments("2024-01-01", "2024-01-06")
    night(harness.write_pipeline(airflow.pipelines, "reviewed", rows), january(5))
    store = Store.open(airflow.add("reviewed", rows, gate={"approval": True}))
    live, run = ledger.live(store), airflow.client.trigger("reviewed", january(6))
    harness.until(lambda: airflow.runs.task(run, "score")["state"] == "success")
    harness.until(lambda: airflow.runs.task(run, "approve")["state"] == "awaiting_input")
    candidate = history.run_record(store, january(6), "live").fitted.candidate

    page, frame = browser_page, browser_page.frame_locator("iframe")
    page.get_by_role("link", name="Models").wait_for()
    address = f"{airflow.url}/dags/reviewed/runs/{quote(run.rpartition('/')[2])}"
    page.goto(f"{address}/plugin/nbpipeline-run")
    expect(frame.locator("#model")).to_contain_text(live)
    frame.get_by_role("link", name="Show this model").click()
    expect(frame.locator("#model")).to_contain_text(candidate)

    page.goto(f"{address}/tasks/approve/required_actions")
    expect(page.get_by_text(f"Make {candidate} the live model")).to_be_visible()
    page.get_by_role("button", name="Approve", exact=True).click()
    airflow.runs.finish(run)
    assert (ledger.live(store), ledger.newest(store).by) == (candidate, "admin")
    page.goto(f"{airflow.url}/dags/reviewed/plugin/nbpipeline-dag")
    expect(frame.locator("tr", has_text=candidate).first).to_contain_text("admin")
