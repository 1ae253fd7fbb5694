"""A store of format 1 must open, whole, in every later version."""

import itertools
import json
import shutil
import sys
from contextlib import suppress
from unittest import mock

import pandas as pd
import pytest

from nbpipeline.config import load_pipeline
from nbpipeline.days import summaries
from nbpipeline.days.lookup import scored_row
from nbpipeline.store import Store, history, ledger, models
from nbpipeline.store.backends import Folder
from tests.pipelines import Project, command, day, payments
from tests.store import format_1_kinds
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
        row = scored_row(load_pipeline(file), store, id)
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
    assert record.transformed.learnt_days == tuple(map(day, range(1, 6)))
    assert (record.fitted.outcome, record.scored.model) == ("held", ledger.live(store))


def unpacked(folder, kind):
    shutil.unpack_archive(format_1_kinds.FIXTURE, folder)
    return Project(folder / kind, payments(days=6, rows=150), **format_1_kinds.KINDS[kind])


def learnt(record):
    return [(one.day, one.class_rows, one.absent) for one in record.validated.window]


@pytest.mark.parametrize("kind", format_1_kinds.KINDS)
def test_reading_a_store_of_format_1_leaves_it_untouched(tmp_path, kind):
    project = unpacked(tmp_path, kind)
    before, first = project.files(), project.scores(5).iloc[0]
    row = scored_row(project.pipeline, project.store, str(first.iloc[0]))
    assert row.model.score(row.features).log_odds[0] == pytest.approx(first["log_odds"], abs=1e-12)
    assert project.command("report", "-o", tmp_path / "report.html").code == 0
    rows = project.folder / "payments.parquet"
    assert project.command("score", rows, "-o", tmp_path / "scores.csv").code == 0
    assert project.files() == before


@pytest.mark.parametrize("kind", format_1_kinds.KINDS)
def test_migrated_days_train_the_model_that_fresh_ones_do(tmp_path, kind):
    old, fresh = unpacked(tmp_path / "old", kind), unpacked(tmp_path / "fresh", kind)
    shutil.rmtree(fresh.root)
    if kind != "snapshot":
        old.save(old.frame[old.frame["paid_on"] >= day(5)])
    records = old.run(6), fresh.run(6)
    assert learnt(records[0]) == learnt(records[1])
    losses = [
        models.version(project.store, record.fitted.candidate).quality.log_loss
        for project, record in zip((old, fresh), records, strict=True)
    ]
    assert losses[0] == pytest.approx(losses[1], abs=1e-9)
    assert json.loads((old.root / "format.json").read_text()) == {"format": 2}
    assert old.command("explain", "--id", old.scores(5).iloc[0, 0], "--day", day(5)).code == 0


def test_a_column_that_format_1_stored_derived_is_never_derived_twice(tmp_path):
    project = unpacked(tmp_path, "derived")
    project.save(project.frame[project.frame["paid_on"] >= day(3)])
    project.configure(derive=project.settings["derive"] | {"amount": "-amount"})
    record = project.run(6)
    assert [one.absent for one in record.validated.window] == [("amount",)] * 2 + [()] * 3
    sample = summaries.merged(project.store, record.validated.window[2].summaries).sample
    rows = project.frame[(project.frame["paid_on"] == day(3)) & (project.frame["age"] > 25)]
    assert set(sample.table["amount"].to_pylist()) == set(-rows["amount"])


def test_a_migration_that_is_cut_off_after_any_write_is_finished_by_the_next_run(tmp_path):
    expected = learnt(unpacked(tmp_path / "whole", "derived").run(6))
    for writes in itertools.count():
        project, left = unpacked(tmp_path / str(writes), "derived"), iter(range(writes))
        project.save(project.frame[project.frame["paid_on"] >= day(5)])

        def dying(write, left=left):
            return lambda *given: write(*given) if next(left, None) is not None else sys.exit()

        with (
            mock.patch.object(Folder, "create", dying(Folder.create)),
            mock.patch.object(Folder, "replace", dying(Folder.replace)),
            suppress(SystemExit),
        ):
            assert project.start(6).space
            break
        assert learnt(project.run(6)) == expected
    assert writes > 10


def test_a_damaged_ledger_record_asks_for_a_backup(file):
    (file.parent / "store/fraud/ledger/000003.json").write_text("{}")
    for name, *arguments in (("run", "--day", day(6)), ("models",)):
        text = command(name, file, *arguments).text
        assert "Restore it from a backup" in text
        assert "again" not in text
