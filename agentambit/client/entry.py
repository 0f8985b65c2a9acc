"""What a handle returns: entries, the disputes on them, and receipts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from agentambit._util.caching import Cache
from agentambit.client.notices import notice
from agentambit.errors import Blocked, VersionConflict
from agentambit.model import (
    ERASED,
    Address,
    Contradiction,
    Identity,
    Kind,
    Outcome,
    Record,
    Suspicion,
    Version,
    Violation,
    describe,
)
from agentambit.model.disputes import open_differences
from agentambit.model.excerpts import excerpts
from agentambit.model.names import Scope, split_path
from agentambit.model.parts import differences
from agentambit.model.requests import Found, Write, Written
from agentambit.model.values import decode, encode, quote

_MOST_PARTS = 100
_Description = tuple[Record, str | None, tuple[str, ...], tuple[Version, ...], list[str]]
"""A record with its notice, the agents that claim its value, its rival claims and their parts."""
_described: Cache[int, _Description] = Cache(
    16 << 20, lambda each: 4000 + len(each[0].head.value) + sum(len(c.value) for c in each[3])
)
"""By `id`, since stores hand out one object until a record changes. Each keeps its record alive."""


class Claim(Struct, frozen=True):
    """One writer's side of a dispute."""

    agent_id: str
    value: Any
    version: int
    written_at: datetime
    session_id: str | None = None


class Dispute(Struct, frozen=True):
    """The competing claims on a key that agents disagree about."""

    claims: list[Claim]
    """Oldest first. The last is the stored value."""
    parts: list[str] = []
    """Where they still differ, such as `limits.max_position` or `content, line 41`.

    An empty string stands for the whole value. At most 100 are listed.
    """
    edited_since: bool = False
    """The last claim is no side in the dispute: it changed other parts than these."""

    def excerpts(self) -> list[str]:
        """Each claim's value as one line of quoted text, in which what sets it apart shows."""
        values = [encode(claim.value) for claim in self.claims]
        if not self.edited_since:
            return excerpts(values)
        *others, last, _ = (claim.value for claim in self.claims)
        among = [[d for d in differences(each, last) if d.place in self.parts] for each in others]
        return [*excerpts(values[:-1], among, whole=False), excerpts(values[-2:], whole=False)[-1]]


class Entry(Struct, frozen=True):
    """One version of a key. The value is the reader's own copy."""

    namespace: str
    key: str
    value: Any
    version: int
    agent_id: str
    """With the three ids that follow, who wrote this version."""
    session_id: str | None
    project_id: str | None
    user_id: str | None
    written_at: datetime
    kind: Kind
    reason: str | None = None
    """Why it was written, if its writer said."""
    scope: Scope = ""
    """Whose copy of the key this is. It is empty in a shared namespace."""
    dispute: Dispute | None = None
    """Set while agents disagree about the key.

    Like the fields below, only on the newest version.
    """
    notice: str | None = None
    """A few lines for a prompt, about any dispute, remark, contradiction, retraction or hold."""
    claimed_by: tuple[str, ...] = ()
    """The agents whose latest write is this value."""
    created_at: datetime | None = None
    """When the key got its first value since any delete or expiry."""
    expires_at: datetime | None = None
    """When the entry's own lifetime ends. It does not reflect `retention_days`."""
    annotations: dict[str, Any] = {}
    """Data kept beside the value, such as scores. See `Agent.annotate`."""
    pending: tuple[str, ...] = ()
    """Ids of the approvals that held writes to this key wait for."""
    contradictions: tuple[Contradiction, ...] = ()
    """Under `compare: meaning`, the statements that contradict one of this value's."""
    created_version: int | None = None
    """The version that was written at `created_at`."""
    suspicions: tuple[Suspicion, ...] = ()
    """One for each retraction of something that this value was built on."""
    retracted: str | None = None
    """In a history, the id of the retraction that has taken this version back.

    A log that is read as one value has it too, if its last change was that retraction.
    """

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.key}"

    @property
    def deleted(self) -> bool:
        return self.kind is Kind.DELETE

    @property
    def erased(self) -> bool:
        """Whether this version's value has been erased. Unless it is in a log, it is `deleted`."""
        return self.reason == ERASED and self.value is None


