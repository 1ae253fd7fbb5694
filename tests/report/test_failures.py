from datetime import timedelta

import pytest

from nbpipeline.errors import DataError, PipelineError
from nbpipeline.lifecycle.running import start
from nbpipeline.report.health import AirflowRun, TaskName
from nbpipeline.report.status import history_of, status_of
from tests.pipelines import NOW, Project, day, payments
from tests.report.nights import day_page, morning_after

HOUR = timedelta(hours=1)


class Unscheduled(Project):
    def configure(self, **settings):
        super().configure(**settings)
        self.file.write_text(self.file.read_text() + "schedule: null\n")


def fail(project, number, **options):
    project.configure(checks={"min_rows": 5000})
    with pytest.raises(DataError):
        project.run(number, **options)
    project.configure(checks=None)


def failed_run(run_id, task="validate", at=NOW + HOUR):
    return AirflowRun(TaskName(run_id, task), day(4), "live", at, "The worker was lost.")


def test_a_failures_card_has_a_next_step_and_a_link_to_the_task(tmp_path):
    project = Project(tmp_path)
    fail(project, 4, attempt="manual__2026-03-05T02:00:00+00:00")
    page = day_page(project.pipeline, day(4), failed_run("manual__2026-03-05T02:00:00+00:00"))
    assert "Then clear the task, or run: nbpipeline run fraud.yaml --day 2026-03-04" in page.text
    assert (
        "/air/dags/fraud/runs/manual__2026-03-05T02%3A00%3A00%2B00%3A00/tasks/validate"
        in page.links()
    )
    assert "another attempt" not in page.text


def test_a_failed_runs_tab_stays_red_and_says_which_attempt_it_shows(tmp_path):
    project = Project(tmp_path)
    fail(project, 4, attempt="first")
    project.run(4, attempt="second")
    text = day_page(project.pipeline, day(4), failed_run("first")).text
    words = ["This run for 4 Mar 2026 failed", "another attempt", "live run, second", "be trusted"]
    assert sorted(words, key=text.index) == words
    own = AirflowRun(TaskName("second", None), day(4), "live")
    assert "another attempt" not in day_page(project.pipeline, day(4), own).text


def test_after_a_failed_rerun_the_scores_are_said_to_be_the_earlier_ones(tmp_path):
    project = Unscheduled(tmp_path)
    project.run(4)
    fail(project, 4)
    text = day_page(project.pipeline, day(4)).text
    assert "A rerun of 4 Mar 2026 failed, so its earlier scores stand" in text
    assert "Rows scored 500 by an earlier live run" in text
    assert status_of(project.pipeline, NOW).recent_days == {day(4): "alert"}


def test_a_run_that_failed_before_any_record_shows_until_a_later_attempt(tmp_path):
    project, lost = Unscheduled(tmp_path), failed_run("lost", "ingest")
    assert "ingest failed. The worker was lost." in day_page(project.pipeline, day(4), lost).text
    project.run(3)
    verdict = status_of(project.pipeline, NOW, lost).verdict
    assert (verdict.level, verdict.failed_task) == ("bad", ("lost", "ingest"))
    start(project.pipeline, day(4), now=NOW + 2 * HOUR).all_stages()
    assert status_of(project.pipeline, NOW, lost).verdict.level == "good"


@pytest.mark.parametrize(("kind", "level"), [(Unscheduled, "good"), (Project, "bad")])
def test_a_failed_day_that_nobody_is_owed_does_not_hide_later_runs(tmp_path, kind, level):
    project = kind(tmp_path)
    project.run(4)
    with pytest.raises(PipelineError):
        project.run(200)
    assert status_of(project.pipeline, NOW).verdict.level == "bad"
    start(project.pipeline, day(5), now=NOW + HOUR).all_stages()
    history = history_of(project.pipeline, NOW)
    assert history.status.verdict.level == level
    assert ("missing" in history.days.values()) == (kind is Project)


def test_overdue_days_and_days_with_an_alert_show_in_the_calendar(tmp_path):
    frame = payments()
    frame.loc[frame.paid_on == day(5), "amount"] *= 100
    project = Project(tmp_path, frame)
    for number in (4, 5):
        project.run(number)
    history = history_of(project.pipeline, morning_after(day(8)))
    assert history.days == history.status.recent_days
    assert list(history.days.values()) == ["live", "alert", "missing", "missing", "missing"]
