"""A list that grows and shrinks at its end, such as a chat that can be rewound, on a log.

Each version is `{"items": [...]}`, or after a pop `{"back_to": version, "keep": count}`: the list
is again what it was at that version, with only so many of that version's items. A reader walks
back from the newest version and jumps over what was popped, so it pays only for what it asks for.
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from agentambit._util.caching import Cache
from agentambit.adapting.memory import Memory
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.errors import InvalidInput, VersionConflict
from agentambit.model import Kind
from agentambit.model.requests import Write

_MOST_IN_A_VERSION = 16
_MOST_FETCHED_AT_FIRST = 512
_heads: Cache[Hashable, int] = Cache()
"""Where each log was last seen to end. It is only a hint, which saves a read."""


class _Part(NamedTuple):
    """The items of one version that are still in the list."""

    version: int
    items: list[Any]
    head: int
    """The newest version of the log, when the walk began."""


class Stack:
    """The list that one agent has at one key. It raises what `Memory` does.

    Args:
        memory: Keeps the log.
        key: The log's key.
        agent: Who reads and writes.
    """

    def __init__(self, memory: Memory, key: str, agent: Agent) -> None:
        self._memory, self._agent, self._path = memory, agent, memory.path(key)
        self._name = memory.binding.workspace.location, agent.project_id, agent.user_id, self._path

    def latest(self, limit: int | None = None) -> list[Any]:
        """The last `limit` items, by default all of them, oldest first."""
        if limit == 0:
            return []
        parts, count = [], 0
        for part in self._walk(_MOST_FETCHED_AT_FIRST if limit is None else limit // 2 + 1):
            parts.append(part.items)
            if limit is not None and (count := count + len(part.items)) >= limit:
                break
        items = [item for part in reversed(parts) for item in part]
        return items if limit is None else items[-limit:]

    def extend(self, items: Sequence[Any]) -> None:
        """Add all of the `items`, or none. Each may be anything that `json.dumps` takes."""
        starts = range(0, len(items), _MOST_IN_A_VERSION)
        batches = (list(items[at : at + _MOST_IN_A_VERSION]) for at in starts)
        self._commit(*(write for batch in batches for write in self._staged(batch)))

    def pop(self) -> Any:
        """Remove the last item and return it, or None. Of two that race, each gets its own."""
        while parts := list(islice(self._walk(3), 2)):
            *rest, item = parts[0].items
            top = parts[0]._replace(items=rest) if rest else parts[1] if parts[1:] else None
            mark = top and {"back_to": top.version, "keep": len(top.items)}
            kind = Kind.APPEND if top else Kind.DELETE
            with suppress(VersionConflict):
                head = parts[0].head
                self._commit(self._agent.stage(self._path, mark, kind, head, keep_ttl=True))
                return item
        return None

    def clear(self) -> None:
        """Remove every item."""
        self._commit(self._agent.stage(self._path, kind=Kind.DELETE))

    def _commit(self, *writes: Write) -> None:
        receipts = self._memory.commit([(self._agent, write) for write in writes])
        if receipts and receipts[-1].version:
            _heads.put(self._name, receipts[-1].version)

    def _staged(self, items: list[Any]) -> list[Write]:
        def append(value: object) -> list[Write]:
            return [self._agent.stage(self._path, value, Kind.APPEND, keep_ttl=True)]

        with suppress(InvalidInput):
            return append({"items": items})
        if len(items) > 1:  # they are too large together, or one is not strict JSON
            return [write for item in items for write in self._staged([item])]
        try:
            text = json.dumps(items)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInput(f"an item must be JSON: {error}") from None
        return append({"json": text})

    def _walk(self, least: int) -> Iterator[_Part]:
        """The list's parts, newest first. They are fetched at `least` so many at a time."""
        least = min(least, _MOST_FETCHED_AT_FIRST)
        entries, after = self._newest(least)
        if not entries:
            return
        head, created = entries[-1].version, entries[-1].created_at
        if entries[0].version > after + 1 and created and entries[0].written_at <= created:
            after = -1  # the log was emptied there
        upto, keep, walked = head, None, 0
        while True:
            for entry in (each for each in reversed(entries) if each.version <= upto):
                if entry.deleted or (created and entry.written_at < created):
                    return
                version = entry.version
                count, upto, keep = keep if version == upto else None, version - 1, None
                match entry.value:
                    case {"items": list(items)}:
                        pass
                    case {"json": str(text)}:
                        items = json.loads(text)
                    case {"back_to": int(target), "keep": int(count)} if 0 < target < version:
                        upto, keep = target, count
                        continue
                    case _:  # erased, or written by something else
                        continue
                walked += 1
                if items := items[:count]:
                    yield _Part(version, items, head)
            if (upto := min(upto, after)) <= 0 or not entries:
                return
            after = max(0, upto - max(least, 3 * walked))
            entries = self._agent.history(self._path, after=after, upto=upto, per_user=True)[::-1]

    def _newest(self, count: int) -> tuple[list[Entry], int]:
        """About `count` versions at the end of the log, and the number of the one before them."""
        agent, path = self._agent, self._path
        entries, after = [], 0
        if (hint := _heads.get(self._name)) is not None:
            entries = agent.items(path, after := max(0, hint - count), per_user=True)
        if not (entries and entries[-1].created_at):  # only the log's newest version has that
            if (head := agent.read(path, per_user=True)) is None:
                _heads.pop(self._name)
                return [], 0
            after = max(0, head.version - count)
            entries = agent.history(path, after=after, per_user=True)[::-1]
        _heads.put(self._name, entries[-1].version if entries else 0)
        return entries, after
