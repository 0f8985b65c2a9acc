"""An agent's handle on a workspace: every read and write it makes is attributed to it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from agentambit._util import tracing
from agentambit.client.entry import (
    Entry,
    Page,
    Receipt,
    current_entry,
    entries_in,
    receipt,
    receipts,
)
from agentambit.client.read_versions import ReadVersions
from agentambit.engine import Runner
from agentambit.errors import Blocked, InvalidInput, VersionConflict
from agentambit.model import (
    LANDED,
    Address,
    Approval,
    Kind,
    Outcome,
    Position,
    Record,
    Status,
    Version,
    View,
    Violation,
    ViolationType,
    describe,
    values,
)
from agentambit.model import requests as ask
from agentambit.model.config import Rule
from agentambit.model.names import SHADOWED, Scope, new_id, split_path
from agentambit.model.requests import Caller, Detail, Found, Order, Write, Written
from agentambit.model.values import NOTHING

log = logging.getLogger("agentambit")


class Agent:
    """A handle through which one agent, in one session, reads and writes memory.

    Get one from `Workspace.agent`. It is cheap, and safe across threads and after `fork`.

    Besides the errors that each method lists, a call can raise `InvalidInput` for a mistake in its
    arguments or an undeclared namespace, `Unavailable` if the workspace cannot be reached, and
    `Damaged` if an entry cannot be read.

    Args:
        runner: Carries out the handle's requests.
        read_versions: Where the workspace remembers what its handles have read.
        caller: The ids to which every read and write is attributed.
    """

    __slots__ = ("_on_use", "_read_versions", "_resumed_since", "_run", "caller", "position")

    def __init__(self, runner: Runner, read_versions: ReadVersions, caller: Caller) -> None:
        self._run = runner.run
        self._read_versions = read_versions
        self.caller = caller
        self.position: Position | None = None
        self._resumed_since: datetime | None = None
        self._on_use: Callable[[Agent, str], None] | None = None

    def at(
        self,
        position: Position,
        resumed_since: datetime | None = None,
        on_use: Callable[[Agent, str], None] | None = None,
    ) -> Agent:
        """The same handle, for calls from one place in a framework's run.

        Args:
            position: That place. It orders the handle's writes against others of the run.
            resumed_since: When the run began, if that may have been in another process. What it
                had read there is then looked up in the audit before this handle writes.
            on_use: Is given the handle and the path of each value that it reads or stages.
        """
        placed = object.__new__(Agent)
        placed._run, placed._read_versions, placed.caller = (
            self._run,
            self._read_versions,
            self.caller,
        )
        placed.position, placed._resumed_since = position, resumed_since
        placed._on_use = on_use
        return placed

    def __repr__(self) -> str:
        return f"<Agent {self.agent_id!r} in session {self.session_id!r}>"

    @property
    def agent_id(self) -> str:
        return self.caller.agent_id

    @property
    def session_id(self) -> str | None:
        return self.caller.session_id

    @property
    def project_id(self) -> str | None:
        return self.caller.project_id

    @property
    def user_id(self) -> str | None:
        return self.caller.user_id

    # Reading

    def get(self, path: str, default: Any = None) -> Any:
        """Read a key's bare value.

        A dispute or a pending change is logged as a warning. Use `read` to have it returned.

        Args:
            path: The key, written `namespace/key`.
            default: What to return if the key has no value.

        Returns:
            The value, or `default`.

        Raises:
            Blocked: The policy refused the read.
        """
        record = self._read(path, View.VALUE).record
        if record is None:
            return default
        has_news = record.earlier_claims or record.pending or record.suspicions
        if has_news or record.remarks or record.contradictions:
            _warn_of(record)
            if tracing.is_watched():
                self._handed([current_entry(record)])
        return values.decode(record.head.value)

    def read(
        self, path: str, *, own_scope_only: bool = False, per_user: bool = False
    ) -> Entry | None:
        """Read a key's value with its author and any dispute.

        Args:
            path: The key, written `namespace/key`.
            own_scope_only: Never treat a miss as a bleed. It suits a key that every scope starts
                without.
            per_user: Do not treat another user's copy in the same project as a bleed.

        Returns:
            The entry, or None if the key has no value.

        Raises:
            Blocked: The policy refused the read.
        """
        record = self._read(path, View.VALUE, 0, own_scope_only, per_user).record
        entry = None if record is None else current_entry(record)
        if entry is not None and entry.notice:
            self._handed([entry])
        return entry

    def items(
        self, path: str, after: int = 0, *, own_scope_only: bool = False, per_user: bool = False
    ) -> list[Entry]:
        """Read the items of a log.

        Args:
            path: The key, written `namespace/key`.
            after: Only items with a higher version than this.
            own_scope_only: Never treat a miss as a bleed. It suits a key that every scope starts
                without.
            per_user: Do not treat another user's copy in the same project as a bleed.

        Returns:
            The items added since the log's last delete, oldest first.

        Raises:
            Blocked: The policy refused the read.
        """
        return entries_in(self._read(path, View.ITEMS, after, own_scope_only, per_user))

    def history(
        self,
        path: str,
        *,
        after: int = 0,
        upto: int | None = None,
        own_scope_only: bool = False,
        per_user: bool = False,
    ) -> list[Entry]:
        """Read every version of a key, or a range of them.

        Args:
            path: The key, written `namespace/key`.
            after: Only versions higher than this.
            upto: Only versions up to this one. The key's value then does not count as read.
            own_scope_only: Never treat a miss as a bleed. It suits a key that every scope starts
                without.
            per_user: Do not treat another user's copy in the same project as a bleed.

        Returns:
            The versions, deletes included, newest first.

        Raises:
            Blocked: The policy refused the read.
        """
        found = self._read(path, View.HISTORY, after, own_scope_only, per_user, upto)
        return self._handed(entries_in(found)[::-1])

    def _handed(self, entries: list[Entry]) -> list[Entry]:
        tracing.noticed(self.caller, entries)
        return entries

    def was_erased(self, path: str) -> bool:
        """Tell whether a key has no history in this handle's scope because it was erased.

        Args:
            path: The key, written `namespace/key`.

        Raises:
            Blocked: The policy refused the read.
        """
        return self._read(path, View.HISTORY, own_scope_only=True, upto=0).erased

    def _read(
        self,
        path: str,
        view: View,
        after: int = 0,
        own_scope_only: bool = False,
        per_user: bool = False,
        upto: int | None = None,
    ) -> Found:
        caller, read_versions = self.caller, self._read_versions
        if type(path) is not str:
            split_path(path)
        position = self.position
        seen, fetched = read_versions.seen(caller, path, position)
        known = seen if fetched is None else fetched
        found = self._run(
            ask.Read(caller, path, known, view, after, own_scope_only, per_user, position, upto)
        )
        if found.seen is not None and (position or found.seen != seen):
            read_versions.note(caller, path, found.seen, position)
        if found.violation is not None:
            _raise_if_blocked(found.violation)
        if self._on_use and found.record and view is not View.ITEMS:
            self._on_use(self, path)
        if found.on_spill and found.record:
            given = (*_quoted_in(found.record), *found.versions)
            read_versions.guarded.note(caller, found.record.address, given)
        return found

    def seen(self, path: str) -> int | None:
        """Look up the version of a key that this handle last read.

        Args:
            path: The key, written `namespace/key`.

        Returns:
            The version: 0 if the read found nothing, and None if the handle never looked.
        """
        return self._seen(path)[0]

    def _seen(self, path: str) -> tuple[int | None, int | None]:
        caller, position, known = self.caller, self.position, self._read_versions
        if self._resumed_since and position and not known.restored.get((caller, position)):
            known.restore(caller, self._run(ask.OwnReads(caller, self._resumed_since)))
            known.restored.put((caller, position), True)
        return known.seen(caller, path, position)

    def paths_used(self, since: datetime) -> list[str]:
        """Look up what this agent, or a plain node, has read or written in this session's runs.

        Args:
            since: How far back in the audit to look.

        Returns:
            The paths, in the order of their first use.
        """
        sightings = self._run(ask.OwnReads(self.caller, since))
        return list(dict.fromkeys(each.path for each in sightings))

    def keys(self, namespace: str, prefix: str = "") -> list[str]:
        """List the keys of this handle's own scope.

        Args:
            namespace: The namespace's name.
            prefix: Only keys that start with this.

        Returns:
            The keys, sorted, without the namespace.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        listed = self._list(ask.Listing(self.caller, namespace, prefix, Detail.KEYS))
        return sorted(listed.keys + listed.damaged) if listed.damaged else list(listed.keys)

    def entries(
        self,
        namespace: str,
        prefix: str = "",
        *,
        newest_first: bool = False,
        limit: int | None = None,
        offset: int = 0,
        after: str | None = None,
        keys: Iterable[str] | None = None,
        peek: bool = False,
    ) -> Page:
        """Read a page of this handle's own scope, as one audit event.

        The entries count as read. To filter or rank first, `peek`, then ask for the hits by key.

        Args:
            namespace: The namespace's name.
            prefix: Only keys that start with this.
            newest_first: Order by the time of the last write instead of by key.
            limit: The most entries to return.
            offset: How many entries to skip.
            after: The `next` of the page before.
            keys: Exactly these keys, in this order. `prefix`, `newest_first` and `after` are then
                ignored.
            peek: Do not count the entries as read.

        Returns:
            The page, which also names the keys that are withheld or damaged.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        request = ask.Listing(
            self.caller,
            namespace,
            prefix,
            Detail.PEEK if peek else Detail.READ,
            Order.NEWEST if newest_first else Order.KEY,
            limit,
            offset,
            after,
            None if keys is None else tuple(_several(keys)),
            self.position,
        )
        listed = self._list(request)
        for record in () if peek else listed.records:
            if record.head.kind is not Kind.APPEND:  # a log's last item is not the log
                self._read_versions.note(
                    self.caller, record.address.path, record.head.version, self.position
                )
                if self._on_use:
                    self._on_use(self, record.address.path)
            if listed.on_spill:
                self._read_versions.guarded.note(self.caller, record.address, _quoted_in(record))
        entries = [current_entry(record) for record in listed.records]
        if not peek:
            self._handed(entries)
        return Page(entries, listed.next, listed.withheld, listed.damaged)

    def _list(self, request: ask.Listing) -> ask.Listed:
        listed = self._run(request)
        _raise_if_blocked(listed.violation)
        if listed.damaged:
            log.warning("%r has damaged entries; run `ambit check`", request.namespace)
        return listed

    def changes(self, namespace: str, after: str | None = None) -> tuple[list[str], str]:
        """List the keys of this handle's scope that have changed, to keep a cache right.

        It may name a key again in a later call, and misses none.

        Args:
            namespace: The namespace's name.
            after: The cursor from the last call. Without one, the call only gets a cursor.

        Returns:
            The keys, and the cursor to pass next.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        changed = self._run(ask.Changes(self.caller, namespace, after))
        _raise_if_blocked(changed.violation)
        return list(changed.keys), changed.cursor

    # Writing

    def set(
        self,
        path: str,
        value: Any,
        expected_version: int | None = None,
        ttl_sec: float | None = None,
    ) -> Receipt:
        """Store a value.

        Args:
            path: The key, written `namespace/key`.
            value: Any JSON value.
            expected_version: The version that the key must be at, or 0 if it must not exist. A
                write that matches is never contention.
            ttl_sec: Seconds until the entry expires. Without it, any earlier lifetime is removed.

        Returns:
            The receipt, which is falsy if the write is held for approval.

        Raises:
            Blocked: The policy refused the write.
            VersionConflict: `expected_version` did not match.
        """
        return self._send(self.stage(path, value, Kind.SET, expected_version, ttl_sec))

    def set_many(self, items: Mapping[str, Any]) -> list[Receipt]:
        """Store several values: all of them, or none.

        Args:
            items: The values, by path.

        Returns:
            A receipt for each, in order. All are falsy if the writes are held for approval.

        Raises:
            Blocked: The policy refused one of the writes.
        """
        if not isinstance(items, Mapping):
            raise InvalidInput(f"set_many takes a dict of paths, not a {type(items).__name__}")
        return self.commit([self.stage(path, value) for path, value in items.items()])

    def append(self, path: str, item: Any, expected_version: int | None = None) -> Receipt:
        """Add an item to a log, which is a key whose versions are its items.

        Args:
            path: The key, written `namespace/key`.
            item: Any JSON value.
            expected_version: The version that the key must be at, or 0 if it must not exist. A
                write that matches is never contention.

        Returns:
            The receipt, which is falsy if the write is held for approval.

        Raises:
            Blocked: The policy refused the write.
            VersionConflict: `expected_version` did not match.
        """
        return self._send(self.stage(path, item, Kind.APPEND, expected_version, keep_ttl=True))

    def delete(self, path: str, expected_version: int | None = None) -> Receipt:
        """Remove a key's value, and keep its history.

        Args:
            path: The key, written `namespace/key`.
            expected_version: The version that the key must be at, or 0 if it must not exist. A
                write that matches is never contention.

        Returns:
            The receipt, which is falsy if there was nothing to delete or the delete is held.

        Raises:
            Blocked: The policy refused the write.
            VersionConflict: `expected_version` did not match.
        """
        return self._send(self.stage(path, None, Kind.DELETE, expected_version))

    def resolve(
        self, path: str, value: Any, reason: str = "", expected_version: int | None = None
    ) -> Receipt:
        """Settle a dispute by storing the value that should stand.

        Args:
            path: The key, written `namespace/key`.
            value: Any JSON value. It need not be one of the claims.
            reason: Why, for the key's history.
            expected_version: The version that the key must be at, or 0 if it must not exist. A
                write that matches is never contention.

        Returns:
            The receipt, whose `readers` are the sessions that read a losing claim.

        Raises:
            Blocked: The policy refused the write.
            VersionConflict: `expected_version` did not match.
        """
        return self._send(
            self.stage(path, value, Kind.RESOLVE, expected_version, keep_ttl=True, reason=reason)
        )

    def choose(
        self, path: str, claim: int, reason: str = "", expected_version: int | None = None
    ) -> Receipt | None:
        """Settle a dispute in favour of one of its claims.

        Args:
            path: The key, written `namespace/key`.
            claim: The claim's version. It still serves once its writer has repeated the claim.
            reason: Why, for the key's history.
            expected_version: The key's version when the choice was made. By default, the present.

        Returns:
            The receipt, as for `resolve`, or None if that version is no open claim.

        Raises:
            Blocked: The policy refused the read or the write.
            VersionConflict: Since `expected_version`, more has happened than claims being repeated.
        """
        record = self._read(path, View.VALUE, own_scope_only=True).record
        claims = record.claims if record and record.disputed else ()
        chosen = [each for each in claims if each.version == claim]
        if record and not chosen and 0 < claim < record.head.version:
            earlier = self._read(path, View.HISTORY, claim - 1, True, upto=claim).versions
            chosen = [c for c in claims for each in earlier if values.same(c.value, each.value)]
        current = record.head.version if record else 0
        if chosen:
            version = current if expected_version is None else expected_version
            return self.resolve(path, values.decode(chosen[0].value), reason, version)
        if expected_version not in (None, current):
            raise VersionConflict(f"{values.quote(path)} has changed: read it again", current, [])
        return None

    def update(self, path: str, fn: Callable[[Any], Any], default: Any = None) -> Receipt:
        """Replace a key's value with a function of it, without losing another writer's change.

        Args:
            path: The key, written `namespace/key`.
            fn: Takes the current value and returns the new one. After a lost race it runs again, on
                the newer value.
            default: What `fn` is given if the key has no value.

        Returns:
            The receipt of the write that landed.

        Raises:
            Blocked: The policy refused the read or the write.
        """
        attempts = 0
        while True:
            record = self._read(path, View.VALUE, 0, True).record
            if record is not None and record.earlier_claims:
                _warn_of(record)
            before = values.decode(record.head.value if record else values.encode(default))
            version = record.head.version if record else 0
            write = self.stage(path, fn(before), Kind.SET, version, keep_ttl=True)
            try:
                return self._send(write)
            except VersionConflict:
                # Uneven pauses keep rivals from colliding in step.
                time.sleep(hash(new_id()) % 1000 * 1e-6 * min(attempts, 20))
                attempts += 1

    def stage(
        self,
        path: str,
        value: Any = None,
        kind: Kind = Kind.SET,
        expected_version: int | None = None,
        ttl_sec: float | None = None,
        *,
        keep_ttl: bool = False,
        reason: str = "",
        annotations: Mapping[str, Any] | None = None,
        seen: int | None = None,
        fetched: int | None = None,
        near: Sequence[str] = (),
        similar: Sequence[str] = (),
        made_from: int | None = None,
    ) -> Write:
        """Prepare a write for `commit`, without storing anything.

        Args:
            path: The key, written `namespace/key`.
            value: Any JSON value. A delete ignores it.
            kind: Whether it is a set, an append, a resolve or a delete.
            expected_version: The version that the key must be at, or 0 if it must not exist. A
                write that matches is never contention.
            ttl_sec: Seconds until the entry expires.
            keep_ttl: Keep the entry's present lifetime if `ttl_sec` is not given.
            reason: Why, for the key's history.
            annotations: Annotations to replace the entry's.
            seen: The version that the writer had seen, where that is not what this handle read.
            fetched: For an edit in place, the version that the value was made from, which its
                writer has not thereby seen. It is 0 if there was no value.
            near: Keys that your own vectors put close to the value, for the judge to look at too.
            similar: Keys that are so close that they are taken to conflict until they are judged.
            made_from: For an edit that can be made again, the version that the key must still be
                at. The write is judged as usual, and a conflict counts as no read.

        Returns:
            The write, to pass to `commit`.
        """
        namespace, key = split_path(path)
        json = NOTHING if kind is Kind.DELETE else values.encode(value)
        guarded = self._read_versions.guarded
        copied_from: tuple[Address, ...] = ()
        if guarded.readers and (json or reason):
            copied_from = guarded.sources(self.caller, namespace, f"{key} {reason or ''}", json)
        has_seen, has_fetched = self._seen(path)
        if self._on_use and kind is Kind.SET:
            self._on_use(self, path)
        return Write(
            self.caller,
            path,
            json,
            kind,
            has_seen if seen is None else seen,
            expected_version,
            ttl_sec,
            keep_ttl,
            reason or (SHADOWED if self.caller.shadow else None),
            NOTHING if annotations is None else values.encode(dict(annotations)),
            None,
            copied_from,
            self.position,
            has_fetched if fetched is None else fetched,
            tuple(near),
            tuple(similar),
            fetched is not None,
            made_from,
        )

    def commit(self, writes: Sequence[Write], request_id: str | None = None) -> list[Receipt]:
        """Land staged writes together, or not at all.

        Args:
            writes: What `stage` returned, from one handle or several.
            request_id: A name for the commit. Repeating it returns the first outcome and changes
                nothing.

        Returns:
            A receipt for each write, in order. All are falsy if the commit is held for approval.

        Raises:
            Blocked: The policy refused one of the writes.
            VersionConflict: An `expected_version` did not match.
        """
        return commit(self._run, self._read_versions, writes, request_id)

    def _send(self, write: Write) -> Receipt:
        return commit(self._run, self._read_versions, (write,), None)[0]

    # Everything else

    def annotate(
        self,
        namespace: str,
        annotations: Mapping[str, Mapping[str, Any]],
        ttl_sec: float | None = None,
        *,
        similar: Sequence[str] = (),
    ) -> list[str]:
        """Merge annotations, such as scores, into entries. This makes no version or claim.

        Args:
            namespace: The namespace's name.
            annotations: For each key, the annotations to set. A value of None removes one.
            ttl_sec: If given, each entry now expires this many seconds from now.
            similar: As for `stage`, for keys that were found only after these entries had landed.

        Returns:
            The keys that were found.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        plain = {key: dict(each) for key, each in annotations.items()}
        request = ask.Annotate(self.caller, namespace, plain, ttl_sec, tuple(similar))
        return _keys_of(self._run(request))

    def expire(
        self, namespace: str, keys: Iterable[str] | Mapping[str, int], *, sweep: bool = False
    ) -> list[str]:
        """End entries now.

        Args:
            namespace: The namespace's name.
            keys: The keys, or a version for each. An entry that is no longer at its version is
                spared.
            sweep: Also archive or delete them at once, as the next sweep would.

        Returns:
            The keys that were ended.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        versions: dict[str, int | None] = (
            dict(keys) if isinstance(keys, Mapping) else dict.fromkeys(_several(keys))
        )
        return _keys_of(self._run(ask.Expire(self.caller, namespace, versions, sweep)))

    def renew_lease(self, path: str, seconds: int) -> None:
        """Tell other processes that this one is serving a key. It is not audited.

        Args:
            path: The key, which need not have a value.
            seconds: How long that holds unless it is renewed. 0 gives the lease up.

        Raises:
            InvalidInput: The handle is not an operator's.
        """
        self._run(ask.Renew(self.caller, path, seconds))

    def leases(self, namespace: str, keys: Iterable[str]) -> dict[str, bool]:
        """Look up the leases on some keys of the caller's scope. It is not audited.

        Args:
            namespace: The keys' namespace.
            keys: The keys.

        Returns:
            For each key with a lease, True if it holds, and False if it ran out unrenewed.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        leased = self._run(ask.Leases(self.caller, namespace, tuple(_several(keys))))
        _raise_if_blocked(leased.violation)
        return leased.live

    def report(
        self,
        kind: ViolationType,
        path: str,
        others: Iterable[tuple[str, Scope | None]] = (),
        *,
        value: Any = None,
        once: str | None = None,
        refused: bool = False,
        per_user: bool = False,
    ) -> ask.Reported:
        """Record a finding that spans keys, under the namespace's policy.

        Args:
            kind: `BLEED` or `CONTENTION`.
            path: The key that this agent was reading or writing.
            others: The other side: keys, each with its scope, or None for this handle's own.
            value: For contention, the value that this agent was writing.
            once: Findings in one scope that have the same `once` are recorded as one violation.
            refused: The caller refuses the operation whatever the policy says, so record it as
                blocked.
            per_user: Every scope is meant to have such keys, so the findings of all scopes that
                have the same `once` are counted on one violation.

        Returns:
            The policy's `outcome`, and the `violation` if one was recorded. A refusal is not
            raised: the caller acts on it.
        """
        json = NOTHING if value is None else values.encode(value)
        return self._run(
            ask.Report(self.caller, kind, path, tuple(others), json, once, refused, per_user)
        )

    def assert_scope(self, namespace: str) -> None:
        """Check that this handle may use a namespace.

        Args:
            namespace: The namespace's name.

        Raises:
            Blocked: The agent is not a member of the namespace.
            InvalidInput: The handle lacks an id that the namespace is scoped by.
        """
        _raise_if_blocked(self._run(ask.AssertScope(self.caller, namespace)).violation)

    def provide(self, namespace: str, **options: Any) -> None:
        """Declare a namespace, unless it is declared.

        Args:
            namespace: The namespace's name.
            **options: Its options, as in `ambit.yaml`.
        """
        if namespace not in self._run(ask.Describe()).namespaces:
            self._run(ask.Declare(namespace, options, ask.Mode.IF_ABSENT))

    def membership(self, namespace: str) -> tuple[Scope, Rule]:
        """Check that this handle may use a namespace, and look up its scope there.

        Args:
            namespace: The namespace's name.

        Returns:
            The handle's scope, and the namespace's options.

        Raises:
            Blocked: The agent is not a member of the namespace.
            InvalidInput: The handle lacks an id that the namespace is scoped by.
        """
        admitted = self._run(ask.AssertScope(self.caller, namespace))
        _raise_if_blocked(admitted.violation)
        assert admitted.rule is not None
        return admitted.scope, admitted.rule

    def violations(
        self, namespace: str | None = None, since_hours: float | None = None
    ) -> list[Violation]:
        """List the violations that this agent acted in or is party to.

        Args:
            namespace: Only those of this namespace.
            since_hours: Only those of the last so many hours.

        Returns:
            The violations, oldest first, without what the agent may not see.
        """
        found: list[Violation] = []
        after = None
        while True:
            page = self._run(ask.OwnViolations(self.caller, namespace, since_hours, after))
            found += page.violations
            if (after := page.next) is None:
                return found

    def close_session(self) -> int:
        """End this handle's entries in namespaces that are scoped by session.

        Returns:
            How many entries were ended.
        """
        return self._run(ask.CloseSession(self.caller))

    def now(self) -> datetime:
        """Return the workspace's time, in UTC."""
        return self._run(ask.Now())

    def approvals(self, namespace: str | None = None) -> list[Approval]:
        """List the approvals that this agent has asked for.

        Args:
            namespace: A namespace whose default project and user stand in for ids that were left
                out. It does not filter the list.

        Returns:
            The approvals, pending or decided, oldest first.
        """
        return list(self._run(ask.OwnApprovals(self.caller, namespace)))

    def request_approval(self, text: str) -> Approval:
        """Ask a person for a decision.

        Args:
            text: What the person is asked to approve.

        Returns:
            The pending approval. Pass its `id` to `approval` to follow it.
        """
        return self._run(ask.RequestApproval(self.caller, text))

    def approval(self, approval_id: str, wait_sec: float = 0) -> Approval:
        """Look up one of this agent's approvals, and optionally wait for the decision.

        Args:
            approval_id: An approval's `id`, or a held write's `Receipt.approval_id`.
            wait_sec: The longest to wait while it is pending.

        Returns:
            The approval, which is still pending if the time ran out.

        Raises:
            InvalidInput: This agent has no such approval.
        """
        deadline = time.monotonic() + wait_sec
        while True:
            approval = self._run(ask.FindApproval(self.caller, approval_id))
            remaining = deadline - time.monotonic()
            if approval.status is not Status.PENDING or remaining <= 0:
                return approval
            time.sleep(min(0.2, remaining))


