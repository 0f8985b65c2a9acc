"""A `Mem0Memory` behind `AmbitMemory`. This converts its contents, for `agentambit_mem0`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from autogen_core.memory import MemoryContent

from agentambit import Agent, Entry
from agentambit.adapting import EXTERNAL, Binding, Guard, Hit, Row, Slot
from agentambit_autogen.contents import NOTE, as_json, from_value
from agentambit_autogen.internals import private
from agentambit_autogen.wrapped import LIMITS, PATH, TAG, VERSION, MemoryQuery, MemoryShelf

MEM0 = "Mem0Memory"


class Mem0Shelf(MemoryShelf):
    """`Mem0Memory` has one id and cannot delete, so its client is called directly."""

    def __init__(self, memory: Any, binding: Binding) -> None:
        from agentambit_mem0.notes import NoteIndex  # it needs mem0, which is optional

        super().__init__(memory, binding)
        self.indelible = None
        client, self._limit = private(memory, "_client"), memory.limit
        self._index = NoteIndex(client, memory.is_cloud, memory.user_id, binding, PATH, _text_of)

    def search(
        self,
        guard: Guard,
        agent: Agent,
        query: MemoryQuery,
        options: dict[str, Any],
        at_most: int | None,
    ) -> list[Hit]:
        self._index.follow(agent)
        guard.catch_up(agent, self._binding.namespace)
        limit = next((options[name] for name in LIMITS if name in options), self._limit)
        passed = {name: value for name, value in options.items() if name not in LIMITS}
        text = query if isinstance(query, str) else str(query.content)
        find = self._index.searching(agent, text, passed)
        return guard.search(
            agent, lambda count: [*map(self._fact_row, find(count))], min(limit, at_most or limit)
        )

    def put(self, slot: Slot, entry: Entry) -> None:
        labels = {PATH: slot.path, TAG: slot.tag, VERSION: entry.version}
        # A value with a key has to be found as it is, whatever mem0's model would make of it.
        infer = entry.key.startswith(NOTE) and entry.agent_id != EXTERNAL
        self._index.put(slot.tag, entry, (from_value(entry.value).metadata or {}) | labels, infer)

    def annotations(self, row: Row) -> dict[str, Any]:
        return self._index.annotations(row.native.fact)

    def rows(self) -> Iterable[Row]:
        return map(self._fact_row, self._index.facts())

    def removable(self) -> Iterable[Row]:
        return self.rows()

    def discard(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._index.discard(row.native.fact)

    def purge_traces(self) -> None:
        self._index.purge_traces()

    def _fact_row(self, fact: dict[str, Any]) -> Row:
        metadata = dict(fact.get("metadata") or {})
        metadata |= {name: fact[name] for name in ("score", "categories") if fact.get(name)}
        text = fact.get("memory", "")
        return self._row(_Found(content=text, mime_type="text/plain", metadata=metadata, fact=fact))


class _Found(MemoryContent):
    fact: dict[str, Any]


def _text_of(entry: Entry) -> str:
    content = from_value(entry.value).content
    if isinstance(content, str):
        return content
    return as_json(content) if isinstance(content, dict) else "(binary data)"
