"""After the warm-up, the examples have nothing left to compile."""

import os
import subprocess
import sys
from pathlib import Path

PIPELINES = Path(__file__).parents[2] / "dags/pipelines"
DAYS = {"flights": "2013-01-20", "baskets": "2017-06-01"}
# Runs the command, and names each kernel that it compiles.
WATCHED = """
import sys
from numba.core import event
from nbpipeline.cli import app

with event.install_recorder("numba:compile") as recorder:
    app(sys.argv[1:], standalone_mode=False)
compiled = {(str(each.data["dispatcher"]), str(each.data["args"])) for _, each in recorder.buffer}
sys.exit(str(compiled) if compiled else 0)
"""


def test_the_examples_compile_nothing_after_the_warm_up(tmp_path):
    store = tmp_path / "store"
    variables = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "NBPIPELINE_STORE": str(store)}

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    assert "Compiling" in python("-m", "nbpipeline.warmup").stderr
    assert not store.exists()
    files = sorted(PIPELINES.glob("*.yaml"))
    assert files
    for file in files:
        day = ["--day", DAYS[file.stem]] if file.stem in DAYS else []
        python("-c", WATCHED, "run", file, *day)
