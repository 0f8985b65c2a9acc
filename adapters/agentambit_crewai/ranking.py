"""Where searches are answered. By default that is here, from the vectors kept with the entries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentambit import Agent
from agentambit.adapting import Binding, ScopeCaches, SimilarityBleeds
from agentambit.model.names import Scope
from agentambit_crewai.call_context import CallContext
from agentambit_crewai.embedders import fit
from agentambit_crewai.index import CACHE_BYTES, Index, Wanted
from agentambit_crewai.records import Stored, Vector

Scored = list[tuple[Stored, float]]


class VectorQuery(NamedTuple):
    """One search by vector."""

    vector: Vector
    within: str
    """The folder that `wanted` keeps to."""
    wanted: Wanted
    limit: int
    min_score: float
    peek: bool = False
    """Whether it is too early to say that the hits have been read."""


def nearest(context: CallContext, query: VectorQuery) -> Scored:
    """A hit that has gone meanwhile is replaced by the next best."""
    fit(context, query.wanted, len(query.vector))
    while True:
        with context.cache.view() as index:
            hits = index.nearest(query.vector, query.wanted, query.limit)
        hits = [hit for hit in hits if hit[1] >= query.min_score]
        found = context.fetch((row.key for row, _ in hits), peek=query.peek)
        stale = [
            row.key
            for row, _ in hits
            if row.key not in found or found[row.key].entry.version != row.version
        ]
        if not stale:
            return [(found[row.key], score) for row, score in hits]
        context.cache.reload(context.agent, stale)


class OwnRanking:
    """Answers searches from Ambit's own index. `WrappedRanking` is its counterpart."""

    width = 0
    """The length that every scope's vectors must have, or 0 if each may choose."""

    def __init__(self, binding: Binding, caches: ScopeCaches[Index]) -> None:
        self._caches = caches
        self.bleeds = SimilarityBleeds(binding)

    def settle(self, context: CallContext, keys: Iterable[str] | None = None) -> None:
        """Take in changes made outside Ambit, to these memories or to any. Here there are none."""

    def search(self, context: CallContext, query: VectorQuery) -> Scored:
        def rivals(
            others: Iterable[tuple[Agent, Scope]], floor: float
        ) -> Iterator[tuple[float, str, Scope]]:
            room = CACHE_BYTES // 2
            for looker, scope in others:
                cache = self._caches.current(looker, context.namespace, scope, context.cache.rule)
                with cache.view() as index:
                    found = index.above(query.vector, query.wanted, floor)
                yield from ((score, row.key, scope) for row, score in found if not row.private)
                if (room := room - cache.bytes) < 0:
                    return

        hits = nearest(context, query)
        if query.limit > 0:
            self.bleeds.compare(context.agent, hits[0][1] if hits else query.min_score, rivals)
        return hits
