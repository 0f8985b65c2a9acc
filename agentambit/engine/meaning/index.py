"""A scope's live statements in memory, following what every process writes."""

from __future__ import annotations

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from agentambit.engine import listing
from agentambit.engine.context import Context
from agentambit.engine.meaning import ledger
from agentambit.engine.meaning.ledger import Ledger
from agentambit.errors import Damaged, InvalidInput
from agentambit.meaning.candidates import Candidates, Place
from agentambit.model import Address, Kind, Record
from agentambit.model.names import Scope
from agentambit.model.requests import Caller, Changes
from agentambit.model.statements import Statement, statements
from agentambit.model.values import NOTHING
from agentambit.policy import contradictions, lifecycle

_GRACE_SEC = 60
"""For so long, what another process has just written is left to that process to judge."""


class Indexed(Struct, gc=False):
    record: Record
    """Without its value: enough to tell when it expires."""
    group: str
    statements: dict[str, Statement]
    stamp: int


class Index:
    """The statements of one scope, by group. Its users hold `lock`, but never while judging."""

    def __init__(self, context: Context, namespace: str, scope: Scope, embedder: str | None):
        self._context, self.namespace, self.scope = context, namespace, scope
        self.rule, self.embedder = context.rule(namespace), embedder
        self.lock = threading.RLock()
        self.entries: dict[str, Indexed] = {}
        """The latest to change comes last."""
        self.groups: dict[str, Candidates] = defaultdict(Candidates)
        self.waiting: dict[str, dict[str, float]] = defaultdict(dict)
        """For each group, the keys that have statements due, and when a write may take each."""
        self.stamp = 0
        self._cursor: str | None = None

    def __len__(self) -> int:
        return len(self.entries) + sum(map(len, list(self.groups.values())))

    def follow(self) -> None:
        """Take in what has changed."""
        caller = Caller("ambit", operator=True, scope=self.scope)
        with self.lock:
            try:
                changed = listing.changes(
                    self._context, Changes(caller, self.namespace, self._cursor)
                )
            except InvalidInput:  # the store has lost commits, as in a failover
                if self._cursor is None:
                    raise
                self._cursor = None
                return self.follow()
            if self._cursor is None:
                self._fill()
            for key in changed.keys:
                self.refresh(key, monotonic() + _GRACE_SEC)
            self._cursor = changed.cursor

    def _fill(self) -> None:
        for key in list(self.entries):
            self._remove(key)
        store = self._context.store
        kept = {
            each.address: each
            for each in store.walk(ledger.NAMESPACE, self.scope)
            if isinstance(each, Record)
        }
        for record in store.walk(self.namespace, self.scope):
            if isinstance(record, Record):
                self.put(record, ledger.of(record, kept.get(ledger.address_of(record.address))), 0)
        for keys in self.waiting.values():
            for key in sorted(keys, key=lambda key: self.entries[key].record.head.written_at):
                keys[key] = keys.pop(key)

    def refresh(self, key: str, ready_at: float) -> tuple[Record, Ledger] | None:
        """Load one entry again, and return it with its ledger."""
        with self.lock:
            record = None
            with suppress(Damaged):
                record = self._context.store.load(Address(self.namespace, self.scope, key))
            if record is None:
                self._remove(key)
                return None
            self.put(record, known := ledger.load(self._context, record), ready_at)
            return record, known

    def put(self, record: Record, known: Ledger, ready_at: float) -> None:
        key, head = record.address.key, record.head
        group = contradictions.group(self.rule, key, record.annotations)
        if group is None or not head.value or head.kind is Kind.APPEND:
            return self._remove(key)
        slim = Record(
            record.address, replace(head, value=NOTHING), record.created_at,
            expires_at=record.expires_at, expired_by=record.expired_by,
        )  # fmt: skip
        before = self.entries.get(key)
        if before and (before.group, before.record.head) == (group, slim.head):
            before.record = slim
            ready_at = min(ready_at, self.waiting[group].get(key, ready_at))
        else:
            self._remove(key)
            self.stamp += 1
            self.entries[key] = Indexed(slim, group, statements(head.value), self.stamp)
        lines = known.lines if known.embedder == self.embedder else {}
        for name, statement in self.entries[key].statements.items():
            self.groups[group].put(
                (key, name), statement, lines[name].vector if name in lines else b""
            )
        self.waiting[group].pop(key, None)
        if self.due(key, known):
            self.waiting[group][key] = ready_at

    def _remove(self, key: str) -> None:
        if gone := self.entries.pop(key, None):
            self.waiting[gone.group].pop(key, None)
            for name in gone.statements:
                self.groups[gone.group].remove((key, name))

    def due(self, key: str, known: Ledger) -> dict[str, Statement]:
        """An entry's statements that are not judged, or were with other vectors."""
        lines = known.lines if self.embedder in (None, known.embedder) else {}
        held = self.entries[key].statements if key in self.entries else {}
        return {n: s for n, s in held.items() if not (n in lines and lines[n].judged)}

    def is_live(self, key: str) -> bool:
        record = self.entries[key].record
        if record.expires_at is None and self.rule.retention_days is None:
            return True
        return not lifecycle.expired(self.rule, record, self._context.now())

    def places(self, keys: Iterable[str], group: str) -> Iterator[Place]:
        """The statements that these keys have in a group."""
        for key in keys:
            if (held := self.entries.get(key)) and held.group == group:
                yield from ((key, name) for name in held.statements)

    def changed_since(self, stamp: int) -> list[str]:
        newest = reversed(self.entries)
        return list(takewhile(lambda key: self.entries[key].stamp > stamp, newest))


def index_of(context: Context, namespace: str, scope: Scope, embedder: str | None) -> Index:
    """A scope's index, brought up to date."""
    name = os.getpid(), namespace, scope, embedder  # a forked child may find a lock held
    index: Index | None = context.indexes.get(name)
    if index is None or index.rule != context.rule(namespace):
        fresh = Index(context, namespace, scope, embedder)
        index = context.indexes.put(name, fresh, replace=index is not None)
    before = index.stamp
    index.follow()
    if before // 1000 != index.stamp // 1000 or not before:
        context.indexes.put(name, index)  # it is weighed again
    return index
