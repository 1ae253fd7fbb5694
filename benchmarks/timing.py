"""Medians of repeated runs, and one row of the speed table."""

from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import NamedTuple

Work = Callable[[], object]


class Row(NamedTuple):
    """Our time and a peer's, in seconds. `target` is how many times faster we mean to be."""

    work: str
    ours: float
    peer: str
    peer_time: float
    target: float

    @property
    def ratio(self) -> float:
        return self.peer_time / self.ours

    @property
    def met(self) -> bool:
        return self.ratio >= self.target


def median_seconds(work: Work, repeats: int = 7, budget: float = 10.0) -> float:
    """The median wall time of `work`, after one run that warms caches and compiles kernels.

    Repeating stops once `budget` seconds are spent. Work that takes longer than that is run once.
    """
    times: list[float] = []
    while len(times) <= repeats and sum(times) < budget:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times[1:] or times)
