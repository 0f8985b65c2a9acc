"""Searches that Ambit answers itself, when no store is wrapped: filtered, and newest first."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Any

from langgraph.store.base import SearchOp

from agentambit import Agent, Entry, Page
from agentambit.adapting import Binding, tell_withheld
from agentambit_langchain import snapshots
from agentambit_langchain.codec import flatten
from agentambit_langchain.filters import compile_filter
from agentambit_langchain.routes import Labels, Place, Routes

_LARGEST_PAGE = 4096


def item_value(entry: Entry) -> dict[str, Any]:
    """An item's value is a dict, and the command line and the tools also write other values."""
    return entry.value if isinstance(entry.value, dict) else {"value": entry.value}


class Listing:
    def __init__(self, binding: Binding, routes: Routes) -> None:
        self._snapshots = snapshots.Snapshots(binding)
        self._routes = routes

    def search(self, agent: Agent, op: SearchOp) -> list[Entry]:
        sources = self._routes.sources(op.namespace_prefix, agent)
        if len(sources) == 1 and op.namespace_prefix and not op.filter:
            namespace, prefix, _ = sources[0]
            page = agent.entries(
                namespace, prefix, newest_first=True, limit=op.limit, offset=op.offset
            )
            return _shown(namespace, page)

        test = compile_filter(flatten(op.filter or {}))
        if op.limit == 0:
            return []
        scans = [self._scan(agent, source, op.offset + op.limit) for source in sources]
        newest = heapq.merge(*scans, key=lambda entry: entry.written_at, reverse=True)
        passing = (
            entry
            for entry in newest
            if test(item_value(entry)) and self._lies_under(entry.path, op.namespace_prefix)
        )
        hits = list(islice(passing, op.offset, op.offset + op.limit))
        # Only the hits count as read.
        read: dict[str, Entry] = {}
        for namespace in {entry.namespace for entry in hits}:
            wanted = [entry.key for entry in hits if entry.namespace == namespace]
            read |= {e.path: e for e in _shown(namespace, agent.entries(namespace, keys=wanted))}
        current = (read.get(entry.path) for entry in hits)
        return [entry for entry in current if entry and test(item_value(entry))]

    def _scan(self, agent: Agent, source: Place, size: int) -> Iterator[Entry]:
        """Everything in a place, newest first, fetched only as far as it is wanted."""
        if (kept := self._snapshots.recall(agent, source)) is not None:
            yield from kept.entries
            return
        namespace, after = source.namespace, None
        seen: list[Entry] = []
        cursor = agent.changes(namespace)[1]
        while True:
            page = agent.entries(
                namespace, source.prefix, newest_first=True, limit=size, after=after, peek=True
            )
            yield from _shown(namespace, page)
            if len(seen) <= snapshots.MOST_ENTRIES:
                seen += page
            if (after := page.next) is None:
                break
            size = min(size * 4, _LARGEST_PAGE)
        if snapshots.FEWEST_ENTRIES <= len(seen) <= snapshots.MOST_ENTRIES:
            self._snapshots.keep(agent, source, seen, cursor)

    def _lies_under(self, path: str, prefix: Labels) -> bool:
        return self._routes.name(path)[0][: len(prefix)] == prefix

    def namespaces(self, agent: Agent, prefix: Labels) -> set[Labels]:
        return {
            self._routes.name(f"{source.namespace}/{folder}")[0]
            for source in self._routes.sources(prefix, agent)
            for folder in self._folders(agent, source)
        }

    def _folders(self, agent: Agent, source: Place) -> set[str]:
        if (kept := self._snapshots.recall(agent, source)) is not None:
            return kept.folders
        keys = agent.keys(source.namespace, source.prefix)
        if snapshots.FEWEST_ENTRIES <= len(keys) <= snapshots.MOST_ENTRIES:
            list(self._scan(agent, source, _LARGEST_PAGE))  # leaves a snapshot for the next call
        return snapshots.folders_of(keys)


def _shown(namespace: str, page: Page) -> list[Entry]:
    tell_withheld(namespace, page.withheld)
    return page.entries
