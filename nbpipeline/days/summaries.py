"""Merging stored summaries, at a cost that hardly grows with the window.

Days are merged in aligned blocks of 4, 8, 16... days, and each block is kept. Any window is then a
few blocks, and the order of the merges depends on its days alone, so every run gets the same bits.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from nbpipeline.core.learners.recency import Period, recency_weighted
from nbpipeline.core.results import Result
from nbpipeline.core.summary import Summary
from nbpipeline.store import Store, fingerprint
from nbpipeline.store.records import TrainingDay


class MergedBlock(Result):
    summary: str


def put(store: Store, day: date, summary: Summary) -> str:
    """Stores the summary among the day's files, and returns its path."""
    file = store.put(day, summary.to_parquet())
    store.remember(file, Summary.from_parquet, summary)
    return file


def merged(store: Store, files: Iterable[str]) -> Summary:
    summaries = [store.load(file, Summary.from_parquet) for file in files]
    return summaries[0] if len(summaries) == 1 else Summary.merge(summaries)


def merged_days(store: Store, days: Sequence[TrainingDay]) -> Summary:
    """`days` is sorted and not empty."""
    files = tuple(file for block in _blocks(days) for file in _files(store, block))
    return store.memo(files, lambda: merged(store, files))


def periods(store: Store, days: Sequence[TrainingDay]) -> list[Period]:
    """The days in blocks that grow with their age, so that recent days can be weighted apart."""
    start, newest = days[0].day.toordinal(), days[-1].day.toordinal()
    found, end = [], newest + 1
    while end > start:
        room = min(end - start, max((newest - end) // 2, 1))
        length = min(end & -end, 1 << (room.bit_length() - 1))
        if block := [day for day in days if end - length <= day.day.toordinal() < end]:
            found.append(
                Period(merged(store, _files(store, block)), [day.day.toordinal() for day in block])
            )
        end -= length
    return found[::-1]


def weighted_days(store: Store, days: Sequence[TrainingDay], half_life: float | None) -> Summary:
    if half_life is None:
        return merged_days(store, days)
    key = fingerprint(half_life, [(day.day, day.summaries) for day in days])
    return store.memo(key, lambda: recency_weighted(periods(store, days), half_life))


def _blocks(days: Sequence[TrainingDay]) -> Iterator[list[TrainingDay]]:
    start, end = days[0].day.toordinal(), days[-1].day.toordinal() + 1
    while start < end:
        # The longest power of two that divides `start` and still fits.
        length = min(start & -start, 1 << ((end - start).bit_length() - 1))
        if block := [day for day in days if start <= day.day.toordinal() < start + length]:
            yield block
        start += length


def _files(store: Store, days: Sequence[TrainingDay]) -> list[str]:
    # Writing a block of two would cost more than it ever saves.
    if len(days) <= 2:
        return [file for day in days for file in day.summaries]

    def merge_halves() -> MergedBlock:
        # The halves part at the highest bit in which the first and the last day differ.
        bit = (days[0].day.toordinal() ^ days[-1].day.toordinal()).bit_length() - 1
        halves = [[day for day in days if day.day.toordinal() >> bit & 1 == n] for n in (0, 1)]
        summary = merged(store, [file for half in halves for file in _files(store, half)])
        return MergedBlock(summary=put(store, days[-1].day, summary))

    inputs = fingerprint([day.summaries for day in days])
    return [store.steps.compute(days[-1].day, inputs, MergedBlock, merge_halves).summary]
