import pytest

import nbpipeline
from nbpipeline.errors import DataError
from tests.days.events import features_of, fraud_project, lapse_project, orders
from tests.pipelines import day

HISTORY = {
    "usual": {"value": "avg(amount)", "by": "customer", "last": "3d"},
    "rate": {"value": "avg(fraud)", "by": "customer", "last": "5d"},
}
FEATURES = dict.fromkeys(["amount", "usual", "rate", "unusual"], "number")


def test_history_comes_from_the_store_as_it_grows(tmp_path):
    frame = orders()
    project = fraud_project(
        tmp_path, frame, history=HISTORY, features=FEATURES, derive={"unusual": "amount / usual"}
    )
    project.run(16)
    model = nbpipeline.load(project.file)
    rows = {n: frame[frame["at"].dt.date == day(n)].drop(columns="fraud") for n in (16, 18)}
    before, expected = project.files(), project.scores(16)["probability"].tolist()
    assert model.score(rows[16])["probability"].tolist() == expected
    assert model.score(rows[16].to_dict("records")[-1])["probability"] == expected[-1]
    assert len(model.score(rows[16][:0])) == 0
    assert project.files() == before
    with pytest.raises(DataError, match="stored only up to"):
        model.score(rows[18])
    with pytest.raises(DataError, match="no column 'customer'"):
        model.score(rows[16].drop(columns="customer"))

    project.backfill([18], version=model.version)
    assert (
        model.score(rows[18])["probability"].tolist() == project.scores(18)["probability"].tolist()
    )


def test_an_exported_model_takes_history_from_the_caller(tmp_path):
    project = lapse_project(tmp_path)
    project.run(18)
    published = project.scores(18)
    customers = published[["customer"]]
    assert (
        nbpipeline.load(project.file)
        .score(customers)["probability"]
        .equals(published["probability"])
    )

    assert project.command("export", "--model", "-o", tmp_path / "model.json").code == 0
    assert "orders.parquet" not in (tmp_path / "model.json").read_text()
    model, given = nbpipeline.load(tmp_path / "model.json"), features_of(project, 18)
    given = given[["orders", "spent", "recency"]]
    assert model.score(given)["probability"].equals(published["probability"])
    assert model.score(given.to_dict("records")[0])["probability"] == published["probability"][0]
    with pytest.raises(DataError, match="lacks the history columns orders, spent, recency"):
        model.score({"customer": 7})
