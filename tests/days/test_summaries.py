import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.core.settings import Feature, Recipe
from nbpipeline.core.summary import Summary, reservoir
from nbpipeline.days import summaries
from nbpipeline.store import Store
from nbpipeline.store.records import TrainingDay
from tests.pipelines import day

RECIPE = Recipe(features={"x": Feature(type="number")})
# The blocks are aligned on day numbers, so these days make up one block of 32.
START = -day(0).toordinal() % 32


def stored_days(store, rows):
    days = []
    for number in range(START, START + 32):
        random = np.random.default_rng(number)
        labels = pa.array(random.choice(["a", "b"], rows))
        summary = Summary.of(pa.table({"x": random.random(rows)}), labels, RECIPE)
        file = summaries.put(store, day(number), summary)
        own = {"summaries": (file,), "class_rows": {}, "label_findings": (), "refusal": None}
        days.append(TrainingDay(day=day(number), content="", **own))
    return days


@pytest.mark.parametrize(("rows", "blocks"), [(10, 1), (600, 8 + 4 + 2 + 1)])
def test_a_block_is_stored_only_if_it_is_long_or_much_smaller_than_its_days(
    tmp_path, monkeypatch, rows, blocks
):
    monkeypatch.setattr(reservoir, "MOST_ROWS", 512)
    store = Store(str(tmp_path))
    days = stored_days(store, rows)

    assert summaries.merged_days(store, days).rows.sum() == 32 * rows
    assert len(list(tmp_path.glob("steps/*/mergedblock-*"))) == blocks


@pytest.mark.parametrize("first", [0, 5])
def test_another_process_gets_the_same_bytes(tmp_path, first):
    store = Store(str(tmp_path))
    days = stored_days(store, 50)[first:]

    merged = summaries.merged_days(store, days)

    assert summaries.merged_days(Store(str(tmp_path)), days).to_parquet() == merged.to_parquet()
