"""`wraps=`: the user's own backend answers searches, behind the core's guard."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import compress, count
from typing import Any

from crewai.memory.storage.backend import StorageBackend
from crewai.memory.types import MemoryRecord

from agentambit import Agent, Entry, InvalidInput, Receipt, Unavailable
from agentambit.adapting import DEFAULT, Adoption, Binding, Guard, Recent, Row, Shelf, Slot
from agentambit.adapting.mirror import MIRRORED
from agentambit.names import Scope
from agentambit.requests import Write
from agentambit_crewai import index
from agentambit_crewai.ranking import Query, Scored
from agentambit_crewai.records import as_path, folder, notes_of, parse, value_of, vector_of
from agentambit_crewai.visit import Visit

_TAG = "@ambit-"
_PAGE = 1000
_QUICK_SCAN_SEC = 0.2

_scanned: ContextVar[Mapping[Slot, Row] | None] = ContextVar("agentambit.scanned", default=None)


class BackendShelf(Shelf):
    """A `StorageBackend`, as the guard sees it. A row's `native` is its annotations."""

    def __init__(self, backend: StorageBackend, binding: Binding) -> None:
        self._backend, self._binding = backend, binding
        self.width = 0
        self.added = 0
        """How many more records the backend holds because of this object."""

    @contextmanager
    def backend(self) -> Iterator[StorageBackend]:
        try:
            _see_other_handles(self._backend)
            yield self._backend
        except (OSError, RuntimeError) as error:
            raise Unavailable(f"the wrapped store failed: {error!r:.200}") from error

    def put(self, slot: Slot, entry: Entry) -> None:
        if (stored := parse(entry)) is None:
            return self.remove(slot)
        record = stored.record()
        record.id = self._id(slot)
        with self.backend() as backend:
            if backend.get_record(record.id):
                backend.update(record)
            else:
                backend.save([record])
                self.added += 1
        self.width = self.width or len(stored.vector)

    def fetch(self, slots: Sequence[Slot]) -> list[Row | None]:
        if (scanned := _scanned.get()) is not None:
            return [scanned.get(slot) for slot in slots]
        with self.backend() as backend:
            found = [backend.get_record(self._id(slot)) for slot in slots]
        return [self.row(record) if record else None for record in found]

    def remove(self, slot: Slot) -> None:
        with self.backend() as backend:
            self.added -= backend.delete(record_ids=[self._id(slot)])

    def rows(self) -> Iterator[Row]:
        for offset in count(0, _PAGE):
            with self.backend() as backend:
                page = backend.list_records(limit=_PAGE, offset=offset)
            yield from map(self.row, page)
            if len(page) < _PAGE:
                return

    def annotations(self, row: Row) -> dict[str, Any]:
        return dict(row.native)

    def row(self, record: MemoryRecord, score: float | None = None) -> Row:
        key, _, tag = record.id.partition(_TAG)
        vector = vector_of(record.embedding)
        self.width = len(vector) or self.width
        slot = Slot(f"{self._binding.namespace}/{key}", tag)
        return Row(slot, value_of(record), score, notes_of(record, vector))

    def _id(self, slot: Slot) -> str:
        key = self.address(slot.path)
        if _TAG in key:  # it could name another scope's row
            raise InvalidInput(f"a record's id may not hold {_TAG!r}")
        return f"{key}{_TAG}{slot.tag}" if slot.tag else key


def _see_other_handles(backend: Any) -> None:
    """A LanceDB handle misses what others write, and the guard would take that for a deletion."""
    if not hasattr(backend, "_infer_dim_from_table"):  # importing the class takes seconds
        return
    try:
        table = backend._db.open_table(backend._table_name)
    except ValueError as error:
        if "was not found" not in str(error):
            raise
        backend._table, backend._vector_dim = None, 0
    else:
        backend._table, backend._vector_dim = table, backend._infer_dim_from_table(table)


def _for_filters(record: MemoryRecord) -> index.Row:
    return index.Row(
        record.id, 0, "", folder(record.scope), record.categories, record.metadata,
        record.created_at, record.private, {}, None,
    )  # fmt: skip


