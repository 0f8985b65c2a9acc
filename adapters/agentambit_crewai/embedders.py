"""Memories from an earlier embedder, which are embedded again by the one that searches them."""

from __future__ import annotations

from crewai.memory.storage.backend import EmbeddingDimensionMismatchError
from crewai.memory.types import embed_texts

from agentambit_crewai.call_context import CallContext
from agentambit_crewai.calling import calling
from agentambit_crewai.index import Wanted
from agentambit_crewai.records import packed, vector_of

_BATCH = 100


def fit(context: CallContext, wanted: Wanted, width: int) -> None:
    """Give the `wanted` memories vectors of this `width`, or raise if there is no embedder."""
    with context.cache.view() as index:
        rows = index.misfits(width, wanted)
    if not rows:
        return
    if (memory := calling.get().memory) is None:
        raise EmbeddingDimensionMismatchError(rows[0].width, width)
    for start in range(0, len(rows), _BATCH):
        found = context.fetch((row.key for row in rows[start : start + _BATCH]), peek=True)
        vectors = embed_texts(memory._embedder, [each.value.content for each in found.values()])
        notes = [{"vector": packed(vector_of(each))} for each in vectors]
        context.agent.annotate(context.namespace, dict(zip(found, notes, strict=True)))
        context.cache.reload(context.agent, found)
