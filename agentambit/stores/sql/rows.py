"""Converting structs to database rows and back."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from agentambit.errors import Damaged
from agentambit.model import Archived, Event, Record, Version, Violation
from agentambit.stores import Batch, Change

T = TypeVar("T")
SqlRow = tuple[Any, ...]
"""Text arrives as bytes, and a number as anything that `int` accepts."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MALFORMED = (msgspec.MsgspecError, UnicodeDecodeError, TypeError)
_MICROSECOND = timedelta(microseconds=1)

encode = msgspec.json.Encoder().encode
decode_event = msgspec.json.Decoder(Event).decode


def _parser(struct: type[T], what: str) -> Callable[[bytes, str], T]:
    decode = msgspec.json.Decoder(struct).decode

    def parse(body: bytes, name: str) -> T:
        try:
            return decode(body)
        except MALFORMED:
            raise Damaged(f"the database's row for {what} {name!r} is damaged") from None

    return parse


parse_record = _parser(Record, "the entry")
parse_version = _parser(Version, "a version of")
parse_event = _parser(Event, "an event of the request")
parse_violation = _parser(Violation, "the violation")
parse_archived = _parser(Archived, "the archived entry")


def text(struct: object) -> str:
    return encode(struct).decode()


def micros(time: datetime) -> int:
    return (time - EPOCH) // _MICROSECOND


def fingerprint(*parts: object) -> str:
    """A short stand-in for names that may be too long for an index."""
    return blake2b(encode(parts), digest_size=16).hexdigest()


def plain_write(batch: Batch) -> tuple[Record, Event] | None:
    """The record and event of a batch that adds one version to one key, and nothing else."""
    if len(batch.changes) != 1 or len(batch.events) != 1 or batch.violations or batch.archived:
        return None
    [change], [event] = batch.changes, batch.events
    if change.reset or len(change.versions) != 1 or event.cursor:
        return None
    return None if edits_in_place(batch) else (change.record, event)


def edits_in_place(batch: Batch) -> bool:
    """Whether a batch replaces or trims versions, or drops violations."""
    return bool(batch.dropped_violations) or any(c.replaced or c.trim for c in batch.changes)


def added_versions(change: Change) -> list[Version]:
    """The versions that a change adds, less those that it also trims."""
    oldest = change.record.kept_from if change.trim else 0
    return [version for version in change.versions if version.version >= oldest]


def record_row(record: Record) -> SqlRow:
    """namespace, scope, key, written_at, expires_at, has_value, disputed, retired, body"""
    head, ends = record.head, record.expires_at
    return (
        *record.address,
        micros(head.written_at),
        ends and micros(ends),
        1 if head.value else 0,  # SQLite's driver binds a bool slowly
        1 if record.disputed else 0,
        1 if record.retired else 0,
        encode(record),  # as bytes: decoding a large one would cost more than storing it
    )


def event_row(event: Event) -> SqlRow:
    """request, body"""
    return event.request, text(event if event.cursor is None else replace(event, cursor=None))


def violation_row(violation: Violation) -> SqlRow:
    """id, at, body"""
    return violation.id, micros(violation.at), text(violation)


def archived_row(item: Archived) -> SqlRow:
    """id, body"""
    return fingerprint(item.record.address, item.record.head.version), text(item)
