"""A LangGraph store behind the guard."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    Op,
    PutOp,
    SearchOp,
)
from langgraph.store.base.embed import EmbeddingsLambda

from agentambit import Entry, InvalidInput
from agentambit.adapting import Row, Shelf, Slot, is_off_loop, on_loop, outage
from agentambit.model.values import Json, decode
from agentambit_langchain import keys
from agentambit_langchain.codec import flatten, item_value
from agentambit_langchain.embedding import EmbedsOnce
from agentambit_langchain.routes import Labels, Routes, prefix_of

INDEX, TTL = "index", "ttl_minutes"
"""Annotations that say how an item was put."""

_EVERYTHING = 2**31 - 1
_LONG_NUMBER = re.compile(rb"\d{19}")
_TAGGED = re.compile(r"(.*)~ambit-([0-9a-f]{24})", re.DOTALL)


class StoreShelf(Shelf):
    """A second scope's copy has its tag at the end of the key. Values and labels are untouched."""

    def __init__(self, store: BaseStore, routes: Routes, searches: bool = True) -> None:
        self._store, self._routes = store, routes
        self.embedder = EmbedsOnce.installed_in(store) if searches else None
        kinds = _kinds_of(store)
        self.compares_numbers = not kinds.isdisjoint(("InMemoryStore", "BaseSqliteStore"))
        """PostgresStore orders numbers as text, and nothing is known of other stores."""
        self._is_postgres = "BasePostgresStore" in kinds
        self._is_sql = self._is_postgres or "BaseSqliteStore" in kinds
        is_asked = (store.ttl_config or {}).get("refresh_on_read")
        self.refreshes = store.supports_ttl and bool(is_asked or "BaseSqliteStore" not in kinds)
        """Whether a read can extend a row's life. SqliteStore's do so only if configured to."""

    def run(self, ops: Sequence[Op]) -> list[Any]:
        try:
            return self._batch(ops)
        except Exception as error:
            # An async store raises the latter for a sync call on its loop, which is no outage.
            if self.is_refusal(error) or isinstance(error, asyncio.InvalidStateError):
                raise
            raise outage(error) from error

    def _batch(self, ops: Sequence[Op]) -> list[Any]:
        embeddings = self.embedder and self.embedder.embeddings
        only_async = isinstance(embeddings, EmbeddingsLambda) and not hasattr(embeddings, "func")
        if only_async and is_off_loop():
            return on_loop(self._store.abatch(ops))
        # Async stores take this from another thread, and SqliteStore takes nothing else.
        return self._store.batch(ops)

    def check(self, path: str, value: Json) -> None:
        if not self._is_sql:
            return
        text = bytes(value)
        if _LONG_NUMBER.search(text) or b"\\u0000" in text:
            for part in _scalars(decode(value)):
                if type(part) is int and not -(2**63) <= part < 2**64:
                    raise InvalidInput("the wrapped store refuses integers of more than 64 bits")
                if self._is_postgres and type(part) is str and "\0" in part:
                    raise InvalidInput("the wrapped store refuses text that holds a NUL")

    def is_refusal(self, error: Exception) -> bool:
        by_database = not _kinds_of(error).isdisjoint(("DataError", "IntegrityError"))
        return by_database or super().is_refusal(error)

    def name(self, slot: Slot) -> tuple[Labels, str]:
        labels, key = self._routes.name(slot.path)
        # A key that merely looks tagged gets an empty tag, so it cannot pass for another's row.
        tag = slot.tag or ("0" * 24 if _TAGGED.fullmatch(key) else "")
        return labels, f"{key}~ambit-{tag}" if tag else key

    def row(self, item: Item) -> Row:
        key, tag = found.groups() if (found := _TAGGED.fullmatch(item.key)) else (item.key, "")
        slot = Slot(self._routes.place(item.namespace).path(key), tag if tag.strip("0") else "")
        return Row(slot, flatten(item.value), getattr(item, "score", None), item)

    def put(self, slot: Slot, entry: Entry) -> None:
        ttl = entry.annotations.get(TTL) if entry.expires_at and self._store.supports_ttl else None
        self.run([PutOp(*self.name(slot), item_value(entry), entry.annotations.get(INDEX), ttl)])

    def fetch(self, slots: Sequence[Slot]) -> list[Row | None]:
        items = self.run([GetOp(*self.name(slot), refresh_ttl=False) for slot in slots])
        return [item and self.row(item) for item in items]

    def remove(self, slot: Slot) -> None:
        self.run([PutOp(*self.name(slot), None)])

    def rows(self) -> Iterable[Row]:
        return self.find(SearchOp(()), _EVERYTHING)

    def find(self, op: SearchOp, count: int) -> list[Row]:
        return self.find_each([op], count)[0]

    def find_each(self, ops: Sequence[SearchOp], count: int) -> list[list[Row]]:
        # Refreshing here would keep other scopes' rows alive.
        ops = [op._replace(limit=count, offset=0, refresh_ttl=False) for op in ops]
        return [list(map(self.row, items)) for items in self.run(ops)] if ops else []

    def address(self, path: str) -> str:
        labels, key = self._routes.name(path)
        return prefix_of(labels) + keys.escape(key)

    def label_user(self, path: str) -> str | None:
        return self._routes.place(self._routes.name(path)[0]).user

    def copy_of(self, entry: Entry) -> Any:
        return item_value(entry)


def _kinds_of(thing: object) -> set[str]:
    """The names of its classes, since importing them needs their packages."""
    return {kind.__name__ for kind in type(thing).__mro__}


def _scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _scalars(part)
    else:
        yield value
