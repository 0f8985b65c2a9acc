"""Searches that Ambit answers itself, when no store is wrapped: filtered, and newest first."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import islice

from langgraph.store.base import ListNamespacesOp, SearchOp

from agentambit import Agent, Entry
from agentambit.adapting import Memory, Scanner
from agentambit_langchain.codec import item_value
from agentambit_langchain.filters import Test, compile_filter, listed_as
from agentambit_langchain.routes import Labels, Routes


class OwnSearch:
    """The counterpart of `WrappedSearch`, with no index and so no scores."""

    refreshes = False

    def __init__(self, memory: Memory, routes: Routes) -> None:
        self._memory, self._routes = memory, routes
        self._scanner = Scanner(memory.binding)

    def search(self, agent: Agent, op: SearchOp) -> list[tuple[Entry, float | None]]:
        return [(entry, None) for entry in self._matches(agent, op)]

    def _matches(self, agent: Agent, op: SearchOp) -> list[Entry]:
        labels, end = op.namespace_prefix, op.offset + op.limit
        sources = self._routes.sources(labels, agent)
        if len(sources) == 1 and labels and not op.filter:
            namespace, prefix, _ = sources[0]
            return self._memory.entries(
                agent, namespace, prefix=prefix, limit=op.limit, offset=op.offset
            )

        test = compile_filter(op.filter or {})
        if op.limit == 0:
            return []
        hits = list(islice(self.passing(agent, labels, test, end), op.offset, end))
        # Only the hits count as read.
        read: dict[str, Entry] = {}
        for namespace in {entry.namespace for entry in hits}:
            wanted = [entry.key for entry in hits if entry.namespace == namespace]
            read |= {e.path: e for e in self._memory.entries(agent, namespace, keys=wanted)}
        current = (read.get(entry.path) for entry in hits)
        return [entry for entry in current if entry and test(item_value(entry))]

    def passing(self, agent: Agent, labels: Labels, test: Test, expect: int) -> Iterator[Entry]:
        """The entries under some labels that pass a test, newest first. None counts as read."""
        sources = self._routes.sources(labels, agent)
        scans = [self._scanner.newest(agent, *source[:2], expect) for source in sources]
        return (
            entry
            for entry in heapq.merge(*scans, key=lambda entry: entry.written_at, reverse=True)
            if test(item_value(entry)) and self._routes.name(entry.path)[0][: len(labels)] == labels
        )

    def namespaces(self, agent: Agent, prefix: Labels, op: ListNamespacesOp) -> Iterable[Labels]:
        shown = {
            listed_as(op, self._routes.name(f"{source.namespace}/{folder}")[0])
            for source in self._routes.sources(prefix, agent)
            for folder in self._scanner.folders(agent, source.namespace, source.prefix)
        }
        return sorted(labels for labels in shown if labels is not None)

    def refresh(self, agent: Agent, path: str) -> None:
        """There is no other copy whose life a read should extend."""
