from datetime import date

import pyarrow as pa

DAY = date(2024, 3, 1)


def scores(ids, day=DAY, id_column="customer", **columns):
    rows = len(ids)
    reasons = pa.array(["plan is basic", "age is 30"] * rows).dictionary_encode()
    return pa.table(
        {
            id_column: ids,
            "day": pa.array([day] * rows, pa.date32()),
            "prediction": pa.array(["-1"] * rows, pa.string()).dictionary_encode(),
            "probability": pa.array([0.1 + 0.2] * rows, pa.float64()),
            "log_odds": pa.array([-0.85] * rows, pa.float64()),
            "reasons": pa.ListArray.from_arrays(list(range(0, 2 * rows + 1, 2)), reasons),
            "model": pa.array(["v1"] * rows, pa.string()),
            "in_sample": pa.array([False] * rows, pa.bool_()),
        }
        | columns
    )
