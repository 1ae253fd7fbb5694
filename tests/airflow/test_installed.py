import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = """
from pathlib import Path
from nbpipeline.airflow import launcher
from nbpipeline.airflow.dags import register_dags
from nbpipeline.config import load_pipeline

for dag in register_dags(launcher._examples()):
    pipeline = load_pipeline(dag.default_args["pipeline_file"])
    path = pipeline.source.path or pipeline.events["baskets"].path
    data = Path(pipeline.locate(path)).resolve(strict=True)
    print("example", pipeline.name, data.parent, pipeline.store_url, sep="|")
"""


@pytest.mark.services
def test_an_installed_wheel_finds_its_examples_and_stores_outside_itself(tmp_path):
    """Building the wheel fetches hatchling, so this is not among the tests that run offline."""
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", site, ROOT], check=True)
    environment = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True
    )
    assert [line for line in output.splitlines() if line.startswith("example|")] == [
        f"example|{name}|{site}/nbpipeline/examples/data|{tmp_path}/.nbpipeline/store/{name}"
        for name in ("baskets", "churn", "flights", "recipe", "spam")
    ]
