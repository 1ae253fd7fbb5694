"""One heap for the whole process, so that what one stage frees serves the next.

Left alone, Arrow and NumPy have an allocator each, and both keep a heap for every thread. The
process then holds the sum of all those heaps' peaks, and clears fresh pages for each of them.
"""

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call this before Arrow is imported. The user's own settings, and other systems, are left."""
    if not _has_glibc():
        return
    # Child processes inherit both variables.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if "MALLOC_ARENA_MAX" not in os.environ:
        os.environ["MALLOC_ARENA_MAX"] = "1"
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Hands back the gaps in the heap, which the next stage's larger arrays could not use."""
    if _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
