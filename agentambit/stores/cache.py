"""The records that a store has seen lately, within a fixed amount of memory."""

from __future__ import annotations

from collections import OrderedDict
from contextlib import suppress
from typing import Generic, TypeVar

from agentambit.model import Record

K = TypeVar("K")
V = TypeVar("V")
_BUDGET = 160 * 1024 * 1024
_OVERHEAD = 1000


def weight_of(record: Record) -> int:
    """Roughly the bytes that it takes."""
    weight = _OVERHEAD + len(record.head.value) + len(record.annotations)
    for claim in record.earlier_claims:
        weight += _OVERHEAD // 2 + len(claim.value)
    return weight


class Cache(Generic[K, V]):
    """Whatever was put longest ago goes first. `get` gives a value with its weight."""

    def __init__(self) -> None:
        self._items: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self.get = self._items.get

    def put(self, key: K, value: V, weight: int) -> None:
        replaced = self._items.pop(key, None)
        self._items[key] = value, weight
        self._weight += weight - (replaced[1] if replaced else 0)
        while self._weight > _BUDGET and self._items:
            with suppress(KeyError):  # another thread may be evicting too
                self._weight -= self._items.popitem(last=False)[1][1]

    def drop(self, key: K) -> None:
        if (dropped := self._items.pop(key, None)) is not None:
            self._weight -= dropped[1]

    def clear(self) -> None:
        self._items.clear()
        self._weight = 0
