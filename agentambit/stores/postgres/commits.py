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

_REMEMBERED = timedelta(hours=1)


class Head(NamedTuple):
    revision: str
    body: bytes | None

    def record(self, address: Address) -> Record | None:
        return None if self.body is None else codec.parse_record(self.body, address.path)


_ABSENT = Head("", None)


@lru_cache(maxsize=16_384)
def record_id(address: Address) -> str:
    return codec.fingerprint(*address)


class Heads:
    """The small records last seen, by id. Only ever a guess, which the server checks."""

    _CAPACITY = 120_000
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
        self._expect_new = True
        """Whether the last key looked up was new. If so, the next unknown one probably is too."""

    def transact(self, addresses: Sequence[Address], decide: Decide[T]) -> T:
        ids = {address: record_id(address) for address in addresses}
        order = sorted(ids.values())
        known = self.heads.known
        heads = {name: known.get(name, _ABSENT) for name in order}
        if _ABSENT in heads.values() and (len(order) > 1 or not self._expect_new):
            heads = self._load(order)
        for _ in range(2):
            try:
                batch, answer = decide({at: heads[name].record(at) for at, name in ids.items()})
            except Unavailable:
                raise
            except Exception:
                break  # it may have been misled by a guess
            commit = _Commit(self._now(), order, batch)
            if self._send(commit, heads):
                commit.note_in(self.heads)
                return answer
            heads = self._load(order)
        return self._under_locks(ids, order, decide)

    def _send(self, commit: _Commit, heads: dict[str, Head]) -> bool:
        """False, with nothing changed, if the records are no longer these."""
        plain = commit.plain(heads)
        statement = plain or (schema.COMMIT, *commit.general(heads))
        try:
            return bool(self._session.once(*statement))
        except Lost:
            # Only one sending can land. A plain write that does not was beaten by a rival or by
            # its own first sending, whose version is then in the history.
            try:
                rows = self._session.rows
                return bool(
                    rows(*statement) or (plain and rows(schema.HAS_VERSION, *commit.version))
                )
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
                    connection.rows(schema.COMMIT, *commit.general(None))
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
            connection.rows(schema.COMMIT, *commit.general(None), patient=True)

    def _load(self, order: list[str]) -> dict[str, Head]:
        found = self._session.rows(schema.LOAD_MANY, _array(order))
        stored = {name.decode(): Head(revision.decode(), body) for name, revision, body in found}
        self._expect_new = not stored
        return {name: stored.get(name, _ABSENT) for name in order}

    def forget_old_commits(self) -> None:
        self._session.rows(schema.FORGET_COMMITS, _stamp(self._now() - _REMEMBERED))


class _Commit:
    """A batch as the parameters of a statement."""

    def __init__(self, now: datetime, order: list[str], batch: Batch) -> None:
        self.id = f"{_stamp(now)}-{new_id()}"
        self.version: tuple[object, ...] = ()
        """For a plain write, the row that it adds to the history."""
        self._order = order
        self._batch = batch
        self._records = [
            (record_id(change.record.address), *codec.record_row(change.record))
            for change in batch.changes
        ]

    def plain(self, heads: Mapping[str, Head]) -> tuple[Any, ...] | None:
        """The statement and values for an ordinary write, or None for any other batch."""
        batch = self._batch
        if not len(heads) == len(batch.changes) == len(batch.events) == 1:
            return None
        [change], [event], [row] = batch.changes, batch.events, self._records
        head = heads.get(row[0])
        unusual = (
            change.reset or event.request or event.cursor or batch.violations or batch.archived
        )
        if head is None or unusual or len(change.versions) != 1:
            return None
        [version] = change.versions
        self.version = row[0], version.version, codec.encode(version)
        values = row[0], self.id, head.revision, *row[4:], *self.version[1:], codec.encode(event)
        if head.revision:
            return schema.PLAIN_UPDATE, *values
        return schema.PLAIN_CREATE, *values, *row[1:4]

    def general(self, heads: Mapping[str, Head] | None) -> tuple[object, ...]:
        """The values for `ambit_commit`. Without `heads` it checks nothing: the locks are held."""
        batch = self._batch
        changes = [(record_id(change.record.address), change) for change in batch.changes]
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
        revisions = None if heads is None else _array(heads[name].revision for name in self._order)
        filled = {name: rows for name, rows in parts.items() if rows}
        return self.id, _array(self._order), revisions, codec.encode(filled)

    def note_in(self, heads: Heads) -> None:
        for row in self._records:
            heads.note(row[0], Head(self.id, row[-1].encode()))


def _stamp(time: datetime) -> str:
    return f"{codec.micros(time):014x}"


def _array(words: Iterable[str]) -> str:
    return "{" + ",".join(f'"{word}"' for word in words) + "}"


def _in_doubt(error: Unavailable) -> Unavailable:
    return Unavailable(f"{error}; the write that was under way may or may not have landed")
