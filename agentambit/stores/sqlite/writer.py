"""Every change to the database: making it, committing to it, and compacting it."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import get_ident
from time import monotonic, sleep

from agentambit._util import disk
from agentambit._util.locks import FileLock
from agentambit.errors import AmbitError, Unavailable
from agentambit.model import Address, Record
from agentambit.model.config import Permissions, Storage
from agentambit.stores import Batch, T, backend_marker
from agentambit.stores.commits import Job
from agentambit.stores.sql import rows as codec
from agentambit.stores.sql.database import Statement, check_format
from agentambit.stores.sqlite import held_files, inbox, schema
from agentambit.stores.sqlite.connection import FAILURES, Connection
from agentambit.stores.sqlite.record_cache import RecordCache
from agentambit.stores.sqlite.side_files import side_file
from agentambit.stores.sqlite.upgrade import upgrade
from agentambit.stores.sqlite.watch import CHANGING, Watch

_READERS_GRACE_MS = 10
_SCRUB_RETRY_SEC = 0.1
_WORTH_FREEING_PAGES = 256
_QUICK_TO_COPY_PAGES = 25_000


class Writer:
    """Makes every change to the database.

    Locks are taken in this order: the writers', the inbox's, this connection's, a reader's.
    """

    def __init__(self, path: Path, data: Path, storage: Storage) -> None:
        self.lock = FileLock(Path(f"{path}-write.lock"), storage.lock_timeout_sec)
        self.connection = Connection(path, storage, writes=True)
        self.thread: int | None = None
        """The one that is within a transaction."""
        self._path, self._log_path = path, f"{path}-wal"
        self._seen: object = None
        """The state of the database at this writer's last commit."""
        self._fence: bytes | None = None
        self._token = CHANGING
        """The records' token when the transaction began."""
        self._written: dict[Address, Record] = {}
        """The records that the transaction has changed."""
        self._leave_marker: Callable[[], None] | None = partial(backend_marker.leave, data, storage)
        try:
            if not held_files.index_fits_log(path):
                with self.lock:
                    held_files.index_fits_log(path, mend=True)
            self._create(0o600 if storage.permissions is Permissions.OWNER else 0o666)
            outdated = self._format() < schema.FORMAT
            self.watch = Watch(path, self.lock)
            self.records = RecordCache(self.watch)
            self.inbox = inbox.Inbox(path, storage.lock_timeout_sec)
            if outdated:
                self._upgrade()
        except BaseException:
            self.connection.close()
            self.lock.close()
            raise

    def _create(self, mode: int) -> None:
        connection, path = self.connection, self._path
        if not (
            path.exists() and connection.rows(schema.EXISTS) and connection.rows(schema.HAS_LOG)
        ):
            with self.lock, connection.turn:
                with suppress(FileExistsError):
                    os.close(os.open(path, os.O_CREAT | os.O_EXCL, mode))
                    disk.sync_path(path.parent)
                connection.rows(schema.USE_LOG)  # a copy made by `VACUUM INTO` has none
                if not connection.rows(schema.EXISTS):
                    for sql in schema.statements():
                        connection.rows(sql)
                    disk.sync_path(self._log_path)
        connection.close()  # it may have opened before there was a log to hold

    def _format(self) -> int:
        return check_format(self.connection.rows, str(self._path), schema.FORMAT)

    def _upgrade(self) -> None:
        with self.lock, self.inbox.lock:
            if self._format() < schema.FORMAT:
                self._transaction(upgrade, self.inbox.path, any_record=True)
                self.connection.sync()
                self.inbox.empty()

    # Callers' commits

    def commit(self, jobs: Iterator[Job]) -> None:
        try:
            with self.lock:
                self._transaction(self._run_jobs, jobs)
        except OSError as error:
            raise disk.unavailable(error) from error
        try:
            self.connection.sync()
        except OSError as error:
            problem = disk.unavailable(error)
            raise Unavailable(f"{problem}; this write may yet land, but is not safe") from error

    def load(self, address: Address) -> Record | None:
        """Load a record as the transaction under way sees it."""
        known = self._written.get(address) or self.records.known(address, self._token)
        return known or fetch(self.connection, address)

    def _run_jobs(self, driver: sqlite3.Connection, jobs: Iterator[Job]) -> None:
        if self._fence is not None:
            raise Unavailable(self._fence.decode())
        for job in jobs:
            try:
                batch, job.answer = job.decide({at: self.load(at) for at in job.addresses})
                statements = statements_for(batch)
            except Exception as error:
                job.error = error
                if not driver.in_transaction:  # SQLite rolls back on some failures
                    raise
                continue
            if batch.changes and self._leave_marker:
                self._leave_marker()
                self._leave_marker = None
            for change in batch.changes:
                self._written[change.record.address] = change.record
            if statements:
                self._run(driver, statements)

    # The store's own

    def write(self, statements: Sequence[Statement] = (), *, any_record: bool = False) -> None:
        """Take in the inbox and run the statements, durably, fenced or not. Hold `lock`."""
        self._transaction(self._run, statements, any_record=any_record)
        self.connection.sync()

    def settle(self) -> None:
        """Move the inbox's events into the database."""
        with disk.as_unavailable():
            if self.inbox.size():
                with self.lock:
                    size = self.inbox.size()
                    self.write()  # most of it, while reads carry on
                    with self.inbox.lock:
                        if self.inbox.size() != size:
                            self.write()
                        self.inbox.empty()

    def set_fence(self, reason: str | None) -> None:
        with disk.as_unavailable(), self.lock, self.inbox.lock:
            self.write()
            self.inbox.empty()
            try:
                self.write([(schema.SET_FENCE, (reason,))])
            finally:
                self._seen = None

    def _run(self, driver: sqlite3.Connection, statements: Sequence[Statement]) -> None:
        if size := self.inbox.size():  # so that a write's event follows the reads made before it
            inbox.take(driver, self.inbox.path, size)
        for statement in statements:
            driver.execute(*statement)

    def _transaction(
        self, work: Callable[[sqlite3.Connection, T], None], given: T, *, any_record: bool = False
    ) -> None:
        connection, watch = self.connection, self.watch
        with connection.turn:
            try:
                self._token = before = self._verify()
                # The driver rolls back, since Ctrl-C could get ahead of a `finally`.
                with connection.driver as driver:
                    self.thread = get_ident()
                    driver.execute("BEGIN IMMEDIATE")
                    self._notice_others(driver)
                    work(driver, given)
                    written = None if any_record else self._written
                    same = written == {} and before != CHANGING
                    watch.announce(before if same else CHANGING)
                    connection.commit()
            except FAILURES as error:
                raise connection.explained(error) from error
            finally:
                self.thread, self._written = None, {}
            if not same:
                self.records.advance(before, written, after := os.urandom(8))
                # Until the next commit, failing to say so only keeps the caches off.
                with suppress(OSError, Unavailable):
                    watch.announce(after)

    def _verify(self) -> bytes:
        token = self.watch.verify()
        self.connection.open()  # after a fork has closed it, the log may be gone for a good reason
        # Only the log's name is looked up: a `stat` makes Linux slow to write and sync it.
        if not (self.watch.in_place() and os.access(self._log_path, os.F_OK)):
            self.watch.give_up()
        return token

    def _notice_others(self, driver: sqlite3.Connection) -> None:
        """Catch up if anyone else has committed, perhaps not through Ambit."""
        seen = driver, driver.execute("PRAGMA data_version").fetchone()
        if seen != self._seen:
            if not self.connection.has_its_log():
                self.watch.give_up()
            self.records.forget()
            [(self._fence,)] = driver.execute(schema.FENCE)
            self._seen = seen

    # Compacting

    def scrub(self) -> None:
        """Rewrite the database and empty its log. Writers do not wait for old readers with it."""
        deadline = monotonic() + self.connection.patience_sec
        self._rewrite()
        while not self._empty_log():
            if monotonic() > deadline:
                raise Unavailable(
                    f"the data is erased, but its old bytes are still in {self._path} and its log, "
                    "because another program holds a read transaction there. Ambit removes them "
                    "when it is next used after that has ended; erase again to be sure"
                )
            sleep(_SCRUB_RETRY_SEC)

    def tidy(self, reader: Connection) -> None:
        """Shrink a database that is mostly free pages, and finish a scrub that had to wait."""
        [(used, free)] = reader.rows(schema.PAGES)
        if free > max(used, _WORTH_FREEING_PAGES) and used < _QUICK_TO_COPY_PAGES:
            self._rewrite()
        if reader.rows(schema.LOG_IS_STALE):
            self._empty_log()

    def _rewrite(self) -> None:
        with disk.as_unavailable(), self.lock:
            self.write([(schema.NOTE_STALE_LOG, (1,))])
            self.connection.rows("VACUUM")
            self.watch.accept_shrinking()

    def _empty_log(self) -> bool:
        connection = self.connection
        with disk.as_unavailable(), self.lock, connection.turn:
            self._verify()
            try:
                connection.rows(f"PRAGMA busy_timeout = {_READERS_GRACE_MS}")
                busy = connection.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
            finally:
                connection.rows(f"PRAGMA busy_timeout = {connection.patience_sec * 1000:.0f}")
            self.watch.accept_shrinking()
            if not busy:
                self.write([(schema.NOTE_STALE_LOG, (0,))])
        return not busy

    def close(self) -> None:
        with suppress(OSError, AmbitError), self.connection.turn:
            self._verify()  # an old log must not be moved into a restored database
            self.connection.fold_log()
            # A backup then has an empty log, which on a restore replaces the one that is there.
            side_file(self._path, "-wal")
        self.connection.close()
        held_files.close_unused()
        self.records.forget()
        self.inbox.close()
        self.watch.close()
        self.lock.close()