class Page(Struct, frozen=True):
    """Part of a listing. Iterating gives its entries."""

    entries: list[Entry]
    next: str | None = None
    """Pass this as `after` for the following page. None at the end."""
    withheld: tuple[str, ...] = ()
    """Disputed keys left out under `on_contested_read: block`."""
    damaged: tuple[str, ...] = ()
    """Keys left out because they cannot be read."""

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Receipt(Struct, frozen=True):
    """The result of a write. Falsy when nothing landed: held, spooled, or nothing to delete."""

    version: int | None
    """The version that the write made, or None if nothing landed."""
    violation: Violation | None = None
    """The rule that the write broke, if one was recorded."""
    outcome: Outcome | None = Outcome.OK
    """None when the write is in the SDK's spool."""
    readers: tuple[Identity, ...] = ()
    """After `resolve`: the sessions that read a losing claim, and may need to be run again."""
    merged: bool = False
    """Whether another writer's change was combined with this one."""

    def __bool__(self) -> bool:
        return self.version is not None

    @property
    def approval_id(self) -> str | None:
        """The id of the approval to wait for, if the write was held."""
        return self.violation.id if self.violation and self.outcome is Outcome.HELD else None


def past_entry(address: Address, v: Version) -> Entry:
    """Make the entry for one version, without the record's dispute or annotations."""
    namespace, scope, key = address
    value = decode(v.value) if v.value else None
    return Entry(
        namespace, key, value, v.version, v.agent_id, v.session_id, v.project_id, v.user_id,
        v.written_at, v.kind, v.reason, scope, retracted=v.retracted,
    )  # fmt: skip


def current_entry(record: Record) -> Entry:
    """Make the entry for a record's newest version."""
    namespace, scope, key = record.address
    v = record.head
    dispute = told = None
    claimed_by: tuple[str, ...] = (v.agent_id,)
    has_news = record.pending or record.remarks or record.contradictions or record.suspicions
    if has_news or record.earlier_claims:
        _, told, claimed_by, claims, parts = _described.get(id(record)) or _describe(record)
        if claims:
            dispute = Dispute(list(map(_claim, claims)), list(parts), record.left_open)
    return Entry(
        namespace, key, decode(v.value) if v.value else None, v.version,
        v.agent_id, v.session_id, v.project_id, v.user_id, v.written_at, v.kind, v.reason, scope,
        dispute, told, claimed_by,
        record.created_at, record.expires_at,
        decode(record.annotations) if record.annotations else {}, record.pending,
        record.contradictions,
        record.cleared + 1 if v.value else None,
        record.suspicions, v.retracted,
    )  # fmt: skip


def _describe(record: Record) -> _Description:
    agreeing = (claim.agent_id for claim in record.earlier_claims if not claim.value)
    claimed_by = tuple(dict.fromkeys((*agreeing, record.head.agent_id)))
    claims, still_open = (record.claims, open_differences(record)) if record.disputed else ((), [])
    places = dict.fromkeys(d.place for found in still_open for d in found[:_MOST_PARTS])
    told = notice(record, still_open)
    return _described.put(id(record), (record, told, claimed_by, claims, [*places][:_MOST_PARTS]))


def entries_in(found: Found) -> list[Entry]:
    """The versions that a read was given, oldest first."""
    if found.record is None or not found.versions:
        return []
    record = found.record
    entries = [past_entry(record.address, version) for version in found.versions]
    if entries[-1].version == record.head.version:
        entries[-1] = current_entry(record)
    return entries


def _claim(v: Version) -> Claim:
    return Claim(v.agent_id, decode(v.value), v.version, v.written_at, v.session_id)


def receipts(writes: Sequence[Write], answers: Sequence[Written]) -> list[Receipt]:
    """A receipt for each write of a commit. Raises if the commit was refused."""
    outcome = answers[0].outcome if answers else None  # a refusal's is shared by all
    if outcome in (Outcome.BLOCKED, Outcome.CONFLICT):
        raise _refusal(writes, answers)
    if outcome is Outcome.HELD:
        cause = next(a.violation for a in answers if a.violation and a.violation.action is outcome)
        return [Receipt(None, cause, outcome) for _ in answers]
    return list(map(receipt, answers))


def receipt(answer: Written) -> Receipt:
    return Receipt(
        answer.version or None, answer.violation, answer.outcome, answer.readers, answer.merged
    )


def _refusal(writes: Sequence[Write], answers: Sequence[Written]) -> Exception:
    """Make the error for a refused commit, from the write that is most to blame."""

    def blame(pair: tuple[Write, Written]) -> tuple[bool, bool, bool]:
        write, answer = pair
        mismatch = not {write.expected_version, write.made_from} <= {None, answer.version}
        return answer.violation is not None, bool(answer.missed), mismatch

    write, answer = max(zip(writes, answers, strict=True), key=blame)
    namespace, key = split_path(write.path)
    missed = [past_entry(Address(namespace, "", key), version) for version in answer.missed]
    if answer.violation is not None:
        return Blocked(describe.line(answer.violation), answer.violation, missed)
    state = f"is at version {answer.version}" if answer.version else "does not exist"
    expected = write.made_from if write.expected_version is None else write.expected_version
    message = f"{quote(write.path)} {state}, and version {expected} was expected"
    return VersionConflict(message, answer.version, missed)
