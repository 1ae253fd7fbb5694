"""Working on the next batches while the caller handles this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor

# Each batch in flight holds memory, and the work within one is already spread over the cores.
_IN_FLIGHT = 2


def overlapped[A, B](work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """`map`, in order and in bounded memory."""
    if isinstance(items, Sized) and len(items) == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(_IN_FLIGHT) as pool:
        pending: deque[Future[B]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= _IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
