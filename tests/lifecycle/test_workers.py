"""A backfill on several processes."""

import pickle
import signal
import subprocess
import sys
import time

import psutil
import pytest
from pandas.testing import assert_frame_equal

from tests.pipelines import Project, day, payments


def project_of(folder, days):
    frame = payments(days=days, rows=150)
    return Project(folder, frame[frame["paid_on"] != day(20)], window="6d", label_delay="1d")


def test_two_processes_give_the_scores_and_the_table_of_one(tmp_path):
    one, two = project_of(tmp_path / "1", 32), project_of(tmp_path / "2", 32)
    texts = [
        project.command("backfill", "--from", day(1), "--to", day(32), "--jobs", jobs).text
        for jobs, project in enumerate((one, two), 1)
    ]
    assert "1 no rows" in texts[0]
    assert texts[0].partition("Scores ")[0] == texts[1].partition("Scores ")[0]
    for number in (8, 9, 17, 21, 25, 32):
        assert_frame_equal(one.scores(number), two.scores(number), check_exact=True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(tmp_path, ending):
    project = project_of(tmp_path, 60)
    arguments = ["backfill", project.file, "--from", day(1), "--to", day(60), "--jobs", 2]
    with subprocess.Popen([sys.executable, "-m", "nbpipeline.cli", *map(str, arguments)]) as job:
        while not (project.root / "steps").exists():
            assert job.poll() is None
            time.sleep(0.05)
        children = psutil.Process(job.pid).children(recursive=True)
        job.send_signal(ending)
    assert len(children) >= 2
    _, left = psutil.wait_procs(children, timeout=5)
    assert [one for one in left if one.status() != psutil.STATUS_ZOMBIE] == []
    assert job.returncode != 0


def test_a_worker_can_hand_over_the_error_of_a_damaged_file(tmp_path):
    error = Project(tmp_path).store.damaged("rows/2026-03-01.0001.json")
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.path) == (str(error), error.path)
