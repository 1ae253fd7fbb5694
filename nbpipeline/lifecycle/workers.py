"""Worker processes that never outlive the command that started them."""

import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from threading import Thread

import pyarrow as pa

from nbpipeline.errors import PassingError


@contextmanager
def workers(count: int, prepare: Callable[[], object]) -> Iterator[Executor]:
    """A pool that shares the cores among `count` processes. Each calls `prepare` first.

    After an error or Ctrl-C they are ended at once, which the store's atomic writes allow.
    """
    others, threads = set(multiprocessing.active_children()), max(pa.cpu_count() // count, 1)
    # A forked process would inherit the locks of Arrow's and DuckDB's threads.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(count, context, _start, (threads, prepare)) as pool:
        try:
            yield pool
        except BrokenProcessPool:
            raise PassingError(
                "A worker process died, perhaps for lack of memory. The days that are done are "
                "kept. Run the same command with --jobs 1."
            ) from None
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _start(threads: int, prepare: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=_end_with_parent, daemon=True).start()
    # The large libraries make millions of objects as they load, and none of them is garbage.
    gc.set_threshold(200_000)
    pa.set_cpu_count(threads)
    prepare()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
