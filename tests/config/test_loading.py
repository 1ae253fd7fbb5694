from datetime import UTC, date, datetime

import pytest

from nbpipeline.config import load_pipeline
from nbpipeline.errors import ConfigError

MINIMAL = "name: churn\nsource: {path: churn.csv}\ntarget: left\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "churn.yaml").write_text(text, encoding)
    return load_pipeline(tmp_path / "churn.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "windw: 7d", "windw is not a key. Did you mean 'window'"),
        (MINIMAL + "balance: {methd: none}", "balance.methd is not a key. Did you mean 'method'"),
        (MINIMAL + "balance: {method: weigths}", "balance.method: .* Did you mean 'weights'"),
        (MINIMAL + "features: {age: nubmer}", "features.age: .* Did you mean 'number'"),
        (MINIMAL + "features: {age: {monotonic: up}}", "Did you mean 'monotone'"),
        (MINIMAL + "timezone: Europe/Pariss", "Did you mean 'Europe/Paris'"),
        (MINIMAL + "time: t\nwindow: soon", "window: 'soon' is not a number of days"),
        (MINIMAL + "window: 7d", "window needs days"),
        (MINIMAL + "shards: 0", "shards: should be greater than or equal to 1, not 0"),
        (MINIMAL + "balance: none", "balance holds keys of its own: method"),
        (MINIMAL + "decision: {top_k: 5, threshold: 0.2}", "Give threshold alone"),
        (MINIMAL + "features: {left: category}", "cannot be one of the features"),
        (MINIMAL + "target: again", "line 4: .*'target' is given twice"),
        (MINIMAL + "store: s3://key:secret@bucket", "through the environment"),
        (MINIMAL + "\tid: x", "line 4: not valid YAML"),
        ("name: churn\nsource: churn.csv", "target is missing"),
        ("name: ../up\nsource: a.csv\ntarget: y", "cannot be a name"),
        ("", "needs name, source and target"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_way_out(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message) as error:
        load(tmp_path, text)
    assert str(error.value).startswith(str(tmp_path / "churn.yaml"))
    assert "secret@" not in str(error.value)


@pytest.mark.parametrize("label", ["No", "yes", "on", "007", "1", "true", "12:30"])
def test_a_label_stays_as_typed(tmp_path, label):
    assert load(tmp_path, f"{MINIMAL}positive: {label}").positive == label


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    assert load(tmp_path, MINIMAL.replace("\n", "\r\n"), encoding).target == "left"


def test_paths_are_relative_to_the_file(tmp_path):
    assert load(tmp_path, MINIMAL).store_url == f"{tmp_path}/store/churn"


def test_a_runs_day_is_the_last_that_ended_in_its_time_zone(tmp_path):
    moment = datetime(2026, 3, 10, 2, tzinfo=UTC)
    assert load(tmp_path, MINIMAL).calendar.last_ended(moment) == date(2026, 3, 9)
    assert load(tmp_path, MINIMAL + "timezone: America/Lima").calendar.last_ended(moment) == date(
        2026, 3, 8
    )


def test_the_default_store_is_never_inside_the_dag_folder(tmp_path):
    (folder := tmp_path / "dags" / "pipelines").mkdir(parents=True)
    assert load(folder, MINIMAL).store_url == f"{tmp_path}/.nbpipeline/store/churn"


def test_deep_nesting_is_refused_at_a_stated_limit(tmp_path):
    (file := tmp_path / "a.yaml").write_text("name: " + "[" * 3000 + "]" * 3000)
    with pytest.raises(ConfigError, match="nested more than 50 deep"):
        load_pipeline(file)