class WrappedRanking:
    def __init__(self, binding: Binding, backend: StorageBackend) -> None:
        self._backend = backend
        self._shelf = BackendShelf(backend, binding)
        self._guard = Guard(binding, self._shelf)
        self._lock = threading.RLock()
        self._others_count: int | None = None
        self._scans, self._scan_after = 0, 0.0
        self._paths: set[str] = set()
        self._seen: Recent[Scope | None, int] = Recent()

    @property
    def width(self) -> int:
        return self._shelf.width

    def settle(self, visit: Visit, keys: Iterable[str] | None = None) -> None:
        if keys is None:
            self._guard.catch_up(visit.agent, visit.namespace)
            with self._lock:
                self._take_in_strangers(visit)
        else:
            self._guard.settle(visit.agent, map(visit.path, keys))
        visit.cache.follow(visit.agent)

    def _take_in_strangers(self, visit: Visit) -> None:
        """Listings and counts come from Ambit, which must hear of rows that came or went unseen."""
        agent, rows = visit.agent, self._scan_if_changed()
        if self._seen.get(visit.scope) == self._scans:
            return
        known = {visit.path(row.key) for row in visit.rows(lambda _: True)}
        self._guard.settle(agent, known - self._paths)
        # Only the default scope inherits rows. One other caller looks, to be warned of them.
        may_inherit = not visit.scope or {agent.project_id, agent.user_id} <= {None, DEFAULT}
        if may_inherit or self._seen.get(None) != self._scans:
            rows = list(self._shelf.rows()) if rows is None else rows
            new = [
                r.slot.path for r in self._guard.visible(agent, rows) if r.slot.path not in known
            ]
            token = _scanned.set({row.slot: row for row in rows})
            try:
                self._guard.settle(agent, new)
            finally:
                _scanned.reset(token)
            self._seen.put(visit.scope if may_inherit else None, self._scans)
        self._seen.put(visit.scope, self._scans)

    def _scan_if_changed(self) -> list[Row] | None:
        if (started := time.monotonic()) < self._scan_after:
            return None
        with self._shelf.backend() as backend:
            others_count = backend.count() - self._shelf.added
        if others_count == self._others_count:
            return None
        rows = list(self._shelf.rows())
        self._paths = {row.slot.path for row in rows}
        self._others_count, self._scans = others_count, self._scans + 1
        took = time.monotonic() - started
        self._scan_after = started + 20 * took if took > _QUICK_SCAN_SEC else 0
        return rows

    def commit(self, agent: Agent, writes: Sequence[Write]) -> list[Receipt]:
        return self._guard.commit([(agent, write) for write in writes])

    def rescore(self, visit: Visit, key: str, notes: Mapping[str, Any]) -> None:
        visit.agent.annotate(visit.namespace, {key: {**notes, MIRRORED: None}})
        self.settle(visit, [key])

    def search(self, visit: Visit, query: Query) -> Scored:
        """Only the folder is left to the backend, since LanceDB applies filters after the top k."""
        matching = len(visit.rows(query.wanted))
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
            wanted = (query.wanted(_for_filters(record)) for record, _ in hits)
            permitted.update(row.slot.path for row in compress(rows, wanted))
            return rows

        def reader(path: str) -> Agent | None:
            return visit.agent if path in permitted else None

        found = self._guard.search(reader, find, min(query.limit, matching or 1))
        visit.cache.follow(visit.agent)
        hits = ((parse(hit.entry), hit.row.score or 0.0) for hit in found)
        return [(stored, score) for stored, score in hits if stored]

    def adopt(
        self, project_id: str | None, user_id: str | None, within: str, dry_run: bool
    ) -> Adoption:
        def inside(row: Row) -> bool:
            return folder(row.value["scope"]).startswith(within)

        return self._guard.adopt(project_id, user_id, only=inside, dry_run=dry_run)

    def close(self) -> None:
        if hasattr(self._backend, "close"):  # optional in the protocol
            self._backend.close()
