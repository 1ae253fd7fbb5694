import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LOAD = """
import json, sys
from airflow import plugins_manager

plugins, errors = plugins_manager._get_plugins()
sources = [type(plugin.source).__name__ for plugin in plugins if plugin.name == "nbpipeline"]
heavy = {"numba", "pandas", "pyarrow", "nbpipeline.report"} & set(sys.modules)
print(json.dumps([sources, errors, sorted(heavy)]))
"""


@pytest.mark.airflow
@pytest.mark.parametrize(
    ("installed", "source"), [(True, "EntryPointSource"), (False, "PluginsDirectorySource")]
)
def test_the_plugins_folder_registers_one_light_plugin_and_no_error(tmp_path, installed, source):
    packages = tmp_path / "packages"
    packages.mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if installed or not package.name.startswith("nbpipeline"):
            (packages / package.name).symlink_to(package)
    settings = {
        "PYTHONPATH": f"{ROOT}{os.pathsep}{packages}",
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(ROOT / "plugins"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    }
    output = subprocess.check_output([sys.executable, "-S", "-c", LOAD], env=os.environ | settings)
    assert json.loads(output.splitlines()[-1]) == [[source], {}, []]
