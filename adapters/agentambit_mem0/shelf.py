"""mem0's memories as the guard sees them: one entry for each, whose key is its id."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from mem0.memory import main

from agentambit import Entry
from agentambit.adapting import DEFAULT, ERASED, GROUP, Binding, Cache, Owners, Row, Shelf, Slot
from agentambit_mem0.groups import group_of
from agentambit_mem0.messages import RecentMessages
from agentambit_mem0.stores import LABELS, Stores, all_of, ids_in

_FROM_TEXT = ("data", "hash", "text_lemmatized")
is_memory_id = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch


def labels(payload: dict[str, Any], user: str | None = None) -> dict[str, Any]:
    """The annotations for a memory that has this `payload`, and is written for Ambit's `user`."""
    kept = {name: value for name, value in payload.items() if name not in _FROM_TEXT}
    plain = json.loads(json.dumps(kept, default=str), parse_constant=str)
    return {LABELS: plain, GROUP: group_of(payload, user)}


def surviving(changes: list[Any], versions: list[Entry]) -> list[Any]:
    """Those of mem0's `changes` to a memory that no erasure or expiry took from its `versions`."""
    if versions and not any(version.reason == ERASED for version in versions):
        return changes
    kept = {None, *(_text(version) for version in versions if not version.deleted)}
    return [each for each in changes if {each["old_memory"], each["new_memory"]} <= kept]


class Mem0Shelf(Shelf):
    """Writes to the `stores` what the `binding` has committed, with the `recent` messages."""

    chooses_keys = True
    labels_are_final = False

    def __init__(self, binding: Binding, stores: Stores, recent: RecentMessages) -> None:
        self._binding, self.stores, self.recent = binding, stores, recent
        self.owners = Owners(binding)
        self.prepared: dict[tuple[str, str], tuple[Any, dict[str, Any]]] = {}
        """The vector and payload that mem0 has made for an id and a text, while they land."""
        self._users: Cache[str, str] = Cache(50_000)

    def row(self, point: Any, score: float | None = None) -> Row:
        """The row for a `point` of the vector store, with its `score` in a search."""
        payload, path = point.payload or {}, f"{self._binding.namespace}/{point.id}"
        self._users.put(path, str(payload.get("user_id") or ""))
        return Row(Slot(path), payload.get("data", ""), score, point)

    def rows(self) -> Iterable[Row]:
        return map(self.row, all_of(self.stores.memories.first))

    def removable(self) -> Iterable[Row]:
        return () if self.stores.is_closed else self.rows()

    def fetch(self, slots: Sequence[Slot]) -> list[Row | None]:
        return [self.row(point) if (point := self._point(slot)) else None for slot in slots]

    def put(self, slot: Slot, entry: Entry) -> None:
        if slot.tag or not is_memory_id(entry.key):
            raise ValueError("a key must be an id that mem0 gave to a memory of this scope")
        old, memories = self._point(slot), self.stores.memories
        was = old.payload.get("data") if old else None
        prepared = self.prepared.get((entry.key, _text(entry)))
        vector, payload = prepared or self._prepare(entry, old.payload if old else {})
        if not old:
            memories.call("insert", vectors=[vector], ids=[entry.key], payloads=[payload])
        else:
            if was != payload["data"]:
                self.stores.unlink(entry.key, old.payload)
            memories.call("update", vector_id=entry.key, vector=vector, payload=payload)
        self._record(entry.key, was, payload["data"], "UPDATE" if old else "ADD", payload)

    def remove(self, slot: Slot) -> None:
        memory_id = self.address(slot.path)
        if payload := self.stores.remove(memory_id):
            self.stores.forget_messages_behind(payload)  # from before Ambit, and shown to nobody
            removed = payload | {"updated_at": datetime.now(UTC).isoformat()}
            self._record(memory_id, payload.get("data", ""), None, "DELETE", removed)

    def purge_traces(self) -> None:
        if self.stores.is_closed:
            return
        namespace, operator = self._binding.namespace, self._binding.workspace.operator
        lengths = self.stores.history_lengths()
        owners = self.owners.of(operator(), lengths)
        owned = [(key, owner.tag, f"{namespace}/{key}") for key, owner in owners.items()]
        doomed, tags, ended = [], set(), set()
        for key, scope, entry in self.owners.entries_behind(owned):
            if entry is None:
                ended.add(key)
            elif lengths[key] == 1:
                continue
            reader = None if scope is None else operator(scope=scope)
            versions = reader.history(f"{namespace}/{key}", own_scope_only=True) if reader else []
            changes = self.stores.memory.db.get_history(key)
            kept = {each["id"] for each in surviving(changes, versions)}
            if gone := [each["id"] for each in changes if each["id"] not in kept]:
                doomed += gone
                tags.add(owners[key].tag)
        if self.stores.has_entities:  # calls that race can put a link back
            self.stores.unlink_all(ended)
        self.recent.forget(tags)  # the memory was made from them
        self.recent.purge()
        self.stores.forget_changes(doomed)
        self.stores.scrub()

    def label_user(self, path: str) -> str | None:
        if self._users.get(path) is None:
            self.fetch([Slot(path)])
        return self._users.get(path) or None

    def annotations(self, row: Row) -> dict[str, Any]:
        return labels(row.native.payload)

    def copy_of(self, entry: Entry) -> str:
        return _text(entry)

    def _point(self, slot: Slot) -> Any:
        memory_id = self.address(slot.path)
        if slot.tag or not is_memory_id(memory_id):
            return None
        return self.stores.memories.call("get", vector_id=memory_id)

    def _prepare(self, entry: Entry, old: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """For a version that came by another way than mem0, such as an approval or `resolve`."""
        text, now = _text(entry), entry.written_at.isoformat()
        payload = {"created_at": now} | old | entry.annotations.get(LABELS, {})
        payload |= ids_in(payload) or {"user_id": entry.user_id or DEFAULT}
        payload |= {
            "data": text,
            "hash": hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
            "text_lemmatized": main.lemmatize_for_bm25(text),
            "updated_at": now,
        }
        return self.stores.memory.embedding_model.embed(text, "update" if old else "add"), payload

    def _record(
        self, memory_id: str, old: str | None, new: str | None, event: str, payload: dict[str, Any]
    ) -> None:
        about = {n: payload.get(n) for n in ("created_at", "updated_at", "actor_id", "role")}
        db = self.stores.memory.db
        db.add_history(memory_id, old, new, event, is_deleted=int(new is None), **about)


def _text(entry: Entry) -> str:
    value = entry.value
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
