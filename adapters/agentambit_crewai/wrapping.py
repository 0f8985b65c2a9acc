"""`wraps=` and `imports=`: the user's own backend, behind the kit's guard."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable

from agentambit import Agent
from agentambit.adapting import Cache, Guard, Row, collect_notices
from agentambit.model.names import Scope
from agentambit_crewai.call_context import CallContext
from agentambit_crewai.index import Indexed
from agentambit_crewai.ranking import OwnRanking, Scored, VectorQuery
from agentambit_crewai.records import as_path
from agentambit_crewai.shelf import BackendShelf

_QUICK_SCAN_SEC = 0.2


class ExistingRecords:
    """Takes in a backend's records at the first call, since counts and folders come from Ambit."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.offered: set[bool] = set()
        """Whether their heir has looked (True), and whether any other scope has (False)."""
        self._checked: Cache[Scope, bool] = Cache()
        """The scopes whose entries from shadow have been checked against the backend."""
        self._lock = threading.Lock()

    def offer(self, context: CallContext) -> None:
        with self._lock:
            if not self._checked.get(context.scope):
                self.guard.leave_shadow(context.agent, context.namespace)
                context.cache.follow(context.agent)
                self._checked.put(context.scope, True)
            is_heir = self.guard.may_inherit(context.agent, context.namespace)
            if is_heir not in self.offered:
                self.guard.take_in_older(context.agent)
                context.cache.follow(context.agent)
                self.offered.add(is_heir)


class WrappedRanking:
    """Answers searches from the wrapped backend, and notices rows that came or went there."""

    def __init__(self, shelf: BackendShelf, existing: ExistingRecords) -> None:
        self._shelf, self._existing, self._guard = shelf, existing, existing.guard
        self._lock = threading.RLock()
        self._others_count: int | None = None
        self._scans, self._scan_after = 0, 0.0
        self._paths: set[str] = set()
        self._seen: Cache[Scope, int] = Cache()

    @property
    def width(self) -> int:
        return self._shelf.width

    def settle(self, context: CallContext, keys: Iterable[str] | None = None) -> None:
        if keys is None:
            self._guard.catch_up(context.agent, context.namespace)
            with self._lock:
                self._scan_if_changed()
                if self._seen.get(context.scope) != self._scans:
                    known = {context.path(row.key) for row in context.rows(lambda _: True)}
                    self._guard.settle(context.agent, known - self._paths)
                    self._seen.put(context.scope, self._scans)
        else:
            self._guard.settle(context.agent, map(context.path, keys))
        context.cache.follow(context.agent)

    def _scan_if_changed(self) -> None:
        if (started := time.monotonic()) < self._scan_after:
            return
        with self._shelf.backend() as backend:
            others_count = backend.count() - self._shelf.added
        if others_count != self._others_count:
            self._paths = {row.slot.path for row in self._shelf.rows()}
            self._others_count, self._scans = others_count, self._scans + 1
            self._existing.offered.clear()
            took = time.monotonic() - started
            self._scan_after = started + 20 * took if took > _QUICK_SCAN_SEC else 0

    def search(self, context: CallContext, query: VectorQuery) -> Scored:
        """Only the folder is left to the backend, since LanceDB applies filters after the top k."""
        matching = len(context.rows(query.wanted))
        permitted: set[str] = set()

        def find(limit: int) -> list[Row]:
            with self._shelf.backend() as backend:
                hits = backend.search(
                    query.vector.tolist(),
                    scope_prefix=as_path(query.within),
                    limit=limit if matching else 1,  # enough to see a bleed
                    min_score=query.min_score,
                )
            rows = [self._shelf.row(record, score) for record, score in hits]
            for row, (record, _) in zip(rows, hits, strict=True):
                if query.wanted(Indexed.of(record.id, record, 0, "")):
                    permitted.add(row.slot.path)
            return rows

        def reader(path: str) -> Agent | None:
            return context.agent if path in permitted else None

        with collect_notices():  # each record carries its own
            rows = self._guard.candidates(reader, find, min(query.limit, matching or 1))
        context.cache.follow(context.agent)
        scores = {row.slot.path.partition("/")[2]: row.score or 0.0 for row in rows}
        found = context.fetch(scores, peek=query.peek)
        return [(stored, scores[key]) for key, stored in found.items()]


Ranking = OwnRanking | WrappedRanking
