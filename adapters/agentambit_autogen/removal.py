"""Removing single records, which AutoGen's protocol has no call for. Everything here blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autogen_core.memory import ListMemory, MemoryContent, MemoryMimeType

from agentambit_autogen.internals import kinds_of

CHROMA = "ChromaDBVectorMemory"
_CHROMA_BATCH = 1000


def can_remove(memory: Any) -> bool:
    return isinstance(memory, ListMemory) or CHROMA in kinds_of(memory)


def removable(memory: Any) -> list[MemoryContent]:
    """Every record as a query returns it, or none for a memory that cannot remove one."""
    if not can_remove(memory):
        return []
    if isinstance(memory, ListMemory):
        return list(memory.content)
    memory._ensure_initialized()
    held = memory._collection.get(include=["documents", "metadatas"])
    return [
        MemoryContent(
            content=text,
            mime_type=str((metadata or {}).get("mime_type", MemoryMimeType.TEXT.value)),
            metadata={**(metadata or {}), "id": name},
        )
        for name, text, metadata in zip(
            held["ids"], held["documents"], held["metadatas"], strict=True
        )
    ]


def remove(memory: Any, records: Sequence[MemoryContent]) -> None:
    """Remove some of what `removable` returned."""
    if isinstance(memory, ListMemory):
        doomed, content = set(map(id, records)), memory.content
        count = len(content)  # another thread may be appending
        content[:count] = [each for each in content[:count] if id(each) not in doomed]
        return
    names = [(record.metadata or {})["id"] for record in records]
    for start in range(0, len(names), _CHROMA_BATCH):
        memory._collection.delete(ids=names[start : start + _CHROMA_BATCH])
