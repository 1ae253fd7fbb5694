import json
import os
import subprocess
import sys

import pytest

from tests.airflow.harness import payments, write_pipeline

NIGHT = """
import json, sys, threading
from datetime import UTC, date, datetime

from nbpipeline.airflow.preloaded import preload

preload()
loaded = set(sys.modules)

from nbpipeline.config import load_pipeline
from nbpipeline.lifecycle.running import start
from nbpipeline.sources import sql

unsafe_to_fork = threading.active_count() - 1 + sql._database.cache_info().currsize
start(load_pipeline(sys.argv[1]), date(2024, 3, 10), now=datetime.now(UTC)).all_stages()
print(json.dumps([unsafe_to_fork, sorted(sys.modules.keys() - loaded)]))
"""


@pytest.mark.airflow
def test_a_night_needs_no_large_library_that_was_not_preloaded_and_no_thread_runs(tmp_path):
    pipeline = write_pipeline(tmp_path, "night", payments("2024-03-07", "2024-03-10"))
    command = [sys.executable, "-c", NIGHT, pipeline.file]
    output = subprocess.check_output(command, env=os.environ | {"AIRFLOW_HOME": str(tmp_path)})
    unsafe_to_fork, late = json.loads(output.splitlines()[-1])
    assert not unsafe_to_fork
    large = ("duckdb", "great_expectations", "numba", "pandas", "scipy", "sklearn")
    assert [name for name in late if name.startswith(large) and name.count(".") < 2] == []
    assert [name for name in late if name.startswith("nbpipeline")] == []
