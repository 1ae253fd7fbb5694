import numpy as np
import pyarrow as pa

from nbpipeline.schema.guessing import guess


def test_row_numbers_with_gaps_are_an_id_and_distinct_large_values_are_not():
    random = np.random.default_rng(0)
    left_by_a_filter, measured = (random.choice(top, 2000, False) for top in (9000, 9_000_000))
    assert guess("booking", pa.array(left_by_a_filter), (), None).kind == "id"
    assert guess("booking", pa.array(measured), (), None).kind == "number"
