"""Whatever breaks, readers see whole scores, the live model loads, and a retry ends well."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sqlalchemy import create_engine, text

from nbpipeline.errors import PassingError, StoreError
from nbpipeline.store import history, ledger, models
from nbpipeline.store.records import Revision
from nbpipeline.store.revisions import PUBLISHED
from tests.pipelines import Project, day, payments

KILLS = int(os.environ.get("NBPIPELINE_TEST_KILLS", "12"))


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    """Day 5 has backfilled scores, which tonight's run will replace."""
    project = Project(
        tmp_path_factory.mktemp("before"), payments(days=6), model={"method": "textbook"}
    )
    project.run(4)
    project.backfill([5])
    project.configure(model=None)
    return project


@pytest.fixture(scope="module")
def after(before, tmp_path_factory):
    project = copy_of(before, tmp_path_factory.mktemp("after"))
    assert project.run(5).fitted.outcome == "promoted"
    return project


def copy_of(project, folder):
    shutil.copytree(project.folder, folder, dirs_exist_ok=True)
    return Project(folder, project.frame, **project.settings)


def readable(project):
    return (
        pd.read_parquet(project.root / "scores").query(f"day == '{day(5)}'")["probability"].tolist()
    )


def check_and_retry(project, before, after):
    assert readable(project) in (readable(before), readable(after))
    models.load(project.store, ledger.live(project.store))
    project.run(5)
    assert readable(project) == readable(after)
    assert project.scores(5).equals(after.scores(5))
    assert ledger.entries(project.store) == ledger.entries(after.store)


def test_a_run_killed_at_random_moments(before, after, tmp_path):
    projects = [copy_of(before, tmp_path / str(number)) for number in range(KILLS + 2)]
    killer = [sys.executable, "-m", "tests.store.killer", *(project.file for project in projects)]
    subprocess.run(killer, cwd=Path(__file__).parents[2], check=True)
    for project in projects:
        check_and_retry(project, before, after)


def test_the_same_day_started_twice_at_once(before, after, tmp_path):
    project = copy_of(before, tmp_path)
    run = [sys.executable, "-m", "nbpipeline.cli", "run", project.file, "--day", str(day(5))]
    twins = [subprocess.Popen(run, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [twin.wait() for twin in twins] == [0, 0]
    assert readable(project) == readable(after)
    assert len(ledger.entries(project.store)) == len(PUBLISHED.every(project.store, day(5))) == 2


@pytest.mark.services
def test_a_disk_that_fills_up(before, after, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode:
        pytest.skip("Mounting a small tmpfs needs root.")
    try:
        refusals = 0
        for spare in range(0, 120_000, 12_000):
            project = copy_of(before, disk / "project")
            (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - spare))
            try:
                project.run(5)
            except PassingError as error:
                refusals += "No space left on device. Free some space" in str(error)
            (disk / "ballast").unlink()
            check_and_retry(project, before, after)
            shutil.rmtree(project.folder)
        assert refusals >= 3
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.services
def test_a_sql_connection_dropped_in_mid_read(before, after, tmp_path, postgres_url):
    engine, project = create_engine(postgres_url), copy_of(before, tmp_path)
    project.frame.to_sql("survival", engine, index=False)

    def serve(rows):
        with engine.begin() as database:
            database.execute(text(f"CREATE OR REPLACE VIEW served AS {rows}"))

    project.configure(source={"sql": "SELECT * FROM served ORDER BY 1", "url": postgres_url})
    serve("SELECT * FROM survival")
    project.run(4)
    cut = "CASE WHEN payment = 'p002300' THEN pg_terminate_backend(pg_backend_pid()) ELSE true END"
    serve(f"SELECT * FROM survival WHERE {cut}")
    with pytest.raises(PassingError):
        project.run(5)
    assert readable(project) == readable(before)
    serve("SELECT * FROM survival")
    project.run(5)
    assert readable(project) == pytest.approx(readable(after), abs=1e-9)


def damage(path, seed):
    data = bytearray(path.read_bytes())
    middle = len(data) // 2
    data[middle] ^= 0xFF
    path.write_bytes(data if seed % 2 else data[:middle])


def test_any_file_that_can_be_rebuilt_is(after, tmp_path):
    undisturbed = copy_of(after, tmp_path / "undisturbed")
    undisturbed.run(6)
    rebuilt = ("data", "steps", "runs", "scores", "inferred", "quality")
    files = sorted(file for file in after.files() if file.parts[0] in rebuilt)
    for seed, file in enumerate(random.Random(0).sample(files, min(len(files), 2 * KILLS))):
        project = copy_of(after, tmp_path / str(seed))
        damage(project.root / file, seed)
        project.run(5)
        project.run(6)
        assert project.scores(6).equals(undisturbed.scores(6)), file


def test_damaged_scores_are_named_and_then_rebuilt(after, tmp_path):
    project = copy_of(after, tmp_path)
    for path in (history.scores_path(day(5)), history.publication(project.store, day(5)).file):
        damage(project.root / path, 0)
    output = project.command("scores", "-o", tmp_path / "scores.csv")
    assert f"day={day(5)}/scores.parquet is damaged" in output.text
    project.run(5)
    assert readable(project) == readable(after)


def test_a_damaged_live_model_is_trained_again(after, tmp_path):
    project = copy_of(after, tmp_path)
    live = ledger.live(project.store)
    damage(project.root / models.version(project.store, live).model, 1)
    project.run(6)
    assert models.load(project.store, live).to_json() == models.load(after.store, live).to_json()


def test_rows_that_the_source_no_longer_has_are_named(after, tmp_path):
    project = copy_of(after, tmp_path)
    record = history.run_record(project.store, day(5), "live")
    (part,) = project.store.read(record.ingested.rows[day(5)], Revision).parts
    damage(project.root / part.file, 0)
    project.save(project.frame.assign(age=project.frame["age"] + 1))
    with pytest.raises(StoreError, match=f"{part.file}.*cannot be rebuilt.*restate"):
        project.run(6)
    assert project.command("restate", "--from", day(5)).code == 0
    assert project.run(6).failure is None
