"""What was read or worked out lately, held in memory up to a number of bytes."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, cast


class MemoryCache:
    """What was used longest ago is dropped first. Threads may share it."""

    def __init__(self, most_bytes: int, size_of: Callable[[Any], int]) -> None:
        self.most_bytes, self._size_of = most_bytes, size_of
        self._held: dict[Hashable, tuple[Any, int]] = {}
        self._bytes, self._lock = 0, Lock()

    def clear(self) -> None:
        with self._lock:
            self._held, self._bytes = {}, 0

    def get[T](self, key: Hashable, make: Callable[[], T]) -> T:
        with self._lock:
            if found := self._held.pop(key, None):
                self._held[key] = found
                return cast(T, found[0])
        made = make()
        with self._lock:
            if key not in self._held:
                self._held[key] = made, self._size_of(made)
                self._bytes += self._held[key][1]
            made = self._held[key][0]
            while self._bytes > self.most_bytes:
                self._bytes -= self._held.pop(next(iter(self._held)))[1]
        return cast(T, made)
