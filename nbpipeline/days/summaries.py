"""Merging stored summaries, at a cost that grows with the logarithm of the window.

Days are merged in aligned blocks of 4, 8, 16... days, so any window is a few blocks. The order of
the merges depends on its days alone, so every run gets the same bits.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from nbpipeline.core.learners.recency import Period, recency_weighted
from nbpipeline.core.results import Result
from nbpipeline.core.summary import Summary
from nbpipeline.store import Store, fingerprint
from nbpipeline.store.records import TrainingDay

# A block whose sample holds most of its rows would only copy its days. So it is stored once it has
# this many rows for each sampled one, or so many days that reading them one by one is slow.
STORED_FROM_ROWS_PER_SAMPLED, STORED_FROM_DAYS = 3, 32


class MergedBlock(Result):
    summary: str


def put(store: Store, day: date, summary: Summary) -> str:
    """Stores the summary among the day's files, and returns its path."""
    file = store.put(day, summary.to_parquet())
    store.summaries.get(file, lambda: summary)
    return file


def merged(store: Store, files: Iterable[str]) -> Summary:
    return Summary.merge(_load(store, file) for file in files)


def merged_days(store: Store, days: Sequence[TrainingDay]) -> Summary:
    """`days` is sorted and not empty."""
    parts = (part for block in _blocks(days) for part in _parts(store, block))
    return store.summaries.get(("days", _inputs(days)), lambda: Summary.merge(parts))


def periods(store: Store, days: Sequence[TrainingDay]) -> list[Period]:
    """The days in blocks that grow with their age, so that recent days can be weighted apart."""
    start, newest = days[0].day.toordinal(), days[-1].day.toordinal()
    found, end = [], newest + 1
    while end > start:
        room = min(end - start, max((newest - end) // 2, 1))
        length = min(end & -end, 1 << (room.bit_length() - 1))
        if block := [day for day in days if end - length <= day.day.toordinal() < end]:
            summary = Summary.merge(_parts(store, block))
            found.append(Period(summary, [day.day.toordinal() for day in block]))
        end -= length
    return found[::-1]


def weighted_days(store: Store, days: Sequence[TrainingDay], half_life: float | None) -> Summary:
    if half_life is None:
        return merged_days(store, days)
    return store.summaries.get(
        (half_life, _inputs(days)), lambda: recency_weighted(periods(store, days), half_life)
    )


def _load(store: Store, file: str) -> Summary:
    return store.summaries.get(file, lambda: Summary.from_parquet(store.get(file)))


def _inputs(days: Sequence[TrainingDay]) -> str:
    return fingerprint([(day.day, day.summaries) for day in days])


def _blocks(days: Sequence[TrainingDay]) -> Iterator[list[TrainingDay]]:
    start, end = days[0].day.toordinal(), days[-1].day.toordinal() + 1
    while start < end:
        # The longest power of two that divides `start` and still fits.
        length = min(start & -start, 1 << ((end - start).bit_length() - 1))
        if block := [day for day in days if start <= day.day.toordinal() < start + length]:
            yield block
        start += length


def _parts(store: Store, days: Sequence[TrainingDay]) -> list[Summary]:
    """A block as one summary. Merging a block of two would cost more than it ever saves."""
    if len(days) <= 2:
        return [_load(store, file) for day in days for file in day.summaries]
    return [store.summaries.get(("block", _inputs(days)), lambda: _block(store, days))]


def _block(store: Store, days: Sequence[TrainingDay]) -> Summary:
    last, inputs = days[-1].day, _inputs(days)
    if stored := store.steps.find(last, inputs, MergedBlock):
        return Summary.from_parquet(store.get(stored.summary))
    # The halves part at the highest bit in which the first and the last day differ.
    bit = (days[0].day.toordinal() ^ last.toordinal()).bit_length() - 1
    halves = [[day for day in days if day.day.toordinal() >> bit & 1 == n] for n in (0, 1)]
    summary = Summary.merge(part for half in halves for part in _parts(store, half))
    sampled = len(summary.reservoir.table)
    if (
        len(days) >= STORED_FROM_DAYS
        or summary.rows.sum() >= STORED_FROM_ROWS_PER_SAMPLED * sampled
    ):
        kept = MergedBlock(summary=store.put(last, summary.to_parquet()))
        store.steps.compute(last, inputs, MergedBlock, lambda: kept)
    return summary
