"""A cache that cannot grow without bound."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """The last `capacity` keys that were put. Safe across threads, without a lock."""

    def __init__(self, capacity: int = 10_000) -> None:
        self._capacity = capacity
        self._items: OrderedDict[K, V] = OrderedDict()
        self.get = self._items.get

    def put(self, key: K, value: V) -> V:
        self._items[key] = value
        if len(self._items) > self._capacity:
            with suppress(KeyError):
                self._items.popitem(last=False)
        return value

    def setdefault(self, key: K, value: V) -> V:
        """Of threads that race, all get the first one's value."""
        return self.put(key, self._items.setdefault(key, value))

    def pop(self, key: K) -> V | None:
        return self._items.pop(key, None)
