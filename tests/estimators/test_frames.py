"""`NaiveBayes` reads a frame as a pipeline reads a file."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nbpipeline import NaiveBayes
from tests.pipelines import Project, payments


def as_people_write_it():
    frame = payments(days=1, rows=1500).drop(columns="paid_on")
    rng, fraud = np.random.default_rng(1), frame["fraud"] == "yes"
    words = np.array(["late", "bill", "great", "slow", "thanks", "again", "never", "help"])
    return frame.assign(
        amount=(frame["amount"] * 30).map("${:,.2f}".format),
        channel=frame["channel"].where(rng.random(1500) < 0.9, "?").replace("shop", " shop "),
        area_code=np.where(rng.random(1500) < 0.2 + 0.3 * fraud, 415, rng.choice([408, 510], 1500)),
        note=[" ".join(rng.choice(words[: 5 + 3 * each], 6)) for each in fraud],
    )


def test_a_pipeline_that_infers_its_columns_fits_the_estimators_model(tmp_path):
    frame = as_people_write_it()
    frame.to_csv(tmp_path / "payments.csv", index=False)
    project = Project.snapshot(tmp_path, frame, source="payments.csv", features=None)
    assert project.command("run", "--day", "2026-03-01").code == 0
    X = frame.drop(columns=["payment", "fraud"])
    model = NaiveBayes().fit(X, frame["fraud"])
    kinds = [feature.type for feature in model.features_.values()]
    assert kinds == ["number", "number", "category", "category", "text"]
    scores = project.scores(1).set_index("payment").loc[frame["payment"]]
    np.testing.assert_allclose(scores["probability"], model.predict_proba(X)[:, 1], atol=1e-6)


def test_the_decimal_mark_of_the_first_rows_holds_for_later_ones(tmp_path):
    amounts = np.arange(1, 201) * 10.25
    spelt = [f"{each:,.2f}".translate(str.maketrans(",.", ".,")) for each in amounts]
    NaiveBayes().fit(pd.DataFrame({"x": spelt}), amounts > 1000).save(tmp_path / "model")
    later = pd.DataFrame({"x": ["1.500"]})
    assert NaiveBayes.load(tmp_path / "model").predict(later).tolist() == [True]


def viewed(frame):
    table = pa.Table.from_pandas(frame)
    kinds = [pa.string_view() if each == pa.large_string() else each for each in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"channel": pl.Categorical}),
        lambda frame: pl.from_pandas(frame).cast(
            {"channel": pl.Enum(["web", "phone", " shop ", "?"])}
        ),
        viewed,
    ],
    ids=["polars", "categorical", "enum", "string_view"],
)
def test_polars_and_string_views_give_the_same_model(convert):
    frame = as_people_write_it().drop(columns="payment")
    X, y = frame.drop(columns="fraud"), frame["fraud"]
    expected = NaiveBayes().fit(X, y).predict_proba(X)
    model = NaiveBayes().fit(convert(X), convert(frame)["fraud"])
    np.testing.assert_allclose(model.predict_proba(convert(X)), expected, atol=1e-12)


@pytest.mark.parametrize("convert", [pl.from_pandas, viewed])
@pytest.mark.parametrize(
    ("name", "columns"),
    [("CategoricalNB", ["channel", "area_code"]), ("GaussianNB", ["age", "area_code"])],
)
def test_the_families_take_them_too(convert, name, columns):
    import nbpipeline

    frame, family = as_people_write_it(), getattr(nbpipeline, name)
    expected = family().fit(frame[columns], frame["fraud"]).predict_proba(frame[columns])
    model = family().fit(convert(frame[columns]), convert(frame)["fraud"])
    np.testing.assert_allclose(model.predict_proba(convert(frame[columns])), expected)


def test_a_polars_series_is_one_column():
    frame = as_people_write_it()
    model = NaiveBayes().fit(pl.Series(frame["note"]), frame["fraud"])
    assert model.features_["note"].type == "text"
