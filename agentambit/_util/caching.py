"""Caches that cannot grow without bound."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, TypeVar, cast

from agentambit._util import forks

K = TypeVar("K")
V = TypeVar("V")
Compute = TypeVar("Compute", bound=Callable[..., Any])
MOST_KEYS = 100_000
"""How many keys a process remembers anything about."""


def cached_per(policy: Callable[[], object], compute: Compute) -> Compute:
    """Memoise `compute`, and start afresh whenever `policy` returns another object."""
    known: tuple[object, Callable[..., Any]] = None, compute

    def cached(*arguments: object) -> Any:
        nonlocal known
        seen, look_up = known
        if seen is not (current := policy()):
            known = _, look_up = current, lru_cache(maxsize=MOST_KEYS)(compute)
        return look_up(*arguments)

    return cast("Compute", cached)


class Cache(Generic[K, V]):
    """A least-recently-used cache that is safe across threads and after `fork`.

    Args:
        capacity: The most items to keep or, with `weigh`, their greatest total weight.
        weigh: Gives a value's weight when it is put. One above `capacity` is kept, alone.
    """

    def __init__(self, capacity: int = 10_000, weigh: Callable[[V], int] | None = None) -> None:
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._capacity, self._weigh, self._weight = capacity, weigh, 0
        self._lock = threading.Lock()
        forks.watch(self)

    def after_fork(self) -> None:
        """Make it usable in a child process."""
        if self._lock.locked():  # a thread that the child lacks was part-way through a change
            self._lock = threading.Lock()
            self.clear()

    def __len__(self) -> int:
        return len(self._items)

    def get(self, key: K) -> V | None:
        """The value at a `key`, which then counts as the most recently used, or None."""
        with self._lock:
            if (found := self._items.get(key)) is None:
                return None
            self._items.move_to_end(key)
            return found[0]

    def put(self, key: K, value: V, *, replace: bool = True) -> V:
        """Keep a `value` at a `key`, or without `replace` any earlier one. Returns which."""
        items, weight = self._items, self._weigh(value) if self._weigh else 1
        with self._lock:
            try:
                if earlier := items.pop(key, None):
                    self._weight -= earlier[1]
                    value, weight = (value, weight) if replace else earlier
                self._weight += weight
                while self._weight > self._capacity and items:
                    self._weight -= items.popitem(last=False)[1][1]
                items[key] = value, weight
                return value
            except BaseException:  # Ctrl-C can land between these steps
                items.clear()
                self._weight = 0
                raise

    def pop(self, key: K) -> V | None:
        """Remove the value at a `key` and return it, or None."""
        with self._lock:
            value, weight = self._items.pop(key, (None, 0))
            self._weight -= weight
            return value

    def clear(self) -> None:
        """Remove everything."""
        with self._lock:
            self._items.clear()
            self._weight = 0
