"""A list that grows and shrinks at its end, such as a chat that can be rewound, on a log.

Each version is `{"items": [...]}`, or after a pop `{"back_to": version, "keep": count}`: the list
is again what it was at that version, with only so many of that version's items. A reader walks
back from the newest version and jumps over what was popped, so it pays only for what it asks for.
It also stops at a version from which this process has read the list before.
"""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from agentambit._util.caching import Cache
from agentambit.adapting.memory import Memory
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.client.erasure import attach
from agentambit.errors import InvalidInput, VersionConflict
from agentambit.model import Kind
from agentambit.model.requests import Write
from agentambit.model.values import decode

_MOST_IN_A_VERSION = 16
_MOST_FETCHED_AT_FIRST = 512
_MOST_BYTES_KEPT = 32 * 2**20


class _Part(msgspec.Struct):
    """A version, and those of its items that are still in the list."""

    entry: Entry
    items: list[Any]
    is_cut: bool = False
    is_plain: bool = True
    """Whether it holds strict JSON, and was neither erased nor retracted."""


class _Tail(NamedTuple):
    """The end of a list as it was at one version. One project and user wrote all of it.

    So for as long as that version has not been erased, none of it has.
    """

    mark: tuple[object, ...]
    version: int
    texts: list[bytes]
    is_whole: bool


class _Tails(Cache[Hashable, _Tail]):
    def __init__(self, location: str) -> None:
        super().__init__(_MOST_BYTES_KEPT, lambda tail: 1000 + sum(map(len, tail.texts)))
        self.location = location
        attach(self)

    def purge(self) -> int:
        self.clear()
        return 0


_tails_of = lru_cache(maxsize=8)(_Tails)


class Stack:
    """The list that one agent has at one key. It raises what `Memory` does.

    Args:
        memory: Keeps the log.
        key: The log's key.
        agent: Who reads and writes.
    """

    def __init__(self, memory: Memory, key: str, agent: Agent) -> None:
        self._memory, self._agent, self._path = memory, agent, memory.path(key)

    def latest(self, limit: int | None = None) -> list[Any]:
        """The last `limit` items, by default all of them, oldest first."""
        if limit == 0 or (head := self._head()) is None:
            return []
        tails, name = _tails_of(self._memory.binding.workspace.location), (head.scope, self._path)
        tail = tails.get(name)
        if tail and not (tail.is_whole or (limit and limit <= len(tail.texts))):
            tail = None
        fetched = limit // 2 + 1 if limit else _MOST_FETCHED_AT_FIRST
        if tail and tail.version < head.version:
            fetched = min(fetched, head.version - tail.version)
        parts: list[_Part] = []
        count, met = 0, None
        for part in self._walk(head, fetched):
            if tail and (part.entry.retracted or part.entry.value is None):  # more may have gone
                tail = None
            if tail and not part.is_cut and _mark(part.entry) == tail.mark:
                met = tail
                break
            parts.append(part)
            if limit and (count := count + len(part.items)) >= limit:
                break
        items = [item for part in reversed(parts) for item in part.items]
        known = met.texts if met else []
        if limit:
            items, known = items[-limit:], known[max(0, len(known) + len(items) - limit) :]
        if parts and _can_keep(parts, met):
            texts = [*known, *map(msgspec.json.encode, items)]
            is_whole = not limit or len(texts) < limit
            tails.put(name, _Tail(_mark(head), head.version, texts, is_whole))
        return [*decode(b"[%b]" % b",".join(known)), *items]

    def extend(self, items: Sequence[Any]) -> None:
        """Add all of the `items`, or none. Each may be anything that `json.dumps` takes."""
        starts = range(0, len(items), _MOST_IN_A_VERSION)
        batches = (list(items[at : at + _MOST_IN_A_VERSION]) for at in starts)
        self._commit(*(write for batch in batches for write in self._staged(batch)))

    def pop(self) -> Any:
        """Remove the last item and return it, or None. Of two that race, each gets its own."""
        while head := self._head():
            parts = (part for part in self._walk(head, 2) if part.items)
            if (last := next(parts, None)) is None:
                break
            *rest, item = last.items
            top = _Part(last.entry, rest) if rest else next(parts, None)
            mark = top and {"back_to": top.entry.version, "keep": len(top.items)}
            kind = Kind.APPEND if top else Kind.DELETE
            with suppress(VersionConflict):
                self._commit(self._agent.stage(self._path, mark, kind, head.version, keep_ttl=True))
                return item
        return None

    def clear(self) -> None:
        """Remove every item."""
        self._commit(self._agent.stage(self._path, kind=Kind.DELETE))

    def _commit(self, *writes: Write) -> None:
        self._memory.commit([(self._agent, write) for write in writes])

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

    def _head(self) -> Entry | None:
        return self._agent.read(self._path, per_user=True)

    def _walk(self, head: Entry, least: int) -> Iterator[_Part]:
        """The list's parts, newest first. They are fetched at `least` so many at a time."""
        entries, upto, after, walked = [head], head.version, head.version - 1, 0
        keep: int | None = None
        while entries:
            for entry in entries:
                if (version := entry.version) > upto:
                    continue
                is_older = head.created_at and entry.written_at < head.created_at
                if (entry.kind is Kind.DELETE or is_older) and not entry.retracted:
                    return
                count, upto, keep = keep if version == upto else None, version - 1, None
                # Anything else was erased, or written by something else.
                is_ours = type(entry.value) is dict and not entry.retracted
                value = entry.value if is_ours else {}
                if type(items := value.get("items")) is not list:
                    items = []
                    match value:
                        case {"json": str(text)}:
                            items = json.loads(text)
                        case {"back_to": int(target), "keep": int(kept)} if 0 < target < version:
                            upto, keep = target, kept
                walked += 1
                is_cut = count is not None and count < len(items)
                yield _Part(entry, items[:count], is_cut, is_ours and "json" not in value)
            if (upto := min(upto, after)) == 0:
                return
            after = max(0, upto - max(min(least, _MOST_FETCHED_AT_FIRST), 3 * (walked - 1)))
            entries = self._agent.history(self._path, after=after, upto=upto, per_user=True)


def _mark(entry: Entry) -> tuple[object, ...]:
    """What tells a version from any other, and from what an erasure leaves of it."""
    return entry.project_id, entry.user_id, entry.version, entry.written_at, entry.reason


def _can_keep(parts: list[_Part], tail: _Tail | None) -> bool:
    """Whether they have one owner, and hold only strict JSON."""
    owners: set[object] = {(part.entry.project_id, part.entry.user_id) for part in parts}
    return len(owners.union([tail.mark[:2]] if tail else ())) == 1 and all(
        p.is_plain for p in parts
    )
