"""Finding the few statements of a scope that a new one might contradict.

Three cheap searches each offer a bounded number: by rare words, by vectors, and the latest.
Only those are compared exactly, so the cost hardly grows with the scope.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable
from functools import cache
from heapq import nlargest, nsmallest
from itertools import islice
from typing import NamedTuple

from agentambit.meaning.vectors import Vectors
from agentambit.model.statements import MOST_STATEMENTS, Statement
from agentambit.model.words import words_of

Place = tuple[str, str]
"""An entry's key, and a statement's fingerprint."""

_RAREST = 8
"""How many of a statement's words are looked up."""
_LATEST = 50
"""How many statements are taken for each word."""
_OFFERED = 32
"""How many each search offers."""
_MOST_TRIED = 2 * MOST_STATEMENTS
"""A search gives up after this many. It has room to pass over a whole value that is not wanted."""
_IMAGINED = 100
"""Statements added to a scope's count, so that in a small one a shared word is still rare."""


class Candidate(NamedTuple):
    place: Place
    overlap: float
    similarity: float | None

    @property
    def nearness(self) -> float:
        # Vectors find other wordings, and words tell one name or id from another.
        return self.overlap + (self.overlap if self.similarity is None else self.similarity)


class Candidates:
    """An index of one scope's statements, by words and by vectors. Its user holds a lock."""

    def __init__(self) -> None:
        self._words: dict[Place, tuple[str, ...]] = {}
        self._places: dict[str, dict[Place, None]] = {}
        self._vectors: Vectors[Place] = Vectors()

    def __len__(self) -> int:
        return len(self._words)

    def put(self, place: Place, statement: Statement, vector: bytes = b"") -> None:
        """Add a statement, or give one that is there its vector."""
        if place not in self._words:
            self._words[place] = tuple(map(sys.intern, _words(statement)))
            for word in self._words[place]:
                self._places.setdefault(word, {})[place] = None
        if vector:
            self._vectors.put(place, vector)

    def remove(self, place: Place) -> None:
        self._vectors.remove(place)
        for word in self._words.pop(place, ()):
            del self._places[word][place]
            if not self._places[word]:
                del self._places[word]

    def nearest(
        self, statement: Statement, vector: bytes, count: int, wanted: Callable[[Place], bool]
    ) -> list[Candidate]:
        """The nearest `wanted` statements, nearest first. The latest fill up a short list."""
        if not count:
            return []
        wanted, words, offered = cache(wanted), _words(statement), max(count, _OFFERED)

        def first(places: Iterable[Place], most: int) -> list[Place]:
            return list(islice(filter(wanted, islice(places, _MOST_TRIED)), most))

        shared: dict[Place, float] = {}
        known = [word for word in words if word in self._places]
        for word in nsmallest(_RAREST, known, key=lambda word: len(self._places[word])):
            rarity = self._rarity(word)
            for place in first(reversed(self._places[word]), _LATEST):
                shared[place] = shared.get(place, 0) + rarity
        places = [
            *first(reversed(self._words), count),
            *nlargest(offered, shared, key=shared.__getitem__),
            *first(self._vectors.around(vector), offered),
        ]
        found = self._compared(words, vector, list(dict.fromkeys(places)))
        return nlargest(count, found, key=lambda each: each.nearness)

    def compared(self, statement: Statement, vector: bytes, place: Place) -> Candidate:
        """How near a statement, which need not be in the index, is to one that is."""
        return self._compared(_words(statement), vector, [place])[0]

    def _compared(self, words: list[str], vector: bytes, places: list[Place]) -> list[Candidate]:
        rarity, own = cache(self._rarity), set(words)
        found = []
        for place, cosine in zip(places, self._vectors.cosines(vector, places), strict=True):
            shared = math.fsum(map(rarity, own.intersection(self._words[place])))
            either = math.fsum(map(rarity, own.union(self._words[place])))
            found.append(Candidate(place, shared / either if either else 0.0, cosine))
        return found

    def _rarity(self, word: str) -> float:
        return math.log((len(self._words) + _IMAGINED) / (len(self._places.get(word, ())) + 1))


def _words(statement: Statement) -> list[str]:
    return sorted(words_of([statement.text, statement.context]))
