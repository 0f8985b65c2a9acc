"""The searches and listings that a wrapped store answers, without loading other scopes' rows.

The wrapped store is asked first, since it ranks and may hold rows that Ambit has not met. Where
its first rows are mostly not the caller's, the rest come from the caller's entries in Ambit. Only
the heir goes on through the wrapped store, where its older rows may lie behind anyone's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import count, islice

from langgraph.store.base import GetOp, ListNamespacesOp, SearchOp

from agentambit import Agent, Entry
from agentambit.adapting import Guard, Row
from agentambit_langchain.filters import Test, compile_filter, listed_as, portable_part
from agentambit_langchain.listing import OwnSearch
from agentambit_langchain.routes import Labels, Routes
from agentambit_langchain.wrapped import StoreShelf

_FIRST = 64
"""How many rows show whether the store is crowded. It is fixed, so that pages keep one order."""
_MOST_SCORED = 64
"""The most items to score one at a time. A scope with more soon fills a wider search."""
Reader = Callable[[str], Agent | None]


class WrappedSearch:
    """The counterpart of `OwnSearch`, with the wrapped store's order and scores."""

    def __init__(self, guard: Guard, shelf: StoreShelf, routes: Routes, own: OwnSearch) -> None:
        self._guard, self._shelf, self._routes, self._own = guard, shelf, routes, own
        self.refreshes = shelf.refreshes

    def search(self, agent: Agent, op: SearchOp) -> list[tuple[Entry, float | None]]:
        # The stores disagree about filters, so Ambit applies them.
        test = compile_filter(op.filter or {})
        reader, embedder = self._reader(agent, op.namespace_prefix), self._shelf.embedder

        def find(wanted: int) -> list[Row]:
            if wanted <= _FIRST or self._is_heir(agent, op.namespace_prefix):
                return self._find(op, wanted)
            first = self._find(op, _FIRST)
            if len(first) < _FIRST and not _is_ranked(first):
                return first
            own = self._guard.visible(reader, first)
            if 2 * len(own) < len(first) and not self._is_heir(agent, op.namespace_prefix):
                rest = self._rest(agent, op, test, own, _is_ranked(first))
                if rest is not None:
                    # The first answer keeps its foreign rows, since the best one may be a bleed.
                    return (first if wanted == op.offset + op.limit else own) + rest
            return self._find(op, wanted)

        with embedder.searching(op.query) if embedder and op.query else nullcontext():
            where = (lambda row: test(row.value)) if op.filter else None
            hits = self._guard.search(reader, find, op.limit, op.offset, where)
        if op.refresh_ttl and self.refreshes and hits:
            self._shelf.run([GetOp(*self._shelf.name(hit.row.slot)) for hit in hits])
        return [(hit.entry, hit.row.score) for hit in hits]

    def _find(self, op: SearchOp, wanted: int) -> list[Row]:
        if op.filter and self._shelf.compares_numbers:
            # InMemoryStore raises if any item lacks the number that is compared.
            with suppress(TypeError, ValueError):
                return self._shelf.find(op._replace(filter=portable_part(op.filter, True)), wanted)
        return self._shelf.find(op._replace(filter=portable_part(op.filter or {}, False)), wanted)

    def _rest(
        self, agent: Agent, op: SearchOp, test: Test, found: Sequence[Row], ranked: bool
    ) -> list[Row] | None:
        """The caller's rows after those `found`, or None if there are too many to score."""
        paths, end = {row.slot.path for row in found}, op.offset + op.limit
        passing = self._own.passing(agent, op.namespace_prefix, test, _FIRST)
        entries = (entry for entry in passing if entry.path not in paths)
        rows: list[Row] = []
        enough = _MOST_SCORED + 1 if ranked else end
        while some := [entry.path for entry in islice(entries, enough - len(rows))]:
            if ranked and len(rows) + len(some) > _MOST_SCORED:
                return None
            fetched = self._shelf.fetch([self._guard.slot(agent, path) for path in some])
            rows += filter(None, fetched)
        return self._scored(op, rows) if ranked else rows

    def _scored(self, op: SearchOp, rows: list[Row]) -> list[Row] | None:
        """Best first. Each row is picked out of the store by its labels and its own fields."""
        probes = [
            op._replace(
                namespace_prefix=row.native.namespace, filter=portable_part(_flat(row), False)
            )
            for row in rows
        ]
        scored = []
        for row, hits in zip(rows, self._shelf.find_each(probes, 4), strict=True):
            # An equal value has an equal score, whoever's row it is.
            same = [hit for hit in hits if hit.slot == row.slot or hit.value == row.value]
            if same:
                scored.append(row._replace(score=same[0].score))
            elif hits:
                return None
        return sorted(scored, key=lambda row: (row.score is None, -(row.score or 0)))

    def refresh(self, agent: Agent, path: str) -> None:
        """Let the wrapped store see a read, so that it extends the row's life as it would have."""
        if self.refreshes:
            self._shelf.run([GetOp(*self._shelf.name(self._guard.slot(agent, path)))])

    def namespaces(self, agent: Agent, prefix: Labels, op: ListNamespacesOp) -> Iterator[Labels]:
        """Those that hold an item which the caller may read."""
        reader = self._reader(agent, prefix)
        own = dict.fromkeys(self._own.namespaces(agent, prefix, op))

        def holds(labels: Labels) -> bool:
            wanted, found = 1, 0
            while len(rows := self._shelf.find(SearchOp(labels), wanted)) > found:
                shown = [row for row in rows if listed_as(op, row.native.namespace) == labels]
                if labels in own or self._guard.visible(reader, shown):
                    return True
                found, wanted = len(rows), wanted * 8
                if wanted > _FIRST and not self._is_heir(agent, prefix):
                    break
            return False

        listed: set[Labels] = set()
        if self._is_heir(agent, prefix, known=False):
            for offset in count(0, _FIRST):
                [page] = self._shelf.run([op._replace(limit=_FIRST, offset=offset)])
                for labels in filter(holds, page):
                    listed.add(labels)
                    yield labels
                crowded = offset == 0 and 2 * len(listed) < len(page)
                if len(page) < _FIRST or (crowded and not self._is_heir(agent, prefix)):
                    break
        yield from filter(holds, (labels for labels in own if labels not in listed))

    def _is_heir(self, agent: Agent, prefix: Labels, known: bool = True) -> bool:
        test = self._guard.is_heir if known else self._guard.may_inherit
        user = agent.user_id if self._routes.per_user else None
        return any(
            test(agent, each.namespace, user) for each in self._routes.sources(prefix, agent)
        )

    def _reader(self, agent: Agent, prefix: Labels) -> Reader:
        namespaces = {source.namespace for source in self._routes.sources(prefix, agent)}
        for namespace in namespaces:
            self._guard.catch_up(agent, namespace)

        def reader(path: str) -> Agent | None:
            labels = self._routes.name(path)[0]
            place = self._routes.place(labels)
            ours = place.namespace in namespaces and place.user in (None, agent.user_id)
            return agent if ours and labels[: len(prefix)] == prefix else None

        return reader


def _is_ranked(rows: Sequence[Row]) -> bool:
    return any(row.score is not None for row in rows)


def _flat(row: Row) -> dict[str, object]:
    """Its fields that a filter would not take for operators."""
    return {name: part for name, part in row.value.items() if not isinstance(part, dict)}
