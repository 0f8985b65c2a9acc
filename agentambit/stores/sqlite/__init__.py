"""One SQLite file, shared by the processes of one machine."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from sqlite3 import Cursor
from threading import get_ident

from agentambit import disk
from agentambit.config import Config, Permissions
from agentambit.errors import Unavailable
from agentambit.locks import FileLock
from agentambit.model import Address, Event, Problem, Record
from agentambit.stores import Batch, Decide, T, data_dir, traces, unclosed
from agentambit.stores.commits import CommitQueue, Job
from agentambit.stores.sql import SqlStore
from agentambit.stores.sql import rows as codec
from agentambit.stores.sql.database import DATA_TABLES, Dialect, check_format
from agentambit.stores.sql.rows import Row
from agentambit.stores.sql.upkeep import Upkeep
from agentambit.stores.sqlite import backlog, schema
from agentambit.stores.sqlite.connection import FAILURES, Connection
from agentambit.stores.sqlite.heads import Heads
from agentambit.stores.sqlite.inbox import Inbox

_OLDEST_SQLITE = (3, 38)
_Statement = tuple[str, Row]
_Statements = Sequence[_Statement]
_FULL_INBOX = 4 << 20


class SqliteStore(SqlStore):
    now = staticmethod(partial(datetime.now, UTC))
    dialect = Dialect(
        records="ambit_current",
        place="scope",
        place_of=str,
        key=str,
        numbers="IN (SELECT value FROM json_each({}))".format,
        find="instr",
        size="length",
    )

    def __init__(self, root: Path, config: Config) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise Unavailable(f"this Python has SQLite {sqlite3.sqlite_version}; Ambit needs 3.38")
        data, storage = data_dir(root, config), config.storage
        named = storage.db_path
        self._path = path = (root / disk.expand(named) if named else data / "ambit.db").resolve()
        self._name = str(path)
        timeout = storage.lock_timeout_sec
        mode = 0o600 if storage.permissions is Permissions.OWNER else 0o666
        self._lock = FileLock(Path(f"{path}-write.lock"), timeout)
        self._reader = Connection(path, storage, writes=False)
        self._writer = Connection(path, storage, writes=True)
        self._writing_thread: int | None = None
        self._in_snapshot = False
        self._seen: object = None
        """The state of the database at this store's last commit."""
        self._fence: bytes | None = None
        self._queue = CommitQueue(self._commit, timeout, self._writer.timed_out)
        self._upkeep = Upkeep(self._keep_up, 0.2)
        self._leave_trace: Callable[[], None] | None = partial(traces.leave, data, storage)
        super().__init__(self)
        with disk.as_unavailable():
            disk.prepare_data_dir(data, storage.permissions)
            if not path.parent.is_dir():
                disk.make_folder(path.parent, storage.permissions)
            self._create(mode)
            check_format(self, str(path))
            self._inode = path.stat().st_ino
            self._heads = Heads(Path(f"{path}-changes"))
            self._inbox = Inbox(Path(f"{path}-reads"), mode, timeout)
        # After a power cut the inbox may be shorter than the part that the database has taken.
        self._settle()
        unclosed.add(self)

    def _create(self, mode: int) -> None:
        exists = "SELECT 1 FROM sqlite_master WHERE name = 'ambit_store'"
        if self._path.exists() and self.rows(exists):
            return
        with self._lock, self._writer.turn:
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, mode))
                disk.sync_path(self._path.parent)
            if not self._writer.rows(exists):
                try:
                    for sql in schema.statements():
                        self._writer.rows(sql)
                    self._writer.sync()
                except BaseException:
                    self._writer.close()
                    raise

    def rows(self, sql: str, *values: object) -> Sequence[Row]:
        # A decision must see what the jobs before it in its group have written.
        deciding = self._writing_thread == get_ident()
        return (self._writer if deciding else self._reader).rows(sql, *values)

    # Reading

    def recall(self, address: Address) -> None:
        """`load` already spares the query when it can."""

    def load(self, address: Address) -> Record | None:
        if self._writing_thread == get_ident():
            return self._heads.known(address) or self._fetch(address)
        if self._in_snapshot:
            return self._fetch(address)
        return self._heads.load(address, self._fetch)

    def changed_since(self, stamp: str) -> tuple[Sequence[Address] | None, str]:
        return self._heads.changed_since(stamp)

    def _fetch(self, address: Address) -> Record | None:
        [(body,)] = self.rows(schema.LOAD, *address)
        return None if body is None else codec.parse_record(body, address.path)

    def _version_rows(self, address: Address, after: int, upto: int) -> Sequence[Row]:
        return self.rows(schema.VERSIONS, *address, after, upto)

    def _request_rows(self, request: str) -> Sequence[Row]:
        return self.rows(schema.OF_REQUEST, request)

    # Writing

    def transact(self, addresses: Sequence[Address], decide: Decide[T]) -> T:
        answer = self._queue.run(addresses, decide)
        self._upkeep.soon()
        return answer

    def _commit(self, jobs: Iterator[Job]) -> None:
        try:
            with self._lock:
                self._transaction(self._run_jobs, jobs)
        except OSError as error:
            raise disk.unavailable(error) from error
        try:
            self._writer.sync()
        except OSError as error:
            problem = disk.unavailable(error)
            raise Unavailable(f"{problem}; this write may yet land, but is not safe") from error

    def _run_jobs(self, cursor: Cursor, jobs: Iterator[Job]) -> None:
        if self._fence is not None:
            raise Unavailable(self._fence.decode())
        for job in jobs:
            try:
                stored = {}
                for address in job.addresses:
                    stored[address] = self._heads.known(address) or self._fetch(address)
                batch, job.answer = job.decide(stored)
                plain = codec.plain_write(batch)
                statements = [] if plain and backlog.fits(plain[0]) else _statements(batch)
            except Exception as error:
                job.error = error
                if not cursor.connection.in_transaction:  # SQLite rolls back on some failures
                    raise
                continue
            if batch.changes:
                if self._leave_trace:
                    self._leave_trace()
                    self._leave_trace = None
                self._heads.changing(batch.changes)
            if statements:
                self._file_and_run(cursor, statements)
            elif plain:
                backlog.add(cursor, self._inbox, *plain)

    def _file_and_run(self, cursor: Cursor, statements: _Statements) -> None:
        backlog.file(cursor, self._inbox)
        for statement in statements:
            cursor.execute(*statement)

    def _write(self, *statements: _Statement) -> None:
        """File the backlog and run the statements, durably. Hold the lock."""
        self._transaction(self._file_and_run, statements)
        self._writer.sync()

    def _transaction(self, work: Callable[[Cursor, T], None], given: T) -> None:
        with self._writer.turn:
            try:
                if os.stat(self._name).st_ino != self._inode:
                    raise Unavailable(f"{self._path} was replaced: open the workspace again")
                cursor, committed = self._writer.cursor, False
                try:
                    self._writing_thread = get_ident()
                    cursor.execute("BEGIN IMMEDIATE")
                    seen = cursor, cursor.execute("PRAGMA data_version").fetchone()
                    if seen != self._seen:  # someone else has committed, maybe not through Ambit
                        self._heads.forget()
                        [(self._fence,)] = cursor.execute(schema.FENCE)
                        self._seen = seen
                    work(cursor, given)
                    self._writer.commit()
                    committed = True
                finally:
                    self._writing_thread = None
                    if not committed:
                        cursor.connection.rollback()
                    self._heads.changed(committed)
            except FAILURES as error:
                raise self._writer.explained(error) from error

    def audit(self, event: Event) -> None:
        inbox, line = self._inbox, codec.encode(event)
        try:
            with inbox.lock:
                size = inbox.size()
                # Fencing empties the inbox, so the first line after that is the one to stop.
                if not size and (reason := self.fenced()) is not None:
                    raise Unavailable(reason)
                inbox.append(line)
        except OSError as error:
            raise disk.unavailable(error) from error
        if size > _FULL_INBOX:
            self._settle()
        self._upkeep.soon()

    def _settle(self) -> None:
        """File the backlog, and empty the inbox."""
        if self._writing_thread == get_ident() or self._in_snapshot:
            return
        with disk.as_unavailable():
            if self._inbox.size():
                with self._lock:
                    size = self._inbox.size()
                    self._write()  # most of it, while reads carry on
                    with self._inbox.lock:
                        if self._inbox.size() != size:
                            self._write()
                        self._inbox.empty()
            elif self.rows(schema.ANY_RECENT):
                with self._lock:
                    self._transaction(self._file_and_run, ())
                    if self._inbox.size():  # writes alone would be filed the same way again
                        self._writer.sync()

    # Moving

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._reader.turn:
            try:
                with disk.as_unavailable(), self._lock:  # so that it holds every write's event
                    self._write()
                    self._reader.rows("BEGIN")
                    self._reader.rows(schema.FENCE)
                self._in_snapshot = True
                yield
            finally:
                self._in_snapshot = False
                self._reader.close()

    def clear(self) -> None:
        self._replace([(f"DELETE FROM {table}", ()) for table in DATA_TABLES])

    def restore(self, batch: Batch) -> None:
        self._replace(_statements(batch))
        self._upkeep.soon()

    def _replace(self, statements: _Statements) -> None:
        def run(cursor: Cursor, statements: _Statements) -> None:
            self._heads.changing(None)
            self._file_and_run(cursor, statements)

        with disk.as_unavailable(), self._lock:
            self._transaction(run, statements)
            self._writer.sync()

    def fence(self, reason: str) -> None:
        self._set_fence(reason)

    def unfence(self) -> None:
        self._set_fence(None)

    def _set_fence(self, reason: str | None) -> None:
        with disk.as_unavailable(), self._lock, self._inbox.lock:
            self._write()
            self._inbox.empty()
            try:
                self._write((schema.SET_FENCE, (reason,)))
            finally:
                self._seen = None

    # Upkeep

    def _keep_up(self) -> None:
        self._settle()
        with disk.as_unavailable():
            if self in unclosed and self._writer.missing_room():
                with self._lock:
                    self._transaction(lambda *_: self._writer.make_room(), None)
                self._writer.sync()
        for number, latest, terms in self._audit.unindexed():
            with disk.as_unavailable(), self._lock:
                self._write(
                    (schema.ADD_BLOCK, (number, latest)), (schema.ADD_TERMS, (number, terms))
                )

    def check(self) -> Iterator[Problem]:
        for (finding,) in self.rows("PRAGMA integrity_check"):
            if finding != b"ok":
                yield Problem(str(self._path), finding.decode(errors="replace"))
        yield from super().check()

    def scrub(self) -> None:
        self._settle()
        with disk.as_unavailable(), self._lock:
            self._writer.rows("VACUUM")
            if self._writer.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                raise self._writer.timed_out()

    def close(self) -> None:
        if self not in unclosed:
            return
        unclosed.discard(self)
        self._upkeep.finish()
        self._heads.forget()
        self._inbox.close()
        self._reader.close()
        self._writer.close()


def _statements(batch: Batch) -> _Statements:
    statements: list[_Statement] = []
    for change in batch.changes:
        address = change.record.address
        if change.reset:
            statements.append((schema.DROP_VERSIONS, address))
        statements.append((schema.PUT_RECORD, codec.record_row(change.record)))
        for version in change.versions:
            statements.append(
                (schema.PUT_VERSION, (*address, version.version, codec.text(version)))
            )
    for event in batch.events:
        statements.append((schema.ADD_EVENT, codec.event_row(event)))
    for violation in batch.violations:
        statements.append((schema.PUT_VIOLATION, codec.violation_row(violation)))
    for item in batch.archived:
        statements.append((schema.PUT_ARCHIVED, codec.archived_row(item)))
    return statements
