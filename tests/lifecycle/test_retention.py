import pandas as pd

from nbpipeline.report import standalone
from nbpipeline.report.rendering import render_page
from nbpipeline.report.run import Question, run_of
from nbpipeline.report.status import history_of
from nbpipeline.store import history, ledger, models
from nbpipeline.store.records import Failure
from tests.pipelines import NOW, Project, day, payments


def nights(folder, last):
    project = Project(folder, payments(days=12, rows=300), window="3d", retention="1d")
    for number in range(3, last + 1):
        project.run(number)
    return project


def test_prune_keeps_what_scores_the_live_model_and_the_window_need(tmp_path):
    project, untouched = nights(tmp_path / "pruned", 9), nights(tmp_path / "untouched", 10)
    before, scores = project.files(), pd.read_parquet(project.root / "scores")
    assert "Would remove" in project.command("prune", "--dry-run").text
    assert project.files() == before

    assert "Removed" in project.command("prune").text
    assert len(project.files()) < len(before)
    assert pd.read_parquet(project.root / "scores")["probability"].equals(scores["probability"])
    for published in history.publications(project.store):
        models.load(project.store, published.model)
    assert project.command("explain", "--id", "p000600").code == 0
    assert "Nothing" in project.command("prune").text

    # With the old days gone from the source, only the store can supply the window.
    project.save(project.frame[project.frame["paid_on"] >= day(9)])
    project.run(10)
    assert project.scores(10).equals(untouched.scores(10))


def test_prune_removes_models_that_never_scored(tmp_path):
    project = nights(tmp_path, 4)
    project.command("rollback")
    for number in (5, 6, 7, 8):
        project.run(number)
    project.command("prune")
    days = [name[:10] for name in models.versions(project.store)]
    assert days == [str(day(number)) for number in (3, 4, 7, 8)]
    models.load(project.store, ledger.live(project.store))


def test_pruned_rows_leave_the_scores_and_say_why_explain_cannot(tmp_path):
    project = nights(tmp_path, 10)
    project.command("prune", "--rows")
    assert len(project.scores(3)) == 300
    assert "were pruned" in project.command("explain", "--id", "p000600").text
    assert project.command("explain", "--id", "p002999").code == 0
    assert project.run(11).fitted.outcome == "promoted"


def run_days(project):
    return [(one - day(0)).days for one, _ in history.runs(project.store)]


def test_prune_removes_old_run_records_and_the_pages_still_show_their_days(tmp_path):
    project = nights(tmp_path, 9)
    calendar = history_of(project.pipeline, NOW).days
    document = standalone.render(project.pipeline, NOW)
    project.command("prune")
    assert run_days(project) == [6, 7, 8, 9]
    assert len(project.store.files.names("attempts")) == 4
    assert history_of(project.pipeline, NOW).days == calendar
    assert standalone.render(project.pipeline, NOW) == document

    run = run_of(project.pipeline, day(4), "live", Question(id="p001000"))
    page = render_page("day", root="", name="test", day=day(4), tab=None, run=run)
    assert "no longer has its record" in page
    assert history.publication(project.store, day(4)).model in page
    assert run.story


def test_prune_keeps_the_records_of_failures_and_of_the_models_that_may_be_live(tmp_path):
    project = nights(tmp_path, 5)
    project.command("rollback")
    for number in range(6, 12):
        project.run(number)
    failure = Failure(stage="score", message="The table is locked.")
    failed = history.run_record(project.store, day(6), "live").model_copy(
        update={"failure": failure}
    )
    project.store.write(history.run_path(day(6), "live"), failed)
    project.command("prune")
    assert run_days(project) == [3, 4, 6, 8, 9, 10, 11]
