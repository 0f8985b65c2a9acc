"""The default store: readable YAML files, shared by processes and threads with no daemon."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from threading import get_ident

from agentambit import disk, forks
from agentambit.config import Config, Durability
from agentambit.errors import AmbitError, Damaged, Unavailable
from agentambit.locks import FileLock
from agentambit.model import Address, Archived, Event, Filter, Problem, Record, Version, Violation
from agentambit.names import Scope
from agentambit.stores import Batch, Decide, T, Unreadable, data_dir, unclosed
from agentambit.stores.commits import CommitQueue, Job
from agentambit.stores.files import audit, documents
from agentambit.stores.files.entries import EntryFiles, read_file
from agentambit.stores.files.holders import WORTH_COMPACTING, Holders
from agentambit.stores.files.journal import Edit, Journal
from agentambit.stores.files.layout import Layout, entry_files
from agentambit.stores.files.listings import Listings
from agentambit.stores.files.receipts import Receipts
from agentambit.stores.files.shared_state import FENCED, Phase, SharedState
from agentambit.stores.files.survey import Survey

FORMAT = 1
_STAMP = re.compile(r"(\d{1,20})-(\d{1,18})")
_APPLYING = int(Phase.APPLYING)


class FileStore:
    now = staticmethod(partial(datetime.now, UTC))

    def __init__(self, root: Path, config: Config) -> None:
        data, storage = data_dir(root, config), config.storage
        output = config.violations.output_dir
        self._layout = layout = Layout(
            data, root / disk.expand(output) if output else data / "violations"
        )
        self._config = config
        self._writer: int | None = None
        self._wrote = False
        with disk.as_unavailable():
            _check_format(data)
            run = disk.prepare_data_dir(data, storage.permissions)
            self._lock = FileLock(run / "write.lock", storage.lock_timeout_sec)
            self._queue = CommitQueue(
                self._commit_group, storage.lock_timeout_sec, self._lock.timed_out
            )
            self._keeper = FileLock(run / "open.lock", 0)
            self._state = SharedState(f"{run}/state")
            self._memory = self._state.memory
            self._audit = audit.AuditLog(layout, self._state, storage.lock_timeout_sec)
            durable = storage.durability is Durability.POWER
            self._journal = Journal(layout, self._state, self._audit, durable)
            self._files = EntryFiles(layout)
            self._holders = Holders(layout, self._files)
            self._listings = Listings(layout, self._files, self._journal)
            self._survey = Survey(layout, self._files)
            self._receipts = Receipts(layout, self._audit)
            with self._lock:
                if not (data / "format").exists():
                    disk.replace_durably(data / "format", b"%d\n" % FORMAT)
                self._memory[FENCED] = self.fenced() is not None
                # While an earlier opener lives there has been no power cut, so nothing to replay.
                if self._keeper.claim():
                    try:
                        self._audit.resume()
                        self._journal.recover()
                    except BaseException:
                        self._keeper.close()
                        raise
        unclosed.add(self)
        forks.watch(self)

    def after_fork(self) -> None:
        self._writer, self._wrote = None, False

    # Writing

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with disk.as_unavailable(), self._lock:
            self._require_in_place()
            if self._state.phase:
                self._journal.recover()
            self._writer = get_ident()
            try:
                yield
            finally:
                self._writer = None

    def _require_in_place(self) -> None:
        if not self._journal.is_in_place():
            raise Unavailable(f"{self._layout.data} was moved or removed: open the workspace again")

    def _settle(self) -> None:
        """Wait out a commit that is being applied, or finish it if its process has died."""
        if self._memory[0] == _APPLYING and self._writer != get_ident():
            with self._writing():
                pass

    def transact(self, addresses: Sequence[Address], decide: Decide[T]) -> T:
        return self._queue.run(addresses, decide)

    def _commit_group(self, jobs: Iterator[Job]) -> None:
        """Threads' commits on different addresses share one journal frame, and so one sync."""
        sharing: list[tuple[Job, Batch]] = []
        stored: dict[Address, Record | None] = {}
        with self._writing():
            self._stop_at_fence()
            for job in jobs:
                if not stored.keys().isdisjoint(job.addresses):  # it has to see the earlier write
                    self._commit_shared(sharing, stored)
                    sharing, stored = [], {}
                try:
                    own = {address: self.load(address) for address in job.addresses}
                    batch, job.answer = job.decide(own)
                except Exception as error:
                    job.error = error
                else:
                    sharing.append((job, batch))
                    stored |= own
            self._commit_shared(sharing, stored)

    def _commit_shared(
        self, sharing: list[tuple[Job, Batch]], stored: dict[Address, Record | None]
    ) -> None:
        merged = sharing[0][1] if len(sharing) == 1 else Batch()
        for _, batch in sharing if len(sharing) > 1 else ():
            for part in Batch.__struct_fields__:
                getattr(merged, part).extend(getattr(batch, part))
        try:
            with disk.as_unavailable():
                if self._state.phase:  # the frame before this one failed half-way
                    raise Unavailable("an earlier write to the workspace has yet to be recovered")
                if self._config.storage.durability is Durability.POWER and any(
                    batch.changes and not batch.events for _, batch in sharing
                ):
                    self._audit.sync()  # a seal or cursor must not outlive the events it stands for
                self._commit(merged, stored)
        except Damaged as error:
            # Found before anything was written, and it concerns only one of them.
            if len(sharing) == 1:
                sharing[0][0].error = error
            for each in sharing if len(sharing) > 1 else ():
                self._commit_shared([each], stored)
        except AmbitError as error:
            for job, _ in sharing:
                job.error = type(error)(str(error))

    def _commit(self, batch: Batch, stored: dict[Address, Record | None]) -> None:
        layout = self._layout
        edits = [
            Edit(layout.archived(item), documents.render_archived(item)) for item in batch.archived
        ]
        if batch.violations:
            disk.make_folder(Path(layout.violations), self._config.storage.permissions)
            for_illuminator = self._config.violations.illuminator_compatible
            edits += [
                Edit(layout.violation(each.id), documents.render_violation(each, for_illuminator))
                for each in batch.violations
            ]
        held = [
            c.record.address
            for c in batch.changes
            if c.versions and c.record.address.scope and c.record.head.value
        ]
        if held:
            edits += self._holders.edits(held, self._ensure_index)
        edits += self._receipts.edits(batch.events)
        records = {}
        for change in batch.changes:
            address = change.record.address
            edits += self._files.edits(change, stored.get(address))
            records[layout.entry(address)] = change.record
        if edits or batch.events:
            changed = [change.record.address for change in batch.changes]
            self._apply(changed, edits, [audit.render(event) for event in batch.events])
        for edit in edits:
            if edit.text is not None and edit.path in records:
                self._files.remember(edit.path, edit.stamp, len(edit.text), records[edit.path])

    def _apply(
        self, changed: list[Address], edits: list[Edit], events: list[tuple[bytes, bytes]]
    ) -> None:
        self._wrote = True
        self._journal.commit(changed, edits, events)

    def _ensure_index(self, namespace: str) -> None:
        if not self._holders.exists(namespace) and (edits := self._holders.rebuilt(namespace)):
            self._apply([], edits, [])

    def audit(self, event: Event) -> None:
        try:
            if self._memory[FENCED]:
                self._stop_at_fence()
            self._audit.append(*audit.render(event))
            if self._memory[FENCED]:  # the event may have come too late to be copied
                self._stop_at_fence()
        except OSError as error:
            raise disk.unavailable(error) from error

    # Reading

    def recall(self, address: Address) -> None:
        """Loading is as quick as guessing."""

    def load(self, address: Address) -> Record | None:
        try:
            if self._memory[0] == _APPLYING:
                self._settle()
            record = self._files.load(address)
            if record is None:
                self._require_in_place()
        except OSError as error:
            raise disk.unavailable(error) from error
        return record

    def versions(self, address: Address, after: int, upto: int) -> Sequence[Version]:
        with disk.as_unavailable():
            try:
                return self._files.versions(address, after, upto)
            except Damaged:
                if self._writer == get_ident():
                    raise
            with self._writing():  # it may only have caught a writer in the middle of an append
                return self._files.versions(address, after, upto)

    def newest_holder(self, namespace: str, key: str, now: datetime) -> Record | None:
        with disk.as_unavailable():
            folder = self._layout.folder(self._layout.entries, namespace)
            if not self._holders.exists(namespace) and next(entry_files(folder), None):
                with self._writing():
                    self._ensure_index(namespace)
            record, _, dead = self._holders.newest(namespace, key, now)
            if dead > WORTH_COMPACTING:
                with self._writing():
                    self._apply([], [self._holders.compacted(namespace, key, now)], [])
            return record

    def scan(
        self,
        namespace: str,
        scope: Scope,
        prefix: str,
        newest_first: bool,
        after: tuple[datetime, str] | None,
        expect: int | None,
    ) -> Iterator[Record | Unreadable]:
        try:
            self._settle()
            self._require_in_place()
            for listed in self._listings.scan(namespace, scope, prefix, newest_first, after):
                found = (
                    listed
                    if isinstance(listed, Unreadable)
                    else self._files.found_at(self._layout.entry(listed))
                )
                if isinstance(found, Unreadable) or (found is not None and found.head.value):
                    yield found
        except OSError as error:
            raise disk.unavailable(error) from error

    def walk(
        self, namespace: str, scope: Scope | None = None, disputed: bool = False
    ) -> Iterator[Record | Unreadable]:
        with disk.as_unavailable():
            self._settle()
            yield from self._survey.records(namespace, scope, disputed)

    def namespaces(self) -> Sequence[str]:
        with disk.as_unavailable():
            return self._survey.namespaces()

    def scopes(self, namespace: str) -> Iterator[Scope]:
        with disk.as_unavailable():
            yield from self._survey.scopes(namespace)

    def archived(self) -> Iterator[Archived]:
        with disk.as_unavailable():
            yield from self._survey.archived()

    # The audit

    def events(self, matching: Filter, after: str | None) -> Iterator[Event]:
        with disk.as_unavailable():
            self._require_in_place()
            for event in self._audit.events(matching, after):
                self._settle()  # whoever sees a write's event can then read the write
                yield event

    def audit_end(self) -> str:
        with disk.as_unavailable():
            end = self._audit.end()
            self._settle()
            return end

    def changed_since(self, stamp: str) -> tuple[Sequence[Address] | None, str]:
        known = _STAMP.fullmatch(stamp)
        with disk.as_unavailable():
            self._settle()
            position = (int(known[1]), int(known[2])) if known else (-1, 0)
            changed, (epoch, end) = self._journal.changed_since(position)
        return changed, f"{epoch}-{end}"

    def request_events(self, request: str) -> Sequence[Event]:
        with disk.as_unavailable():
            return self._receipts.events(request)

    def violations(self, matching: Filter, after: str | None) -> Iterator[tuple[str, Violation]]:
        occasions = Filter(matching.namespaces, since=matching.since, until=matching.until)
        with disk.as_unavailable():
            self._require_in_place()
            for event in self._audit.events(occasions, after, b'"violation":'):
                found = self.violation(event.violation) if event.violation else None
                if found is not None and matching.admits_violation(found):
                    yield event.cursor or "", found

    def violation(self, violation_id: str) -> Violation | None:
        with disk.as_unavailable():
            self._settle()
            path = self._layout.violation(violation_id)
            text = read_file(path)
        return None if text is None else documents.parse_violation(text, path)

    # Moving

    def snapshot(self) -> AbstractContextManager[None]:
        return self._writing()

    def fence(self, reason: str) -> None:
        with self._writing():
            self._journal.checkpoint()
            self._memory[FENCED] = True
            disk.replace_durably(Path(self._layout.fence), reason.encode())

    def unfence(self) -> None:
        with self._writing():
            Path(self._layout.fence).unlink(missing_ok=True)
            disk.sync_path(self._layout.data)
            self._memory[FENCED] = False

    def fenced(self) -> str | None:
        with disk.as_unavailable():
            reason = read_file(self._layout.fence)
        return None if reason is None else reason.decode(errors="replace")

    def _stop_at_fence(self) -> None:
        if self._memory[FENCED] and (reason := self.fenced()) is not None:
            raise Unavailable(reason)

    def clear(self) -> None:
        import shutil

        layout = self._layout
        with self._writing():
            self._journal.checkpoint()
            for path in list(entry_files(layout.violations, nested=False)):
                with suppress(Damaged):  # the folder may hold the user's own files too
                    documents.parse_violation(read_file(path) or b"", path)
                    Path(path).unlink()
            trees = layout.entries, layout.retired, layout.archive, layout.index, layout.audit
            for tree in (*trees, self._receipts.folder):
                with suppress(FileNotFoundError):
                    shutil.rmtree(tree)
            disk.sync_path(layout.data)
            self._audit.resume()
        self._files.forget()

    def restore(self, batch: Batch) -> None:
        with self._writing():
            addresses = (change.record.address for change in batch.changes)
            self._commit(batch, {address: self.load(address) for address in addresses})

    # Upkeep

    def check(self) -> Iterator[Problem]:
        self._files.forget()
        with disk.as_unavailable():
            yield from self._audit.check()
            yield from self._survey.problems()
            for namespace in self.namespaces():
                if any(self.scopes(namespace)):
                    with self._writing():
                        if edits := self._holders.rebuilt(namespace):
                            self._apply([], edits, [])

    def scrub(self) -> None:
        with self._writing():
            self._journal.checkpoint()
            for tree in {self._layout.data, self._layout.violations}:
                for draft in Path(tree).rglob("*.yaml.tmp"):
                    draft.unlink(missing_ok=True)
        self._files.forget()

    def close(self) -> None:
        if self not in unclosed:
            return
        unclosed.discard(self)
        try:
            if self._wrote:
                with suppress(AmbitError), self._writing():  # failing that, the next opener will
                    self._journal.checkpoint()
        finally:
            self._keeper.close()
            self._files.forget()


def _check_format(data: Path) -> None:
    found = (read_file(f"{data}/format") or b"%d" % FORMAT).strip()
    if not found.isdigit():
        raise Damaged(f"{data / 'format'} is damaged: it should hold a number")
    if int(found) > FORMAT:
        raise Unavailable(
            f"{data} has format {int(found)}, and this agentambit reads up to {FORMAT}: upgrade it"
        )
