import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from nbpipeline.core.numeric.hashing import row_keys

WORDS = ["", "a", "a\0", "exactly8", "exactly8!", None, "發票", "x" * 100]


def keys(*columns):
    return row_keys(pa.table(list(columns), [str(at) for at in range(len(columns))]))


@pytest.mark.parametrize(
    "column",
    [
        pa.array(WORDS, pa.large_string()),
        pa.array(WORDS).dictionary_encode(),
        pa.array(WORDS).dictionary_encode(null_encoding="encode"),
        pa.array(["unused", *WORDS]).dictionary_encode()[1:],
        pa.array(["before", *WORDS, "after"])[1:-1],
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (WORDS[:3], WORDS[3:])]),
    ],
)
def test_the_encoding_does_not_matter(column):
    assert keys(column).tolist() == keys(pa.array(WORDS)).tolist()


def test_different_rows_get_different_keys():
    assert len(set(keys(pa.array(WORDS)))) == len(WORDS)
    signs = np.array([[1.0, 2.0], [2.0, 1.0], [-1.0, -2.0], [-1.0, 2.0], [1.0, -2.0]])
    assert len(set(keys(*signs.T))) == len(signs)


def test_equal_numbers_get_equal_keys():
    assert keys(pa.array([0.0, None])).tolist() == keys(pa.array([-0.0, -np.nan])).tolist()
    assert keys(pa.array([7, None], pa.int8())).tolist() == keys(pa.array([7, None])).tolist()


def test_keys_are_the_same_in_every_process():
    assert keys(pa.array([1.5]), pa.array([7]), pa.array(["a"])).tolist() == [16150403084890492154]


@pytest.mark.parametrize("kind", [int, float, str])
def test_consecutive_ids_are_spread_evenly(kind):
    found = keys(pa.array(np.arange(100_000).astype(kind)))
    assert len(np.unique(found)) == len(found)
    for part in (found % 100, found >> 57):
        assert stats.chisquare(np.bincount(part.astype(int))).pvalue > 0.001


def test_long_text_has_the_same_keys_in_blocks(monkeypatch):
    expected = keys(pa.array(WORDS)).tolist()
    monkeypatch.setattr("nbpipeline.core.numeric.hashing._BLOCK_BYTES", 9)
    assert keys(pa.array(WORDS)).tolist() == expected


def test_keys_stay_those_that_stored_samples_hold():
    columns = (
        pa.array([1.5, -0.0, None, -np.nan, np.inf, -np.inf]),
        pa.array([1, 2, 3, None, 5, 6.5], pa.float32()),
        pa.array([1, None, 3, 4, 5, 6]),
        pa.array(["a", "b", None, "", "a", "é"]),
        pa.array([1.0, -0.0, None, 2, 3, np.nan]).dictionary_encode(),
    )
    assert keys(*columns).tolist() == [
        *(11845624501211731681, 3312743408597924756, 9729736897333811138),
        *(274302038294499135, 10814558431687440939, 9660342245485492860),
    ]
