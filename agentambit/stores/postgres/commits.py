"""Committing: one round trip when this process knows the records, under locks when it does not."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from agentambit.errors import Unavailable
from agentambit.model import Address, Record
from agentambit.names import new_id
from agentambit.stores import Batch, Decide, T
from agentambit.stores.postgres import schema
from agentambit.stores.postgres.pool import Lost
from agentambit.stores.postgres.session import ATTEMPTS, Session
from agentambit.stores.sql import rows as codec
from agentambit.stores.sql.rows import Row

_REMEMBERED = timedelta(hours=1)


class Head(NamedTuple):
    revision: str
    body: bytes | None

    def record(self, address: Address) -> Record | None:
        return None if self.body is None else codec.parse_record(self.body, address.path)


_ABSENT = Head("", None)


@lru_cache(maxsize=4096)
def record_id(address: Address) -> str:
    return codec.fingerprint(*address)


class Heads:
    """The small records last seen, by id. Only ever a guess, which the server checks."""

    _CAPACITY = 20_000
    _LARGEST = 2048

    def __init__(self) -> None:
        self.known: OrderedDict[str, Head] = OrderedDict()

    def note(self, name: str, head: Head) -> None:
        self.known.pop(name, None)
        if head.body is not None and len(head.body) <= self._LARGEST:
            self.known[name] = head
            if len(self.known) > self._CAPACITY:
                with suppress(KeyError):
                    self.known.popitem(last=False)


class Committer:
    def __init__(self, session: Session, now: Callable[[], datetime]) -> None:
        self.heads = Heads()
        self._session = session
        self._now = now

    def transact(self, addresses: Sequence[Address], decide: Decide[T]) -> T:
        ids = {address: record_id(address) for address in addresses}
        order = sorted(ids.values())
        known = self.heads.known
        heads = {name: known.get(name, _ABSENT) for name in order}
        for _ in range(2):
            if _ABSENT in heads.values() and len(order) > 1:
                heads = self._load(order)
            try:
                batch, answer = decide({at: heads[name].record(at) for at, name in ids.items()})
            except Unavailable:
                raise
            except Exception:
                break  # it may have been misled by a guess
            commit = _Commit(self._now(), order, batch)
            found = self._send(commit, _array(heads[name].revision for name in order))
            if not found:
                commit.note_in(self.heads)
                return answer
            heads = _heads(order, found)
        return self._under_locks(ids, order, decide)

    def _send(self, commit: _Commit, revisions: str) -> Sequence[Row]:
        values = commit.id, commit.ids, revisions, commit.batch
        try:
            return self._session.once(schema.COMMIT, *values)
        except Lost:
            pass
        try:
            return self._session.rows(schema.COMMIT, *values)
        except Unavailable as error:
            raise _in_doubt(error) from None

    def _under_locks(self, ids: Mapping[Address, str], order: list[str], decide: Decide[T]) -> T:
        for attempt in range(1, ATTEMPTS + 1):
            sent = None
            try:
                with self._session.transaction() as connection:
                    connection.rows(schema.LOCK, _array(order))
                    heads = self._load(order)
                    batch, answer = decide({at: heads[name].record(at) for at, name in ids.items()})
                    commit = _Commit(self._now(), order, batch)
                    connection.rows(schema.COMMIT, commit.id, commit.ids, None, commit.batch)
                    sent = commit
            except Lost:
                if sent is None or not self._landed(sent):
                    if attempt == ATTEMPTS:
                        raise
                    continue
            break
        commit.note_in(self.heads)
        return answer

    def _landed(self, commit: _Commit) -> bool:
        """Claiming the id waits for the lost transaction to end, and fails if that committed."""
        try:
            with self._session.transaction() as connection:
                claimed = connection.rows(schema.CLAIM, commit.id)
        except Unavailable as error:
            raise _in_doubt(error) from None
        return not claimed

    def restore(self, batch: Batch) -> None:
        commit = _Commit(self._now(), [], batch)
        with self._session.transaction() as connection:
            connection.script(schema.PASS_FENCE)
            connection.rows(schema.COMMIT, commit.id, commit.ids, None, commit.batch, patient=True)

    def _load(self, order: list[str]) -> dict[str, Head]:
        return _heads(order, self._session.rows(schema.LOAD_MANY, _array(order)))

    def forget_old_commits(self) -> None:
        self._session.rows(schema.FORGET_COMMITS, _stamp(self._now() - _REMEMBERED))


class _Commit:
    """A batch in the form that `ambit_commit` takes."""

    def __init__(self, now: datetime, order: list[str], batch: Batch) -> None:
        self.id = f"{_stamp(now)}-{new_id()}"
        self.ids = _array(order)
        changes = [(record_id(change.record.address), change) for change in batch.changes]
        self._records = [(name, *codec.record_row(change.record)) for name, change in changes]
        parts: dict[str, list[Any]] = {
            "requests": list({event.request for event in batch.events if event.request}),
            "resets": [name for name, change in changes if change.reset],
            "records": self._records,
            "versions": [
                (name, version.version, codec.text(version))
                for name, change in changes
                for version in change.versions
            ],
            "events": list(map(codec.event_row, batch.events)),
            "violations": list(map(codec.violation_row, batch.violations)),
            "archived": list(map(codec.archived_row, batch.archived)),
        }
        self.batch = codec.encode({name: rows for name, rows in parts.items() if rows})

    def note_in(self, heads: Heads) -> None:
        for row in self._records:
            heads.note(row[0], Head(self.id, row[-1].encode()))


def _stamp(time: datetime) -> str:
    return f"{codec.micros(time):014x}"


def _array(words: Iterable[str]) -> str:
    return "{" + ",".join(f'"{word}"' for word in words) + "}"


def _heads(order: list[str], found: Sequence[Row]) -> dict[str, Head]:
    stored = {
        name.decode(): Head(revision.decode(), body) for name, revision, body in found if name
    }
    return {name: stored.get(name, _ABSENT) for name in order}


def _in_doubt(error: Unavailable) -> Unavailable:
    return Unavailable(f"{error}; the write that was under way may or may not have landed")
