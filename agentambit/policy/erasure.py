"""What an erasure removes from an entry, a violation or an approval."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.model import (
    ERASED,
    Approval,
    Identity,
    Kind,
    Origin,
    Party,
    Record,
    Subject,
    Version,
    Violation,
)
from agentambit.model.config import OWNER_NOTE, NamespaceKind, Rule
from agentambit.model.names import MIRRORED, SHADOWED, Scope, scope_ids
from agentambit.model.values import NOTHING, NULL, decode, encode
from agentambit.policy import annotators

_OWNER_NOTE = encode(OWNER_NOTE)


def owns(subject: Subject, path: str, scope: Scope | None) -> bool:
    """Whether everything at this place is the subject's, whoever wrote it."""
    ids = scope_ids(scope or "")
    return (
        subject.path in (None, path)
        and subject.user_id in (None, ids.get("user"))
        and subject.project_id in (None, ids.get("project"))
    )


def covers(subject: Subject, path: str, scope: Scope | None, author: Identity) -> bool:
    """Whether a value is the subject's, by where it is or by whom it was written for."""
    origins = author.origins if isinstance(author, Version | Party) else ()
    owners: tuple[Identity | Origin, ...] = (author, *origins)
    return owns(subject, path, scope) or (
        subject.path in (None, path)
        and any(
            subject.user_id in (None, owner.user_id)
            and subject.project_id in (None, owner.project_id)
            for owner in owners
        )
    )


def blanked(version: Version) -> Version:
    """Copy a version without its value.

    A log's item stays an item, so that the others in that log are still there.
    """
    if version.kind is Kind.APPEND:
        return replace(version, value=NULL, reason=ERASED)
    return replace(version, value=NOTHING, own_copy=NOTHING, kind=Kind.DELETE, reason=ERASED)


class Remains(NamedTuple):
    """What an erasure leaves of an entry."""

    record: Record
    blanked: tuple[Version, ...]
    """The subject's versions, without their values."""
    others: bool
    """Whether anyone else's value is left in the history."""


def from_entry(subject: Subject, record: Record, versions: Iterable[Version]) -> Remains:
    """Take the subject's values from a record and its versions, which are gone through once."""
    path, scope = record.address.path, record.address.scope

    def is_theirs(author: Identity) -> bool:
        return covers(subject, path, scope, author)

    def goes(version: Version) -> bool:
        return bool(version.value or version.reason) and not version.erased and is_theirs(version)

    emptied, others = [], False
    for version in versions:
        if goes(version):
            emptied.append(blanked(version))
        elif version.value and not version.erased:
            others = True
    claims = tuple(c for c in record.earlier_claims if not is_theirs(c))
    if record.left_open and len(claims) < len(record.earlier_claims):
        claims = ()  # what the others still disagree about was known only beside it
    # A remark's excerpt shows a little of the value that followed, too.
    remarks = tuple(r for r in record.remarks if not (is_theirs(r.by) or is_theirs(r.replaced)))
    left_open = record.left_open and bool(claims) and not goes(record.head)
    record = replace(record, earlier_claims=claims, remarks=remarks, left_open=left_open)
    record = annotators.without(record, is_theirs, unsigned_go=bool(emptied))
    if goes(record.head):
        head = blanked(record.head)
        record = replace(
            record,
            head=head,
            cleared=record.cleared if head.value else head.version,
            earlier_claims=(),
            annotations=NOTHING,
            annotators=(),
            remarks=(),
            suspicions=record.suspicions if head.value else (),
        )
    return Remains(record, tuple(emptied), others)


def tombstone(subject: Subject, left: Remains, by: Identity, now: datetime) -> Record | None:
    """All that a live store keeps of an entry, if that was wholly the subject's."""
    address, number = left.record.address, left.record.head.version + 1
    if not ((left.blanked and not left.others) or owns(subject, address.path, address.scope)):
        return None
    stub = Version(*by.ids, version=number, written_at=now, kind=Kind.DELETE, reason=ERASED)
    return Record(address, stub, now, cleared=number, retired=True)


def is_exempt(rule: Rule | None, record: Record) -> bool:
    """Whether a record only says who owns a row. Losing that would hand the row to anyone."""
    return bool(rule and rule.kind is NamespaceKind.OWNERS) and record.head.value == _OWNER_NOTE


def is_shadow_copy(record: Record, now: datetime) -> bool:
    """Whether the app's store holds the value in a row that no purge can reach yet."""
    head, ends = record.head, record.expires_at
    if head.reason != SHADOWED or not head.value or (ends and ends <= now):
        return False
    return not (record.annotations and MIRRORED in decode(record.annotations))


def from_violation(subject: Subject, violation: Violation) -> Violation:
    parties = tuple(
        replace(party, json=NOTHING, cut=False, erased=True)
        if party.json and covers(subject, party.path or violation.path, party.scope, party)
        else party
        for party in violation.parties
    )
    return replace(violation, parties=parties)


def from_approval(subject: Subject, approval: Approval) -> Approval:
    writes = tuple(
        replace(write, attempt=blanked(write.attempt), annotations=NOTHING)
        if covers(subject, write.address.path, write.address.scope, write.attempt)
        else write
        for write in approval.writes
    )
    if writes != approval.writes or (not writes and covers(subject, "", None, approval)):
        return replace(approval, writes=writes, text=f"({ERASED})", note=None)
    return approval
