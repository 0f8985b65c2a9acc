"""Committing: one round trip when this process knows the records, under locks when it does not."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from msgspec import Struct

from agentambit._util.caching import Cache
from agentambit.errors import MAY_HAVE_LANDED, Unavailable
from agentambit.model import Address, Event, Record
from agentambit.model.names import new_id
from agentambit.stores import Batch, T, Transaction
from agentambit.stores.cache import CACHE_BYTES, weight_of
from agentambit.stores.postgres import schema
from agentambit.stores.postgres.connection import Connection, Lost, ReadOnly
from agentambit.stores.postgres.session import ATTEMPTS, Session
from agentambit.stores.sql import rows as codec

_REMEMBERED = timedelta(hours=1)
_Statement = tuple[Any, ...]


class Head(Struct, eq=False, gc=False):
    revision: str
    record: Record | None


_ABSENT = Head("", None)


@lru_cache(maxsize=16_384)
def record_id(address: Address) -> str:
    return codec.fingerprint(*address)


class Heads:
    """The records last seen, by id. Only ever a guess, which the server checks."""

    def __init__(self) -> None:
        self._cache: Cache[str, Head] = Cache(CACHE_BYTES, lambda head: weight_of(head.record))
        self.get, self.clear = self._cache.get, self._cache.clear

    def note(self, name: str, head: Head) -> None:
        if head.record is None:
            self._cache.pop(name)
        else:
            self._cache.put(name, head)


class Committer:
    def __init__(self, session: Session, now: Callable[[], datetime]) -> None:
        self.heads = Heads()
        self._session = session
        self._now = now
        self._expect_new = True
        """Whether the last key looked up was new. If so, the next unknown one probably is too."""

    def transact(self, addresses: Sequence[Address], decide: Transaction[T]) -> T:
        ids: dict[Address, str] = {}
        heads: dict[str, Head] = {}
        stored: dict[Address, Record | None] = {}
        for address in addresses:
            name = ids[address] = record_id(address)
            head = heads[name] = self.heads.get(name) or _ABSENT
            stored[address] = head.record
        outdated = _ABSENT in heads.values() and (len(ids) > 1 or not self._expect_new)
        for is_retry in (False, True):
            if outdated or is_retry:
                heads = self._load(ids)
                stored = {at: heads[name].record for at, name in ids.items()}
            try:
                batch, answer = decide(stored)
            except Unavailable:
                raise
            except Exception:
                break  # it may have been misled by a guess
            plain = codec.plain_write(batch)
            if plain and len(ids) == 1 and plain[0].address in ids and not plain[1].request:
                landed = self._send_plain(name, heads[name], *plain)
            else:
                commit = _Commit(self._now(), sorted(heads), batch)
                if landed := self._send((commit.sql, *commit.values(heads))):
                    commit.note_in(self.heads)
            if landed:
                return answer
        return self._under_locks(ids, sorted(heads), decide)

    def _send_plain(self, name: str, head: Head, record: Record, event: Event) -> bool:
        row, revision = codec.record_row(record), new_id()
        version = record.head.version, codec.encode(record.head)
        values = name, revision, head.revision, *row[3:], *version, codec.encode(event)
        if head.revision:
            statement = schema.PLAIN_UPDATE, *values
        else:
            statement = schema.PLAIN_CREATE, *values, *row[:3]
        if landed := self._send(statement, (schema.HAS_VERSION, name, *version)):
            self.heads.note(name, Head(revision, record))
        return landed

    def _send(self, statement: _Statement, has_landed: _Statement | None = None) -> bool:
        """Send a commit. Returns False, with nothing changed, if its records are outdated."""
        try:
            return bool(self._session.once(*statement))
        except Lost as first:
            # Only one sending can land. The second fails on a rival's write, or on the first's.
            try:
                rows = self._session.rows
                return bool(rows(*statement) or (has_landed and rows(*has_landed)))
            except Unavailable as error:
                if isinstance(first, ReadOnly) and isinstance(error, ReadOnly):
                    raise
                raise _in_doubt(error) from None

    def _under_locks(
        self, ids: Mapping[Address, str], order: list[str], decide: Transaction[T]
    ) -> T:
        sent: list[tuple[_Commit, T]] = []

        def locked(connection: Connection) -> None:
            connection.rows(schema.LOCK, _array(order))
            heads = self._load(ids)
            batch, answer = decide({at: heads[name].record for at, name in ids.items()})
            commit = _Commit(self._now(), order, batch)
            connection.rows(commit.sql, *commit.values(None))
            sent.append((commit, answer))

        for attempt in range(1, ATTEMPTS + 1):
            sent.clear()
            try:
                self._session.transaction(locked)
            except Lost:
                if not (sent and self._landed(sent[0][0])):
                    if attempt == ATTEMPTS:
                        raise
                    continue
            break
        [(commit, answer)] = sent
        commit.note_in(self.heads)
        return answer

    def _landed(self, commit: _Commit) -> bool:
        """Whether a commit whose connection was lost took effect.

        Claiming its id waits for the lost transaction to end, and fails if that committed.
        """
        try:
            claimed = self._session.transaction(lambda link: link.rows(schema.CLAIM, commit.id))
        except Unavailable as error:
            raise _in_doubt(error) from None
        return not claimed

    def restore(self, batch: Batch) -> None:
        commit = _Commit(self._now(), [], batch)

        def past_the_fence(connection: Connection) -> None:
            connection.script(schema.PASS_FENCE)
            connection.rows(commit.sql, *commit.values(None), patient=True)

        self._session.transaction(past_the_fence)

    def _load(self, ids: Mapping[Address, str]) -> dict[str, Head]:
        addresses = {name: address for address, name in ids.items()}
        heads = dict.fromkeys(addresses, _ABSENT)
        found = self._session.rows(schema.LOAD_MANY, _array(addresses))
        for name, revision, body in found:
            record = codec.parse_record(body, addresses[name.decode()].path)
            heads[name.decode()] = Head(revision.decode(), record)
        self._expect_new = not found
        return heads

    def forget_old_commits(self) -> None:
        self._session.rows(schema.FORGET_COMMITS, _stamp(self._now() - _REMEMBERED))


class _Commit:
    """A batch as the parameters of a statement."""

    def __init__(self, now: datetime, order: list[str], batch: Batch) -> None:
        self.id = f"{_stamp(now)}-{new_id()}"
        self.sql = schema.COMMIT_AND_EDIT if codec.edits_in_place(batch) else schema.COMMIT
        self._order = order
        self._batch = batch
        self._records = [
            (record_id(change.record.address), *row, body.decode())
            for change in batch.changes
            for *row, body in [codec.record_row(change.record)]
        ]

    def values(self, heads: Mapping[str, Head] | None) -> tuple[object, ...]:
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
                for version in codec.added_versions(change)
            ],
            "replaced": [
                (name, version.version, codec.text(version))
                for name, change in changes
                for version in change.replaced
                if not change.reset
                and not (change.trim and version.version < change.record.kept_from)
                and all(version.version != added.version for added in change.versions)
            ],
            "trims": [(name, c.record.kept_from) for name, c in changes if c.trim and not c.reset],
            "dropped": list({*batch.dropped_violations} - {each.id for each in batch.violations}),
            "events": list(map(codec.event_row, batch.events)),
            "violations": list(map(codec.violation_row, batch.violations)),
            "archived": list(map(codec.archived_row, batch.archived)),
        }
        revisions = None if heads is None else _array(heads[name].revision for name in self._order)
        filled = {name: rows for name, rows in parts.items() if rows}
        return self.id, _array(self._order), revisions, codec.encode(filled)

    def note_in(self, heads: Heads) -> None:
        for row, change in zip(self._records, self._batch.changes, strict=True):
            heads.note(row[0], Head(self.id, change.record))


def _stamp(time: datetime) -> str:
    return f"{codec.micros(time):014x}"


def _array(words: Iterable[str]) -> str:
    return "{" + ",".join(f'"{word}"' for word in words) + "}"


def _in_doubt(error: Unavailable) -> Unavailable:
    return Unavailable(f"{error}; {MAY_HAVE_LANDED}")
