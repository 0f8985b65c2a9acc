"""Another AutoGen `Memory` as the search index behind `AmbitMemory`.

That protocol can only add and query. So each version is added with its name in its metadata, and
the core's guard hides the copies that are superseded, deleted or another scope's.
"""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from autogen_core import Image
from autogen_core.memory import ListMemory, Memory, MemoryContent, MemoryMimeType

from agentambit import Agent, Entry, InvalidInput
from agentambit.adapting import APP, Binding, Guard, Hit, Row, Shelf, Slot, on_loop, tag_of
from agentambit.model.names import digest
from agentambit.model.values import encode
from agentambit_autogen.contents import from_value, shown, to_value
from agentambit_autogen.internals import AUTOGEN, kinds_of
from agentambit_autogen.removal import CHROMA, can_remove, removable, remove

MemoryQuery = str | MemoryContent
PATH, TAG, VERSION = "ambit_path", "ambit_tag", "ambit_version"
LIMITS = ("limit", "top_k", "k")
_UNWRAPPABLE = {
    "TextCanvasMemory": "it stores and finds nothing through add and query",
    "Teachability": "it drops the labels that keep projects and users apart",
}


class MemoryShelf(Shelf):
    """An AutoGen `Memory`, as the guard sees it. Its methods block, and run under `off_loop`."""

    append_only = True

    def __init__(self, memory: Memory, binding: Binding) -> None:
        for kind in kinds_of(memory) & _UNWRAPPABLE.keys():
            raise InvalidInput(
                f"a {kind} cannot be wrapped, since {_UNWRAPPABLE[kind]}: "
                "use an AmbitMemory and its tools() instead"
            )
        if CHROMA in kinds_of(memory):
            AUTOGEN.require(memory, "_config", "_collection", "_ensure_initialized")
        self.memory, self._binding = memory, binding
        self.indelible = None if can_remove(memory) else type(memory).__name__

    def search(
        self,
        guard: Guard,
        agent: Agent,
        query: MemoryQuery,
        options: dict[str, Any],
        at_most: int | None,
    ) -> list[Hit]:
        """As many of the caller's own memories as the wrapped memory returns for a query."""
        guard.catch_up(agent, self._binding.namespace)
        options = dict(options)
        asked = [options.pop(name) for name in LIMITS if name in options]
        search = _Search(self.memory)
        limit = asked[0] if asked else search.limit

        def find(count: int | None) -> list[Row]:
            return [self._row(each) for each in on_loop(search.best(query, count, options))]

        if limit is not None:
            return guard.search(agent, find, min(limit, at_most or limit))
        rows = find(None)
        limit = min(len(rows), at_most or len(rows))
        if search.argument:
            return guard.search(agent, find, limit)
        return guard.search(agent, partial(self._topped_up, agent, rows), limit)

    def _topped_up(self, agent: Agent, rows: list[Row], count: int) -> list[Row]:
        """For a memory that cannot be asked for more: its hits, then the scope's newest."""
        namespace = self._binding.namespace
        newest = agent.entries(namespace, newest_first=True, limit=count, peek=True)
        tag = tag_of(namespace, self._binding.membership(agent)[0])
        return rows + [Row(Slot(entry.path, tag), entry.value) for entry in newest]

    def put(self, slot: Slot, entry: Entry) -> None:
        labels = {PATH: slot.path, TAG: slot.tag, VERSION: entry.version}
        content = from_value(entry.value)
        content.metadata = (content.metadata or {}) | labels
        try:
            on_loop(self.memory.add(content))
        except (TypeError, ValueError, NotImplementedError):
            # Ambit already has it, and a kind of content that is refused now always will be.
            text = bytes(shown(entry.value)).decode()
            plain = MemoryContent(content=text, mime_type=MemoryMimeType.TEXT, metadata=labels)
            on_loop(self.memory.add(plain))

    def rows(self) -> Iterable[Row]:
        search, count = _Search(self.memory, listing=True), 1000
        while len(found := on_loop(search.best("", count, {}))) == count:
            count *= 4
        return [self._row(each) for each in found]

    def used_as(self, row: Row) -> str:
        return name_of(row.native)

    def written_as(self, entry: Entry) -> str:
        return name_of(from_value(entry.value))

    def removable(self) -> Iterable[Row]:
        return map(self._row, removable(self.memory))

    def discard(self, rows: Sequence[Row]) -> None:
        remove(self.memory, [row.native for row in rows])

    def discard_ended(self, agent: Agent, rows: Sequence[Row]) -> None:
        """Remove those of the caller's own rows whose entries it has just cleared."""
        namespace = self._binding.namespace
        page = agent.entries(namespace, peek=True)
        live = {entry.key for entry in page} | {*page.withheld, *page.damaged}
        # An agent clears only what it wrote, and an older row may have no entry yet.
        own = (row for row in rows if row.slot.tag or agent.agent_id == APP)
        if ended := [row for row in own if self.address(row.slot.path) not in live]:
            self.discard(ended)

    def _row(self, found: MemoryContent) -> Row:
        """Stores alter content, so a copy is recognised by its version and not by its text."""
        namespace, labels = self._binding.namespace, found.metadata or {}
        if TAG in labels:
            slot = Slot(f"{namespace}/{self.address(labels[PATH])}", labels[TAG])
            return Row(slot, None, labels.get("score"), found, labels[VERSION])
        value = to_value(_lasting(found))
        slot = Slot(f"{namespace}/found-{digest(bytes(encode(value)))}")
        return Row(slot, value, labels.get("score"), found)


