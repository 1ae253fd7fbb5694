"""Compiled kernels, and the one thread pool that runs them.

Kernels release the GIL and run on ordinary threads. OpenMP is avoided on purpose: once started,
it hangs the processes that Airflow forks.
"""

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache, cached_property, update_wrapper
from typing import Any, cast

import pyarrow as pa
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

BLOCK_ROWS = 65_536

_log = logging.getLogger(__name__)


class _Kernel:
    def __init__(self, function: Callable[..., Any], liberties: set[str]) -> None:
        self._function, self._liberties = function, liberties
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)

    @cached_property
    def _compiled(self) -> Any:
        import numba

        _announce_compiling()
        compiled = numba.njit(
            self._function, nogil=True, error_model="numpy", fastmath=self._liberties
        )
        # If neither the install nor the home folder is writable, each process compiles for itself.
        with suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this when one kernel calls another."""
        return self._compiled._numba_type_


@cache
def _announce_compiling() -> None:
    """Compiled code is kept on disk, so only the first run after an install has this wait."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, started: Any) -> None:
            ours = started.data["dispatcher"].py_func.__module__.startswith("nbpipeline.")
            if ours and not self.said:
                self.said = True
                _log.warning("Compiling nbpipeline's math for this machine. Later runs skip this.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with numba, which is imported only when a kernel is first called.

    A kernel takes positional arguments, and may call other kernels.
    """
    return cast(Function, _Kernel(function, set()))


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose sums may be regrouped into vector lanes. NaN and infinity keep their rules."""
    return cast(Function, _Kernel(function, {"reassoc", "contract"}))


def one_blas_thread() -> AbstractContextManager[object]:
    """Our matrix products are small, so BLAS's threads would only spin and fight other tasks."""
    return cast(AbstractContextManager[object], _native_pools().limit(limits=1, user_api="blas"))


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(pa.cpu_count(), thread_name_prefix="nbpipeline")


# A forked child inherits the pool but none of its threads.
os.register_at_fork(after_in_child=_pool.cache_clear)


def map_items[Item, Outcome](
    function: Callable[[Item], Outcome], items: Sequence[Item]
) -> list[Outcome]:
    """`function` of each item, in order, on as many threads as Arrow uses.

    The caller works too and never waits for a helper that has not started, so calls may nest.
    """
    outcomes: dict[int, Outcome] = {}
    waiting = iter(range(len(items)))

    def work() -> None:
        for index in waiting:
            outcomes[index] = function(items[index])

    helpers = [_pool().submit(work) for _ in range(min(pa.cpu_count(), len(items)) - 1)]
    try:
        work()
    finally:
        for _ in waiting:
            pass  # After an error, leave the helpers nothing more to start.
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [outcomes[index] for index in range(len(items))]


def map_rows[Outcome](
    function: Callable[[int, int], Outcome], rows: int, block: int = BLOCK_ROWS
) -> list[Outcome]:
    """`function(start, stop)` for each block of rows, in order; one empty block if there are none.

    The blocks do not depend on the number of cores, so neither does any sum over them.
    """
    if rows <= block:
        return [function(0, rows)]
    return map_items(lambda start: function(start, min(start + block, rows)), range(0, rows, block))
