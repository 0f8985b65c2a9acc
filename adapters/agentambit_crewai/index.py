"""One scope's vectors in memory, ranked exactly and scored as CrewAI's LanceDB backend scores."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import numpy as np
from crewai.memory.types import MemoryRecord
from msgspec import Struct
from numpy.typing import NDArray

from agentambit import Entry
from agentambit_crewai.records import Link, Value, Vector, folder, parse, team_folder

CACHE_BYTES = 512 * 1024 * 1024
_ROW_BYTES = 1000
_LEAD = 8
"""The first eighth of each vector is also kept apart, to rule out far ones without the rest."""
_FEW = 64
_ROUNDING = 1e-4
_BLOCK = 16
"""Whole vectors per product. BLAS spreads more over threads, which stalls on a busy machine."""


class Indexed(Struct, gc=False):
    """What filters need to know of a memory. Its text is always read from the workspace."""

    key: str
    version: int
    author: str
    folder: str
    categories: list[str]
    metadata: dict[str, Any]
    created_at: datetime
    private: bool
    similar: dict[str, Link] = {}
    crew: str | None = None
    group: str | None = None
    placed: bool = False
    width: int = 0

    @classmethod
    def of(cls, key: str, value: Value | MemoryRecord, version: int, author: str) -> Indexed:
        described = value.categories, value.metadata, value.created_at, value.private
        return cls(key, version, author, folder(value.scope), *described)


Wanted = Callable[[Indexed], bool]
Match = tuple[Indexed, float]


def _ascending(numbers: Vector) -> Iterator[int]:
    """Positions from the lowest number up. The first few mostly do, and sorting all is slow."""
    split = np.argpartition(numbers, min(_FEW, len(numbers) - 1))
    for part in (split[:_FEW], split[_FEW:]):
        yield from part[np.argsort(numbers[part])].tolist()


def _square(vector: Vector) -> float:
    return float(vector @ vector) * (1 - _ROUNDING)


class _Matrix:
    """Vectors by position, with their squared lengths."""

    def __init__(self, width: int, count: int, block: int) -> None:
        self._block = block
        self.vectors = np.zeros((self._in_blocks(count), width), np.float32)
        self.squares = np.zeros(self._in_blocks(count), np.float32)

    def _in_blocks(self, count: int) -> int:
        return count + -count % self._block

    def put(self, position: int, vector: Vector) -> None:
        if position == len(self.squares):
            more = self._in_blocks(position // 2 + 1)
            self.vectors = np.pad(self.vectors, ((0, more), (0, 0)))
            self.squares = np.pad(self.squares, (0, more))
        self.vectors[position] = vector
        self.squares[position] = _square(vector)

    def distances(self, query: Vector, count: int) -> Vector:
        """Squared, and lowered by the most that rounding can have added."""
        used = self.vectors[: self._in_blocks(count)]
        products = used.reshape(len(used) // self._block, self._block, len(query)) @ (-2 * query)
        floors: Vector = products.ravel()[:count]
        floors += self.squares[:count]
        floors += _square(query)
        return floors


class Index:
    """A `ScopeView` of one scope's memories. Not safe across threads: its cache holds a lock."""

    def __init__(self) -> None:
        self.rows: list[Indexed] = []
        self.puts = 0
        self.authors: Counter[str] = Counter()
        self.ungrouped: set[str] = set()
        """The keys whose entries lack the annotation that names their group."""
        self._positions: dict[str, int] = {}
        self._linked_from: defaultdict[str, set[str]] = defaultdict(set)
        self._ranked: tuple[bytes, int, Vector] | None = None
        self.unloaded: dict[str, str] = {}
        """New memories saved by this process, with their authors, that have yet to be put."""
        self._aside: dict[str, Vector] = {}
        """The vectors of other embedders than the one that searched last."""
        self._widen(0)

    def _widen(self, width: int) -> None:
        self.width = width
        self._whole = _Matrix(width, len(self.rows), _BLOCK)
        self._lead = _Matrix(width // _LEAD, len(self.rows), _BLOCK * _LEAD)

    def _turn_to(self, width: int) -> bool:
        """Rank the vectors of this `width` from here on. False if there are none."""
        if width != self.width and any(len(each) == width for each in self._aside.values()):
            rows, vectors, aside = self.rows, self._whole.vectors, self._aside
            self._aside, self._ranked = {}, None
            self._widen(width)
            for position, row in enumerate(rows):
                self._fit(position, aside.get(row.key, vectors[position][: row.width].copy()))
        return width == self.width != 0

    def _fit(self, position: int, vector: Vector) -> None:
        """A memory without a vector sits at the origin, as in LanceDB."""
        if len(vector) not in (0, self.width):
            self._aside[self.rows[position].key] = vector
        fitting = vector if len(vector) == self.width else np.zeros(self.width, np.float32)
        self._place(position, fitting)

    def _rankable(self, wanted: Wanted) -> Wanted:
        return (lambda row: row.key not in self._aside and wanted(row)) if self._aside else wanted

    def misfits(self, width: int, wanted: Wanted) -> list[Indexed]:
        """The wanted memories whose vectors have another `width`."""
        if width == self.width and not self._aside:
            return []
        return [row for row in self.rows if row.width not in (0, width) and wanted(row)]

    @property
    def bytes(self) -> int:
        arrays = self._whole.vectors.nbytes + self._lead.vectors.nbytes
        arrays += sum(each.nbytes for each in self._aside.values())
        return arrays + _ROW_BYTES * (len(self.rows) + 1)

    def row(self, key: str) -> Indexed | None:
        position = self._positions.get(key)
        return None if position is None else self.rows[position]

    def can_wait(self, agent_id: str, saving: Collection[str]) -> Collection[str]:
        """The new memories that an agent does not need while it is only saving: its own others."""
        few = self.width and len(self.unloaded) <= _FEW
        own = (key for key, by in self.unloaded.items() if few and by == agent_id)
        self.unloaded = {key: agent_id for key in own if key not in saving}
        return self.unloaded

    def put(self, entry: Entry) -> None:
        if (stored := parse(entry)) is None:
            return
        row, notes = (
            Indexed.of(entry.key, stored.value, entry.version, entry.agent_id),
            stored.notes,
        )
        row.crew, row.similar, row.placed = notes.crew, notes.similar, notes.placed
        if not row.private:
            row.group = notes.group if isinstance(notes.group, str) else team_folder(row.folder)
        self.add(row, stored.vector)
        if notes.group != (row.group or False):
            self.ungrouped.add(row.key)

    def add(self, row: Indexed, vector: Vector) -> None:
        self.drop(row.key)
        if len(vector) and not self.width:
            self._widen(len(vector))
        self.rows.append(row)
        row.width = len(vector)
        self._fit(len(self.rows) - 1, vector)
        for other in row.similar:
            self._linked_from[other].add(row.key)
        self.authors[row.author] += 1
        self.puts += 1

    def drop(self, key: str) -> None:
        self.unloaded.pop(key, None)
        self._aside.pop(key, None)
        self.ungrouped.discard(key)
        if (position := self._positions.pop(key, None)) is None:
            return
        for other in self.rows[position].similar:
            self._linked_from[other].discard(key)
            if not self._linked_from[other]:
                del self._linked_from[other]
        self.authors[self.rows[position].author] -= 1
        last = self.rows.pop()
        if last.key != key:
            self.rows[position] = last
            self._place(position, self._whole.vectors[len(self.rows)])
        if not self.rows:
            self._widen(0)
        self._ranked = None

    def _place(self, position: int, vector: Vector) -> None:
        self._positions[self.rows[position].key] = position
        self._whole.put(position, vector)
        self._lead.put(position, vector[: self.width // _LEAD])

    def partners(self, row: Indexed) -> Iterator[tuple[Indexed, Link]]:
        """The memories that a `Link` pairs with this one. A pair ends when either side changes."""
        for key, link in row.similar.items():
            if (other := self.row(key)) and other.version == link.version:
                yield other, link
        for key in sorted(self._linked_from.get(row.key, ())):
            other = self.rows[self._positions[key]]
            if (link := other.similar[row.key]).version == row.version:
                yield other, link

    def nearest(self, query: Vector, wanted: Wanted, limit: int) -> list[Match]:
        if limit <= 0 or not self._turn_to(len(query)):
            return []
        floors, wanted = self._floors(query), self._rankable(wanted)
        candidates = (each for each in _ascending(floors) if wanted(self.rows[each]))
        best = list(islice(candidates, limit))
        if len(best) == limit:
            # The quick distances are only floors, so a later candidate may yet be nearer.
            best = self._among(floors <= self._exact(query, best).max(), wanted)
        return self._scored(query, best)[:limit]

    def _among(self, chosen: NDArray[np.bool_], wanted: Wanted) -> list[int]:
        return [each for each in np.flatnonzero(chosen).tolist() if wanted(self.rows[each])]

    def _floors(self, query: Vector) -> Vector:
        """The last is kept, because one recall repeats its query for every folder."""
        asked = query.tobytes(), self.puts
        if self._ranked is None or self._ranked[:2] != asked:
            self._ranked = *asked, self._whole.distances(query, len(self.rows))
        return self._ranked[2]

    def above(self, query: Vector, wanted: Wanted, score: float) -> list[Match]:
        """Every wanted memory that scores at least this much, best first."""
        if not self._turn_to(len(query)):
            return []
        reach, count = 1 / score - 1, len(self.rows)
        if self._ranked and self._ranked[:2] == (query.tobytes(), self.puts):
            close = self._ranked[2] <= reach  # CrewAI searches with a vector before it saves it
        else:
            close = self._lead.distances(query[: self.width // _LEAD], count) <= reach
            if np.count_nonzero(close) > count // _LEAD:
                close = self._whole.distances(query, count) <= reach
        found = self._among(close, self._rankable(wanted))
        return [hit for hit in self._scored(query, found) if hit[1] >= score]

    def _exact(self, query: Vector, positions: list[int]) -> Vector:
        gaps = self._whole.vectors[positions] - query
        distances: Vector = np.einsum("ij,ij->i", gaps, gaps)
        return distances

    def _scored(self, query: Vector, positions: list[int]) -> list[Match]:
        if not positions:
            return []
        distances = self._exact(query, positions).tolist()
        hits = [(self.rows[at], 1 / (1 + d)) for at, d in zip(positions, distances, strict=True)]
        return sorted(hits, key=lambda hit: (-hit[1], hit[0].created_at, hit[0].key))