def fetch(connection: Connection, address: Address) -> Record | None:
    found = connection.rows(schema.LOAD, *address)
    return codec.parse_record(found[0][0], address.path) if found else None


def statements_for(batch: Batch) -> Sequence[Statement]:
    statements: list[Statement] = []
    for change in batch.changes:
        address = change.record.address
        if change.reset:
            statements.append((schema.DROP_VERSIONS, address))
        statements.append((schema.PUT_RECORD, codec.record_row(change.record)))
        if change.trim:
            statements.append((schema.TRIM_VERSIONS, (*address, change.record.kept_from)))
        for version in change.replaced:
            statements.append(
                (schema.REPLACE_VERSION, (*address, version.version, codec.text(version)))
            )
        for version in codec.added_versions(change):
            statements.append(
                (schema.PUT_VERSION, (*address, version.version, codec.encode(version)))
            )
    for event in batch.events:
        statements.append((schema.ADD_EVENT, codec.event_row(event)))
    for name in batch.dropped_violations:
        statements.append((schema.DROP_VIOLATION, (name,)))
    for violation in batch.violations:
        statements.append((schema.PUT_VIOLATION, codec.violation_row(violation)))
    for item in batch.archived:
        statements.append((schema.PUT_ARCHIVED, codec.archived_row(item)))
    return statements