def name_of(memory: MemoryContent) -> str:
    """A name from its content alone, since stores add to the rest."""
    content = memory.content
    if isinstance(content, Image):
        content = content.to_base64()
    elif not isinstance(content, str | bytes):
        content = json.dumps(content, sort_keys=True, default=str)
    return f"used-{digest(content)}"


def _lasting(found: MemoryContent) -> MemoryContent:
    """Without the metadata that changes from one query to the next, or that is not JSON."""
    kept = {}
    for name, value in sorted((found.metadata or {}).items()):
        with suppress(InvalidInput):
            encode(value)
            kept[name] = value
    kept.pop("score", None)
    return found.model_copy(update={"metadata": kept or None})


class _Search:
    """Asks a memory for its best n. The protocol has no word for that, so each has its own way."""

    def __init__(self, memory: Any, listing: bool = False) -> None:
        self._memory = memory
        self._listing = listing
        self._kinds = kinds_of(memory)
        self.limit: int | None = None
        self.argument: str | None = None
        self._embedded: list[Any] = []
        if CHROMA in self._kinds:
            self.limit = memory._config.k
        elif "RedisMemory" in self._kinds:
            self.argument, self.limit = "top_k", memory.config.top_k
        else:
            named = inspect.signature(memory.query).parameters
            self.argument = next((name for name in LIMITS if name in named), None)

    async def best(
        self, query: MemoryQuery, count: int | None, options: dict[str, Any]
    ) -> list[MemoryContent]:
        memory = self._memory
        if CHROMA in self._kinds:
            memory._ensure_initialized()
            memory = copy.copy(memory)
            wider = {"k": count} | ({"score_threshold": None} if self._listing else {})
            memory._config = memory._config.model_copy(update=wider)
            memory._collection = self._embedding_once(memory._collection)
        elif self.argument and count:
            options = {**options, self.argument: count}
        if self._listing and "RedisMemory" in self._kinds:
            options["sequential"] = True
        results: list[MemoryContent] = (await memory.query(query, **options)).results
        return results[::-1] if isinstance(memory, ListMemory) else results

    def _embedding_once(self, collection: Any) -> Any:
        """A Chroma collection that keeps this search's vector, in case it is asked for more."""
        AUTOGEN.require(collection, "_embed")

        def embed(*args: Any, **options: Any) -> Any:
            self._embedded = self._embedded or [collection._embed(*args, **options)]
            return self._embedded[0]

        remembering = copy.copy(collection)
        remembering._embed = embed
        return remembering
