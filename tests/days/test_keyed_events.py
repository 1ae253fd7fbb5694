import numpy as np
import pyarrow as pa
import pytest

from nbpipeline.config.history import Aggregate
from nbpipeline.days import keyed_events
from nbpipeline.scoring.history import GROUP, INSTANT
from nbpipeline.store import Store


def batch(seed, rows=200):
    random = np.random.default_rng(seed)
    keys = pa.array(random.integers(40, size=rows, dtype=np.uint64), mask=random.random(rows) < 0.1)
    # Few instants, so that the order of simultaneous events matters.
    instants = random.integers(5, size=rows)
    shops = pa.array(random.choice(["east", "west", f"new {seed}"], rows)).dictionary_encode()
    return pa.table({"amount": random.random(rows), "shop": shops, GROUP: keys, INSTANT: instants})


@pytest.mark.parametrize("value", ["last(amount)", "sum(amount)", "count(DISTINCT shop)"])
def test_a_look_back_is_read_once_and_gives_the_same_from_disk_as_from_memory(
    tmp_path, monkeypatch, value
):
    reads = []

    def read():
        reads.append(1)
        return map(batch, range(4))

    def answers():
        events = keyed_events.KeyedEvents(Store(str(tmp_path)), read, 800)
        spans = {"x": (Aggregate(value=value, by=("key",)), np.zeros(30, int), np.full(30, 4))}
        keys = (batch(seed, 30)[GROUP].combine_chunks() for seed in range(10, 13))
        return [events.aggregated(each, spans, "UTC")["x"].to_pylist() for each in keys]

    in_memory = answers()
    monkeypatch.setattr(keyed_events, "EVENTS_AT_ONCE", 100)

    assert answers() == in_memory
    assert len(reads) == 2
    assert not list((tmp_path / "tmp").iterdir())
