"""What Airflow's own parser makes of the DAG files."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nbpipeline.airflow.broken_files import problems_in
from nbpipeline.errors import ConfigError

DAGS = Path(__file__).parents[2] / "dags"
STAGES = ["ingest", "validate", "transform", "balance", "fit", "score"]


def pipeline_text(name, more=""):
    return f"name: {name}\nsource: no-such-file.csv\ntarget: churn\n{more}\n"


@pytest.fixture
def parse(tmp_path):
    def parse(**files):
        from airflow.dag_processing.dagbag import DagBag

        shutil.copytree(DAGS, tmp_path / "dags", ignore=shutil.ignore_patterns("*.yaml"))
        (tmp_path / "dags" / "pipelines").mkdir(exist_ok=True)
        for name, text in files.items():
            (tmp_path / "dags" / "pipelines" / f"{name}.yaml").write_text(text)
        return DagBag(tmp_path / "dags")

    return parse


def test_a_plain_file_gives_the_six_stages_in_order(parse):
    bag = parse(plain=pipeline_text("plain"))
    dag = bag.dags["plain"]
    assert not bag.import_errors
    assert [task.task_id for task in dag.topological_sort()] == STAGES
    assert dag.get_task("score").upstream_task_ids == {"validate", "fit"}
    assert dag.tags == {"nbpipeline"}
    assert dag.timetable.summary == "0 2 * * *"
    assert dag.params.dump() == {"overwrite": False, "restate": False}
    assert "up to 2:00:00" in dag.doc_md


def test_other_tasks_appear_only_when_the_file_asks(parse):
    dags = parse(
        sharded=pipeline_text("sharded", "shards: 4"),
        gated=pipeline_text("gated", "gate: {approval: true}"),
    ).dags
    assert set(dags["gated"].task_ids) == {*STAGES, "approve"}
    mapped = {task.task_id for task in dags["sharded"].tasks if task.is_mapped}
    assert mapped == {"ingest_shard", "validate_shard", "score_shard"}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name: [", "not valid YAML"),
        (pipeline_text("broken", "windw: 3d"), "Did you mean 'window'"),
        (pipeline_text("broken", "schedule: nightly"), "not a cron expression"),
        (pipeline_text("broken", "schedule: ''"), "not a cron expression"),
        (pipeline_text("broken", "schedule: 0 2 30 2 *"), "ever comes due"),
        (pipeline_text("broken", "alerts: {notify: [{notifier: no.Such}]}"), "cannot import"),
        (pipeline_text("broken", "alerts: {notify: [{notifier: os.getcwd}]}"), "not an Airflow"),
        (pipeline_text("broken", "alerts: {notify: [risk]}"), "e-mail address"),
        (pipeline_text("sound"), "already has the name 'sound'"),
        (pipeline_text("SOUND"), "already has the name 'sound'"),
    ],
)
def test_a_broken_file_is_an_import_error_and_hides_no_other_dag(parse, text, complaint):
    bag = parse(broken=text, sound=pipeline_text("sound"))
    [(file, error)] = bag.import_errors.items()
    assert [name for name, dag in bag.dags.items() if dag.tags] == ["sound"]
    assert bag.dags["sound"].default_args["pipeline_file"].endswith("sound.yaml")
    assert bag.dags["sound"].fileloc != file
    [(broken, problem)] = problems_in(error).items()
    assert broken.endswith("broken.yaml")
    assert complaint in problem


@pytest.mark.parametrize(
    ("more", "recipients"),
    [
        ("windw: 3d\nalerts: {notify: a@example.com}", ["a@example.com"]),
        ("alerts: {dedline: 1h, notify: a@example.com}", ["a@example.com"]),
        ("id: [\nalerts:\n  notify:\n\n  - a@example.com\nwindow: {", ["a@example.com"]),
        ("alerts: {notify: [a@example.com", []),
        ("windw: 3d", []),
    ],
)
def test_a_broken_file_gets_an_alerting_dag_if_it_still_says_whom_to_tell(parse, more, recipients):
    dags = parse(**{"my file": pipeline_text("mine", more)}).dags.values()
    assert [one.to for dag in dags for one in dag.get_task("alert").notifiers] == recipients


def test_one_pipeline_needs_one_call(tmp_path):
    from nbpipeline.airflow.dags import pipeline_dag

    file = tmp_path / "mine.yaml"
    with pytest.raises(ConfigError, match=r"mine\.yaml"):
        pipeline_dag(file)
    file.write_text(pipeline_text("mine", "schedule: '@weekly'"))
    assert pipeline_dag(file).task_ids == STAGES


def test_the_examples_parse_and_serialize_without_a_heavy_library():
    script = f"""
import json, sys
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization
bag = DagBag({str(DAGS)!r})
parsed = sorted(sys.modules)
for dag in bag.dags.values():
    DagSerialization.from_dict(DagSerialization.to_dict(dag))
print(json.dumps([sorted(bag.dags), bag.import_errors, parsed]))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    dags, errors, modules = json.loads(output.stdout.splitlines()[-1])
    assert (dags, errors) == (["baskets", "churn", "flights", "recipe", "spam"], {})
    heavy = "duckdb great_expectations numba numpy pandas pyarrow scipy sklearn"
    assert not set(heavy.split()) & set(modules)
