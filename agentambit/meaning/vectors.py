"""Vectors of signed bytes, and a quick search among them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from operator import mul
from typing import Any, Generic, TypeVar

_Name = TypeVar("_Name", bound=Hashable)


@cache
def _numpy() -> Any:
    """numpy 2, or None. Without it vectors only rank the statements that words have found."""
    try:
        import numpy
    except ImportError:
        return None
    return numpy if hasattr(numpy, "bitwise_count") else None


class Vectors(Generic[_Name]):
    """Named vectors. Those of different lengths come from different models, and never meet."""

    def __init__(self) -> None:
        self._vectors: dict[_Name, bytes] = {}
        self._sketches: dict[int, _Sketches[_Name]] = {}

    def put(self, name: _Name, vector: bytes) -> None:
        self.remove(name)
        self._vectors[name] = vector
        if _numpy():
            if len(vector) not in self._sketches:
                self._sketches[len(vector)] = _Sketches(len(vector))
            self._sketches[len(vector)].add(name, vector)

    def remove(self, name: _Name) -> None:
        if sketches := self._sketches.get(len(self._vectors.pop(name, b""))):
            sketches.remove(name)

    def around(self, vector: bytes) -> Iterator[_Name]:
        """Every name, roughly nearest first."""
        sketches = self._sketches.get(len(vector))
        return sketches.around(vector) if sketches else iter(())

    def cosines(self, vector: bytes, names: Sequence[_Name]) -> list[float | None]:
        """The cosine with each one's vector, or None if it has none to compare."""
        known = [n for n in names if vector and len(self._vectors.get(n, b"")) == len(vector)]
        found = _cosines(vector, [self._vectors[name] for name in known]) if known else []
        return list(map(dict(zip(known, found, strict=True)).get, names))


def _cosines(vector: bytes, others: list[bytes]) -> list[float]:
    if np := _numpy():
        rows = np.frombuffer(b"".join([vector, *others]), np.int8).reshape(-1, len(vector))
        rows = rows.astype(float)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1)
        return list((np.einsum("ij,j->i", rows[1:], rows[0]) / lengths[1:] / lengths[0]).tolist())
    own, *rest = (memoryview(each).cast("b").tolist() for each in (vector, *others))
    length = math.hypot(*own)
    return [sum(map(mul, own, row)) / (length * math.hypot(*row) or 1) for row in rest]


class _Sketches(Generic[_Name]):
    """The signs of each vector, as bits. The more bits two share, the nearer they are likely to be.

    A column holds one vector's bits, so that a search is a few passes over contiguous memory.
    """

    _MOST_BITS = 512

    def __init__(self, length: int) -> None:
        self._bits = min(length, self._MOST_BITS)
        self._table = _numpy().zeros((math.ceil(self._bits / 64), 16), "uint64")
        self._names: list[_Name] = []
        self._columns: dict[_Name, int] = {}

    def add(self, name: _Name, vector: bytes) -> None:
        np, column = _numpy(), len(self._names)
        if column == self._table.shape[1]:
            self._table = np.hstack([self._table, np.zeros_like(self._table)])
        self._table[:, column] = self._sketch(vector)
        self._columns[name] = column
        self._names.append(name)

    def remove(self, name: _Name) -> None:
        column, last = self._columns.pop(name), self._names.pop()
        if last != name:
            self._table[:, column] = self._table[:, len(self._names)]
            self._names[column], self._columns[last] = last, column

    def around(self, vector: bytes) -> Iterator[_Name]:
        np = _numpy()
        differing = np.zeros(len(self._names), "int16")
        for row, bits in zip(self._table, self._sketch(vector), strict=True):
            differing += np.bitwise_count(row[: len(differing)] ^ bits)
        # Sorting everything would cost more than the search, and few callers read far.
        passed, count = -1, 128
        while count < 8 * len(differing) or passed < 0 < len(differing):
            at = min(count, len(differing)) - 1
            limit = np.partition(differing, at)[at]
            columns = np.flatnonzero((differing > passed) & (differing <= limit))
            for column in columns[differing[columns].argsort(kind="stable")]:
                yield self._names[column]
            passed, count = limit, count * 8

    def _sketch(self, vector: bytes) -> Any:
        np = _numpy()
        signs = np.packbits(np.frombuffer(vector, np.int8, self._bits) > 0).tobytes()
        return np.frombuffer(signs.ljust(len(self._table) * 8, b"\0"), "uint64")
