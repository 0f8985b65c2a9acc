"""Where a local mem0 keeps things: memories, entities, history and recent messages."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

from mem0.memory import main

from agentambit.adapting import Internals

MEM0 = Internals("mem0ai", "2.2.1", "2.2.1")
IDS = ("user_id", "agent_id", "run_id")
LABELS = "mem0"
"""The annotation with a memory's ids and metadata, from which a late copy is made."""
_locks: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()


def ids_in(payload: Mapping[str, Any]) -> dict[str, Any]:
    """Those of mem0's three ids that a `payload` has."""
    return {name: payload[name] for name in IDS if payload.get(name)}


def all_of(first: Callable[[int], list[Any]]) -> list[Any]:
    """Everything, from a function that gives the `first` so many. mem0 has no paging."""
    count = 1000
    while len(found := first(count)) >= count:
        count *= 4
    return found


class Collection:
    """One of mem0's vector stores, which is opened on first use and called under a `lock`."""

    def __init__(self, store: Callable[[], Any], lock: AbstractContextManager[Any]) -> None:
        self._store, self._lock = store, lock

    def call(self, method: str, **arguments: Any) -> Any:
        """Call the store's own `method` with these `arguments`."""
        with self._lock:
            return getattr(self._store(), method)(**arguments)

    def first(self, count: int, filters: dict[str, Any] | None = None) -> list[Any]:
        """Up to `count` of the points that match the `filters`. Some stores nest their answer."""
        listed = self.call("list", filters=filters, top_k=count) or []
        return list(listed[0] if listed and isinstance(listed[0], list | tuple) else listed)


class Stores:
    """Reads and removes what a `memory` has stored, with no call to its model or embedder."""

    def __init__(self, memory: Any) -> None:
        MEM0.require(memory.db, "connection", "_lock")
        self.memory = memory
        # An embedded Qdrant is not safe across threads.
        self._is_embedded = getattr(memory.vector_store, "is_local", False)
        self._lock: AbstractContextManager[Any] = (
            _locks.setdefault(memory, threading.RLock()) if self._is_embedded else nullcontext()
        )
        self.memories = Collection(lambda: memory.vector_store, self._lock)
        self.entities = Collection(lambda: memory.entity_store, self._lock)
        # AutoGen allows a mem0 from before entities and messages.
        self._is_version_2 = hasattr(memory.db, "save_messages")
        if self._is_version_2:
            MEM0.require(main, "_build_session_scope", "extract_entities")
            MEM0.require(memory, "_entity_store")

    @property
    def is_closed(self) -> bool:
        """Whether the app has closed the memory, which is then no part of an erasure."""
        return self.memory.db is None

    @property
    def has_entities(self) -> bool:
        """Whether this process has opened the entity store."""
        return self.memory._entity_store is not None

    def remove(self, memory_id: str) -> dict[str, Any] | None:
        """Remove the memory with this `memory_id`, and return its payload if it was there."""
        if not (point := self.memories.call("get", vector_id=memory_id)):
            return None
        payload: dict[str, Any] = point.payload
        if self._is_version_2:
            self.unlink(memory_id, payload)
        self.memories.call("delete", vector_id=memory_id)
        return payload

    def unlink(self, memory_id: str, payload: Mapping[str, Any]) -> None:
        """Take the memory with this `memory_id` and `payload` off its entities."""
        # Opening the store creates it, and an app may never have had one.
        if self.has_entities or main.extract_entities(payload.get("data", "")):
            self.unlink_all({memory_id}, ids_in(payload))

    def unlink_all(self, memory_ids: set[str], filters: dict[str, Any] | None = None) -> None:
        """Take `memory_ids` off the entities that match `filters`. One that has no other goes."""
        with self._lock:
            for entity in all_of(lambda count: self.entities.first(count, filters)):
                if memory_ids.isdisjoint(linked := entity.payload.get("linked_memory_ids") or ()):
                    continue
                if others := [each for each in linked if each not in memory_ids]:
                    kept = entity.payload | {"linked_memory_ids": others}
                    self.entities.call("update", vector_id=entity.id, vector=None, payload=kept)
                else:
                    self.entities.call("delete", vector_id=entity.id)

    def history_lengths(self) -> dict[str, int]:
        """How many changes the history has for each memory, deleted ones included."""
        return dict(self._select("SELECT memory_id, count(*) FROM history GROUP BY memory_id"))

    def forget_changes(self, change_ids: Iterable[str]) -> None:
        """Remove the history's rows that have these `change_ids`."""
        self._delete("history", "id", change_ids)

    def forget_history(self, memory_ids: Iterable[str]) -> None:
        """Remove the whole history of the memories with these `memory_ids`."""
        self._delete("history", "memory_id", memory_ids)

    def sessions(self) -> list[str]:
        """The names under which recent messages are kept."""
        query = "SELECT DISTINCT session_scope FROM messages"
        return [name for (name,) in self._select(query)] if self._is_version_2 else []

    def forget_messages(self, sessions: Iterable[str]) -> None:
        """Remove the recent messages of these `sessions`."""
        self._delete("messages", "session_scope", sessions)

    def forget_messages_behind(self, payload: Mapping[str, Any]) -> None:
        """Remove the messages that mem0 by itself keeps under the ids in a `payload`."""
        if self._is_version_2:
            self.forget_messages([main._build_session_scope(payload)])

    def scrub(self) -> None:
        """Rewrite the SQLite files, whose free pages still hold the bytes of removed rows."""
        self._select("VACUUM")
        if self._is_embedded:
            MEM0.require(client := self.memory.vector_store.client, "_client")
            with self._lock:
                for collection in client._client.collections.values():
                    if collection.storage:
                        collection.storage.storage.execute("VACUUM")

    def _select(self, query: str) -> list[Any]:
        with self.memory.db._lock:
            return list(self.memory.db.connection.execute(query))

    def _delete(self, table: str, column: str, values: Iterable[str]) -> None:
        if rows := [(value,) for value in values]:
            with self.memory.db._lock, self.memory.db.connection as connection:
                connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", rows)