def commit(
    run: Callable[[ask.Commit], tuple[Written, ...]],
    read_versions: ReadVersions,
    writes: Sequence[Write],
    request_id: str | None,
) -> list[Receipt]:
    """Send a commit, note what its writers have now seen, and return the receipts."""
    answers = run(ask.Commit(tuple(writes), request_id))
    for write, answer in zip(writes, answers, strict=True):
        if write.fetched is not None and write.position and answer.outcome in LANDED:
            read_versions.note_write(write.caller, write.path, write.position)
    if len(answers) == 1 and (only := answers[0]).outcome is Outcome.OK and only.seen is None:
        return [receipt(only)]
    for write, answer in zip(writes, answers, strict=True):
        if answer.seen is not None:
            read_versions.note(write.caller, write.path, answer.seen, write.position)
        if answer.guarded is not None:
            read_versions.guarded.note(write.caller, answer.guarded, answer.missed)
    return receipts(writes, answers)


def _quoted_in(record: Record) -> list[Version]:
    """The values that a reader is given of a record, with all that its notice quotes."""
    was = [
        replace(r.replaced, value=values.encode([t for t, *_ in r.parts])) for r in record.remarks
    ]
    sides = (side for each in record.contradictions for side in (each.earlier, each.later))
    return [*record.claims, *was, *(replace(s.by, value=values.encode(s.text)) for s in sides)]


def _warn_of(record: Record) -> None:
    """A remark is routine, so it alone is no warning."""
    level = (
        logging.WARNING if record.contended or record.pending or record.suspicions else logging.INFO
    )
    if log.isEnabledFor(level) and (notice := current_entry(record).notice):
        log.log(level, "%s", notice)


def _raise_if_blocked(violation: Violation | None) -> None:
    if violation is not None and violation.action is Outcome.BLOCKED:
        raise Blocked(describe.line(violation), violation)


def _several(keys: Iterable[str]) -> Iterable[str]:
    if isinstance(keys, str):  # it would pass for a list of its letters
        raise InvalidInput("`keys` takes a list of keys, not one")
    return keys


def _keys_of(touched: ask.Touched) -> list[str]:
    _raise_if_blocked(touched.violation)
    return list(touched.keys)
