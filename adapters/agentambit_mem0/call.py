"""One call of mem0's own code, on stores that hold only the caller's scope.

The call runs on a shallow copy of the memory, whose three stores are the stand-ins below. They
leave other scopes out of every answer, whatever the filter. They also keep each write back until
Ambit has committed it, with the vector that mem0 made, so nothing is embedded twice.
"""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from mem0 import AsyncMemory

from agentambit import Agent, Kind
from agentambit.adapting import Guard, Row, Slot, on_loop, require_landed
from agentambit_mem0.shelf import Mem0Shelf, labels

log = logging.getLogger("agentambit")
UNLINKING = ("_remove_memory_from_entity_store", "_bulk_clear_entity_store")
"""The methods with which mem0 takes memories off entities. Only `AsyncMemory` has the second."""
Filters = dict[str, Any] | None
_Change = tuple[Any, dict[str, Any]] | None
"""A memory's new vector and payload, or None to delete it."""


def _skip(*arguments: Any, **options: Any) -> None:
    """In place of a step that mem0 would take before Ambit has decided."""


async def _skip_async(*arguments: Any) -> None:
    """Likewise."""


class Call:
    """Runs one of mem0's methods as an `agent`, behind the `guard` of a `shelf`."""

    def __init__(self, guard: Guard, shelf: Mem0Shelf, agent: Agent) -> None:
        self._guard, self._shelf, self._agent = guard, shelf, agent
        self._stores, self._namespace = shelf.stores, guard.binding.namespace
        self._changes: dict[str, _Change] = {}
        self._after: list[Callable[[], object]] = []
        self._is_extracting = False
        self._near: list[str] = []
        """The memories that mem0 found close to what is being added, for the judge."""
        self.notices: dict[str, str] = {}
        """What the writer is to be told, by memory id."""

    def run(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call mem0's `method` with these `arguments` and `options`, and land what it wrote."""
        self._is_extracting = method == "add"
        memory = copy.copy(self._stores.memory)
        memory.vector_store, memory.db = self._memories(), self._history()
        memory._entity_store = self._entities()
        # From the class: a method that was patched onto the object is bound to the real stores.
        call = partial(getattr(type(memory), method), memory, *arguments, **options)
        is_async = isinstance(memory, AsyncMemory)
        for name in UNLINKING:  # the shelf does this, as each version lands
            setattr(memory, name, _skip_async if is_async else _skip)
        answer = on_loop(call()) if is_async else call()
        self._land()
        return answer

    def _memories(self) -> SimpleNamespace:
        def insert(vectors: list[Any], ids: list[str], payloads: list[Any]) -> None:
            self._changes.update(zip(ids, zip(vectors, payloads, strict=True), strict=True))

        def update(vector_id: str, vector: Any, payload: dict[str, Any]) -> None:
            self._changes[vector_id] = vector, payload
            self._land()  # at once, since mem0 goes on to link the new text's entities

        def get(vector_id: str) -> Any:
            rows = self._shelf.fetch([Slot(f"{self._namespace}/{vector_id}")])
            own = self._guard.visible(self._agent, [*filter(None, rows)])
            return own[0].native if own else None

        def search(top_k: int, **query: Any) -> list[Any]:
            return self._best(
                lambda n: self._stores.memories.call("search", top_k=n, **query), top_k
            )

        def listing(top_k: int, filters: Filters = None) -> list[list[Any]]:
            return [self._best(partial(self._stores.memories.first, filters=filters), top_k)]

        def keyword_search(**query: Any) -> list[Any] | None:
            points = self._stores.memories.call("keyword_search", **query)
            return points and self._own(points, lambda p: p["id"] if isinstance(p, dict) else p.id)

        return SimpleNamespace(
            insert=insert,
            update=update,
            delete=lambda vector_id: self._changes.update({str(vector_id): None}),
            get=get,
            search=search,
            list=listing,
            keyword_search=keyword_search,
        )

    def _entities(self) -> SimpleNamespace:
        """An entity belongs to the scope of the memory that first named it."""
        entities = self._stores.entities

        def own(points: list[Any]) -> list[Any]:
            linked = [point for point in points if point.payload.get("linked_memory_ids")]
            return self._own(linked, lambda point: point.payload["linked_memory_ids"][0])

        def write(method: str, **arguments: Any) -> None:
            def attempt() -> None:
                try:
                    entities.call(method, **arguments)
                except Exception as error:  # as in mem0: the memory is stored, and only ranks lower
                    log.warning("mem0 could not link an entity: %r", error)

            self._once_landed(attempt)

        return SimpleNamespace(
            list=lambda top_k, filters: [own(entities.first(top_k, filters))],
            search=lambda **query: own(entities.call("search", **query)),
            search_batch=lambda **query: [*map(own, entities.call("search_batch", **query))],
            **{method: partial(write, method) for method in ("insert", "update", "delete")},
        )

    def _history(self) -> SimpleNamespace:
        """The shelf writes the history, as each version lands."""
        recent, agent = self._shelf.recent, self._agent
        return SimpleNamespace(
            add_history=_skip,
            batch_add_history=_skip,
            get_last_messages=lambda session, limit: recent.last(agent, session, limit),
            save_messages=lambda messages, session: self._once_landed(
                partial(recent.save, agent, session, messages)
            ),
        )

    def _best(self, find: Callable[[int], Sequence[Any]], limit: int) -> list[Any]:
        is_asked = not self._is_extracting  # mem0's own look for duplicates is nobody's bleed

        def rows(count: int) -> list[Row]:
            row = self._shelf.row
            return [row(p, getattr(p, "score", None) if is_asked else None) for p in find(count)]

        def is_left(row: Row) -> bool:
            return str(row.native.id) not in self._changes

        self._guard.catch_up(self._agent, self._namespace)
        found = self._guard.candidates(self._agent, rows, limit, is_left, withheld_too=is_asked)
        self._near = [str(row.native.id) for row in found]
        return [row.native for row in found]

    def _own(self, points: list[Any], memory_id: Callable[[Any], object]) -> list[Any]:
        rows = [Row(Slot(f"{self._namespace}/{memory_id(p)}"), None, native=p) for p in points]
        return [row.native for row in self._guard.visible(self._agent, rows)]

    def _once_landed(self, write: Callable[[], object]) -> None:
        if self._changes:
            self._after.append(write)
        else:
            write()

    def _land(self) -> None:
        """Commit the call's changes, all or none. The guard then has the shelf write them."""
        changes, self._changes, agent = self._changes, {}, self._agent
        if not changes:
            return
        writes, prepared = [], {}
        for key, change in changes.items():
            path = f"{self._namespace}/{key}"
            if change is None:
                writes.append(agent.stage(path, kind=Kind.DELETE))
            else:
                text, noted = change[1]["data"], labels(change[1], agent.user_id)
                writes.append(
                    agent.stage(path, text, keep_ttl=True, annotations=noted, near=self._near)
                )
                prepared[key, text] = change
        self._shelf.prepared.update(prepared)
        try:
            receipts = self._guard.commit([(agent, write) for write in writes])
        finally:
            for each in prepared:
                self._shelf.prepared.pop(each, None)
        for key, write, receipt in zip(changes, writes, receipts, strict=True):
            self.notices[key] = "\n".join(require_landed([write], [receipt]))
        for later in self._after:
            later()
