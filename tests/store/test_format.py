"""A store of format 1 must open, whole, in every later version."""

import json
import shutil

import pandas as pd
import pytest

from nbpipeline.config import load_pipeline
from nbpipeline.store import Store, history, ledger
from nbpipeline.store.lookup import scored_row
from tests.pipelines import command, day
from tests.store.format_1 import FIXTURE


@pytest.fixture
def file(tmp_path):
    shutil.unpack_archive(FIXTURE, tmp_path)
    return tmp_path / "fraud.yaml"


def test_its_scores_models_and_ledger_are_read(file, tmp_path, caplog):
    assert command("scores", file, "-o", tmp_path / "scores.parquet").code == 0
    assert len(pd.read_parquet(tmp_path / "scores.parquet")) == 449
    statuses = [model["status"] for model in json.loads(command("models", file, "--json").text)]
    assert statuses == ["never live", "live, held", "rolled back"]
    assert command("report", file, "-o", tmp_path / "report.html").code == 0
    assert "damaged" not in caplog.text


def test_its_models_give_the_scores_that_they_published(file):
    store = Store.open(load_pipeline(file))
    for id in ("p000300", "p000450", "p000749"):
        row = scored_row(store, id)
        again = row.model.score(row.features).log_odds[0]
        assert again == pytest.approx(row.score["log_odds"], abs=1e-12)


def test_the_next_night_learns_from_its_stored_days(file):
    # Only the new day and the newly mature labels are left in the source.
    source = file.with_name("payments.parquet")
    rows = pd.read_parquet(source)
    rows[rows["paid_on"] >= day(5)].to_parquet(source)
    assert command("run", file, "--day", day(6)).code == 0
    store = Store.open(load_pipeline(file))
    record = history.run_record(store, day(6), "live")
    assert record.transformed.learnt_days == (day(1), day(2), day(3), day(4))
    assert (record.fitted.outcome, record.scored.model) == ("held", ledger.live(store))
