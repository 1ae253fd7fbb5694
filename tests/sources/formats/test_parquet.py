"""A wide Parquet file is read in strips of columns, and gives the same rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbpipeline.sources.formats import parquet


@pytest.mark.parametrize("groups", [[0, 1, 2], [2], []])
def test_strips_give_the_rows_of_a_plain_read(tmp_path, monkeypatch, groups):
    random = np.random.default_rng(0)
    table = pa.table(
        {
            **{f"x{n}": random.normal(size=250) for n in range(5)},
            "level": random.choice(["a", "b", None], 250),
            "nested": [[n, None] for n in range(250)],
        }
    )
    pq.write_table(table, file := str(tmp_path / "wide.parquet"), row_group_size=100)
    monkeypatch.setattr(parquet, "OPEN_PAGES_BYTES", 2500)
    monkeypatch.setattr(parquet, "batch_rows", lambda _: 30)
    wide, names = parquet.ParquetTable("wide", file), table.column_names[::-1]
    assert len(wide._strips(names)) > 2
    wide.row_groups = groups
    batches = list(wide.batches(names, ["level"]))
    expected = [row for group in groups for row in table[100 * group :][:100].to_pylist()]
    assert [row for batch in batches for row in batch.to_pylist()] == expected
    assert all(batch.column_names == names and len(batch) <= 30 for batch in batches)
