import io
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nbpipeline.core.text import letters
from nbpipeline.core.text.counts import TextCounts
from nbpipeline.core.text.plan import TextPlan, counting_plan
from nbpipeline.errors import ConfigError
from tests.core.text.corpus import count, feature, messages, strings

TEXTS, CODES = messages(400, classes=3)
TEXTS[5], TEXTS[6] = None, " "


def parts(size, **options):
    starts = range(0, len(TEXTS), size)
    return [count(TEXTS[at : at + size], CODES[at : at + size], **options) for at in starts]


def documents(counts):
    return dict(zip(counts.tokens.to_pylist(), counts.documents.tolist(), strict=True))


def test_counts_are_weighted_and_documents_are_not():
    texts, weights = ["go go stop", "go", None, "unseen"], np.array([2.0, 0.5, 3.0, 0.0])
    counts = count(texts, [0, 1, 1, 0], method="textbook", weights=weights)
    amounts = dict(zip(counts.tokens.to_pylist(), counts.amounts.tolist(), strict=True))
    assert amounts == {"go": [4, 0.5], "stop": [2, 0]}
    assert documents(counts) == {"go": 2, "stop": 1}
    assert (counts.totals.written, counts.totals.blank) == ((2, 0.5), (0, 3))


@pytest.mark.parametrize("method", ["default", "textbook"])
def test_any_batching_grouping_and_order_gives_the_same_counts(method, monkeypatch):
    whole = count(TEXTS, CODES, method=method).to_table()
    pieces = [*parts(37, method=method), count([], [], method=method)]
    grouped = [TextCounts.merge(pieces[7:]), TextCounts.merge(reversed(pieces[:7]))]
    assert TextCounts.merge(pieces).to_table() == whole
    assert TextCounts.merge(grouped).to_table() == whole
    monkeypatch.setattr(letters, "BATCH_BYTES", 200)
    assert count(TEXTS[::-1], CODES[::-1], method=method).to_table() == whole


def test_parts_may_have_different_classes():
    plan = counting_plan(feature(), "textbook")
    one = TextCounts.of(strings(["x", "x x"]), np.array([0, 1]), ("c", "b"), None, plan)
    other = TextCounts.of(strings(["x x x"]), np.array([0]), ("a",), None, plan)
    merged = TextCounts.merge([one, other])
    assert merged.classes == ("a", "b", "c")
    assert merged.amounts.tolist() == [[3, 2, 1]]


def test_a_class_scaled_to_nothing_can_be_counted_anew():
    whole, last = count(TEXTS, CODES), np.flatnonzero(CODES == 2)
    anew = count([TEXTS[row] for row in last], CODES[last])
    merged = TextCounts.merge([whole.mapped(np.diag([1.0, 1.0, 0.0])), anew])
    assert merged.to_table() == whole.to_table()


def test_chunked_sliced_and_large_strings_count_alike():
    whole = count(TEXTS, CODES)
    padded = pa.array(["left out", *TEXTS], pa.large_string())
    chunked = pa.chunked_array([padded[1:100], padded[100:]])
    counts = TextCounts.of(chunked, CODES, whole.classes, None, whole.plan)
    assert counts.to_table() == whole.to_table()


@pytest.mark.parametrize("rows", [0, 400])
def test_counts_survive_parquet(rows):
    counts, file = count(TEXTS[:rows], CODES[:rows]), io.BytesIO()
    pq.write_table(counts.to_table(), file, row_group_size=500)
    restored = TextCounts.from_table(pq.read_table(file))
    assert restored.to_table() == counts.to_table()
    np.testing.assert_array_equal(restored.keys, counts.keys)


def test_past_the_capacity_only_rare_occurrences_are_lost(monkeypatch):
    exact = documents(count(TEXTS, CODES, method="textbook"))
    monkeypatch.setattr(TextPlan, "capacity", 60)
    pieces = parts(100, method="textbook")
    bounded = documents(TextCounts.merge(pieces))
    most_lost = sum(piece.documents.min() for piece in pieces)
    assert len(bounded) == 60 < len(exact)
    assert all(0 <= exact[token] - kept <= most_lost for token, kept in bounded.items())
    assert all(bounded[token] == rows for token, rows in Counter(exact).most_common(10))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (feature("gaussian"), "does not apply to text"),
        (feature("bernoulli", counting="tfidf"), "cannot use counting: tfidf"),
    ],
)
def test_settings_that_make_no_sense_for_text_are_refused(column, message):
    with pytest.raises(ConfigError, match=message):
        counting_plan(column, "default")
