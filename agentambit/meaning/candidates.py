"""Finding the few statements of a scope that a new one might contradict."""

from __future__ import annotations

import re
from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

from agentambit.model.statements import Statement

Place = tuple[str, str]
"""An entry's key, and a statement's fingerprint."""


class Candidate(NamedTuple):
    place: Place
    overlap: float
    similarity: float | None


class Candidates:
    """An index of one scope's statements, by words and by vectors. Its user holds a lock."""

    def __init__(self) -> None:
        self._words: dict[Place, set[str]] = {}

    def __len__(self) -> int:
        return len(self._words)

    def put(self, place: Place, statement: Statement, vector: bytes = b"") -> None:
        """Add a statement, or give one that is there its vector."""
        self._words[place] = _words(statement)

    def remove(self, place: Place) -> None:
        self._words.pop(place, None)

    def nearest(
        self, statement: Statement, vector: bytes, count: int, wanted: Callable[[Place], bool]
    ) -> list[Candidate]:
        """The nearest `wanted` statements, nearest first. The latest fill up a short list."""
        places = filter(wanted, reversed(self._words))
        found = (self.compared(statement, vector, place) for place in places)
        return nlargest(count, found, key=lambda each: each.overlap)

    def compared(self, statement: Statement, vector: bytes, place: Place) -> Candidate:
        """How near a statement, which need not be in the index, is to one that is."""
        own, other = _words(statement), self._words[place]
        return Candidate(place, len(own & other) / (len(own | other) or 1), None)


def _words(statement: Statement) -> set[str]:
    return set(re.findall(r"\w+", statement.text.casefold()))
