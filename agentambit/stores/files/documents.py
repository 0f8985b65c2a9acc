"""Entries, histories, archived entries and violations, to and from their files' text."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentambit.errors import Damaged, InvalidInput
from agentambit.model import (
    ID_NAMES,
    Address,
    Annotator,
    Archived,
    Contradiction,
    Ids,
    Kind,
    LastWrite,
    Party,
    Record,
    Remark,
    Suspicion,
    Version,
    Violation,
)
from agentambit.model.values import NOTHING, NULL, Json, decode
from agentambit.stores.files import lines
from agentambit.stores.files.lines import Fields

_HISTORY = b"history:\n"
ITEM = b"  - version: "
_HISTORY_FROM = re.compile(rb"\nhistory_from: (\d{1,18})")
_VALUE_CHECKSUM = re.compile(rb"^value_checksum: (v(\d{1,18})-\w+)", re.MULTILINE)
_WORTH_REUSING = 4096
_CHECKSUM_SIZE = len(b'checksum: "00000000"\n')


class _State(Struct):
    """The fields of an entry that are not its head's."""

    created_at: datetime | None = None
    cleared: int = 0
    expires_at: datetime | None = None
    archived_at: datetime | None = None
    retired: bool = False
    left_open: bool = False
    remarks: tuple[Remark, ...] = ()
    mixed_from: int = 0
    kept_from: int = 0
    annotators: tuple[Annotator, ...] = ()
    expired_by: datetime | None = None
    contradictions: tuple[Contradiction, ...] = ()
    last_writes: tuple[LastWrite, ...] = ()
    restated_from: int = 0
    suspicions: tuple[Suspicion, ...] = ()


@lru_cache(maxsize=4096)
def _ids(ids: Ids, indent: bytes) -> bytes:
    return lines.render(zip(map(str.encode, ID_NAMES), ids, strict=True), indent, indent)


def _provenance(version: Version, indent: bytes) -> bytes:
    occasion = (
        (b"written_at", version.written_at),
        (b"kind", None if version.kind is Kind.SET else version.kind.value),
        (b"reason", version.reason),
        (b"spooled_at", version.spooled_at),
        (b"position", version.position),
        (b"built_on", version.built_on),
        (b"own_copy", version.own_copy or None),
        (b"origins", version.origins or None),
        (b"retracted", version.retracted),
        (b"restores", version.restores),
    )
    return _ids(version.ids, indent) + lines.render(occasion, indent, indent)


def render_version(version: Version, entry: bytes = b"") -> bytes:
    """Render a version. The text of an `entry` that it heads spares rendering a long value anew."""
    value: Json | bytes = version.value
    if len(value) > _WORTH_REUSING and intact(entry):
        checksum = _VALUE_CHECKSUM.search(entry, entry.find(b"\nvalue_checksum: "))
        if checksum and checksum[1].decode() == _value_checksum(version):
            value = entry.partition(b"\ncurrent_value: ")[2].partition(b"\n")[0]
    first = (b"version", version.version), (b"value", value or None)
    return lines.render_item(first) + _provenance(version, lines.INDENT)


def render_entry(
    record: Record,
    history: Sequence[bytes],
    archived_at: datetime | None = None,
    history_from: int | None = None,
) -> bytes:
    """Render an entry's file.

    `history` holds rendered versions, newest first. `history_from` is the oldest version in the
    history files, by which their loss is noticed.
    """
    (namespace, scope, key), head = record.address, record.head
    naming = (
        (b"key", key),
        (b"namespace", namespace),
        (b"policy", "isolated" if scope else "shared"),
        (b"scope", scope or None),
        (b"current_value", head.value or NULL),
        (b"current_version", head.version),
    )
    state = (
        (b"created_at", record.created_at),
        (b"cleared", record.cleared or None),
        (b"expires_at", record.expires_at),
        (b"archived_at", archived_at),
        (b"retired", record.retired or None),
        (b"disputed", record.disputed or None),
        (b"left_open", record.left_open or None),
        (b"remarks", record.remarks or None),
        (b"mixed_from", record.mixed_from or None),
        (b"kept_from", record.kept_from or None),
        (b"history_from", history_from),
        (b"pending", record.pending or None),
        (b"annotations", record.annotations or None),
        (b"annotators", record.annotators or None),
        (b"expired_by", record.expired_by),
        (b"contradictions", record.contradictions or None),
        (b"last_writes", record.last_writes or None),
        (b"restated_from", record.restated_from or None),
        (b"suspicions", record.suspicions or None),
        (b"value_checksum", _value_checksum(head)),
    )
    parts = [lines.render(naming), _provenance(head, b""), lines.render(state)]
    if record.earlier_claims:
        parts += b"claims:\n", *map(render_version, record.earlier_claims)
    parts += (_HISTORY, *history) if history else (b"history: []\n",)
    text = b"".join(parts)
    return text + _checksum(text)


def _checksum(text: bytes | memoryview) -> bytes:
    return b'checksum: "%08x"\n' % zlib.crc32(text)


def checksum_line(text: bytes) -> bytes:
    """An intact entry's last line, without its ending."""
    return text[-_CHECKSUM_SIZE:-1]


def _value_checksum(head: Version) -> str:
    return f"v{head.version}-{zlib.crc32(head.value):08x}"


def has_another_value(text: bytes, head: Version) -> bool:
    """Whether an edited file was Ambit's, and has its version number but perhaps not its value."""
    if found := _VALUE_CHECKSUM.search(text):
        return int(found[2]) == head.version and found[1].decode() != _value_checksum(head)
    return b"\nchecksum: " in text  # format 1 cannot tell which field was changed


def intact(text: bytes) -> bool:
    """Whether this is exactly what Ambit wrote."""
    return text[-_CHECKSUM_SIZE:] == _checksum(memoryview(text)[:-_CHECKSUM_SIZE])


def _split(text: bytes) -> tuple[bytes, bytes]:
    """An intact entry's own fields, and its history's items."""
    start = text.find(b"\nhistory:") + 1
    items = text[start + len(_HISTORY) : -_CHECKSUM_SIZE]
    return text[:start], items if text.startswith(_HISTORY, start) else b""


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (InvalidInput, msgspec.ValidationError, RecursionError) as error:
        problem = str(error).replace("Object missing required field", "it has no")
        raise Damaged(f"{path} is damaged: {problem}") from None


def parse_entry(text: bytes, path: str, by_name: Address) -> Record:
    """Parse an entry's file. `by_name` supplies what a hand-written one leaves out."""
    with _reading(path):
        return _record(lines.parse(_split(text)[0] if intact(text) else text), by_name)[0]


def recent_history(text: bytes, path: str) -> list[bytes]:
    """The rendered versions that an entry file holds below its head, newest first."""
    if intact(text):
        return items_of(_split(text)[1])
    with _reading(path):
        versions = map(_version, lines.parse(text).get("history", ()))
        newest_first = sorted(versions, key=lambda version: -version.version)
        return [render_version(version) for version in newest_first]


def items_of(text: bytes) -> list[bytes]:
    """Split rendered versions apart."""
    return [ITEM + item + b"\n" for item in (b"\n" + text[:-1]).split(b"\n" + ITEM)[1:]]


def history_from(text: bytes) -> int | None:
    """The oldest version in the history files, if the entry's file says."""
    found = _HISTORY_FROM.match(text, text.find(b"\nhistory_from: "))
    return int(found[1]) if found else None


def number_of(item: bytes) -> int:
    return int(item[len(ITEM) : item.index(b"\n")])


def start_of(number: int) -> bytes:
    """How the rendered version with this number begins."""
    return b"%s%d\n" % (ITEM, number)


def parse_versions(text: bytes, path: str) -> list[Version]:
    with _reading(path):
        return [_version(fields) for fields in lines.parse(text, "history")["history"]]


def render_archived(item: Archived) -> bytes:
    earlier = [v for v in reversed(item.versions) if v.version < item.record.head.version]
    return render_entry(item.record, [render_version(v) for v in earlier], item.archived_at)


def parse_archived(text: bytes, path: str) -> Archived:
    with _reading(path):
        fields = lines.parse(text.replace(b"\nhistory: []\n", b"\n"))
        record, state = _record(fields, Address("", "", ""))
        earlier = [_version(each) for each in reversed(fields.get("history", ()))]
        archived_at = _in_utc(state.archived_at or record.head.written_at)
        return Archived(record, (*earlier, record.head), archived_at)


def _record(fields: Fields, by_name: Address) -> tuple[Record, _State]:
    for required in ("current_value", "current_version"):
        if required not in fields:
            raise InvalidInput(f"it has no `{required}`")
    value = NOTHING if fields.get("kind") == Kind.DELETE else fields["current_value"]
    head = _version(fields | {"value": value, "version": fields["current_version"]})
    state = msgspec.convert(_decoded(fields), _State, strict=False)
    pending = fields.get("pending")
    annotations = fields.get("annotations", NOTHING)
    if annotations:
        msgspec.json.decode(annotations, type=dict[str, Json])
    record = Record(
        Address(*map(fields.get, Address._fields, by_name)),
        head,
        _in_utc(state.created_at or head.written_at),
        tuple(map(_version, fields.get("claims", ()))),
        state.cleared if value else head.version,
        state.expires_at and _in_utc(state.expires_at),
        annotations,
        msgspec.json.decode(pending, type=tuple[str, ...]) if pending else (),
        state.retired,
        state.left_open and len(fields.get("claims", ())) > 1,
        state.remarks,
        state.mixed_from,
        state.kept_from,
        annotators=state.annotators,
        expired_by=state.expired_by and _in_utc(state.expired_by),
        contradictions=state.contradictions,
        last_writes=state.last_writes,
        restated_from=state.restated_from,
        suspicions=state.suspicions,
    )
    return record, state


def _decoded(fields: Fields) -> Fields:
    nested = {name: decode(fields[name]) for name in lines.STRUCT_FIELDS if name in fields}
    return fields | nested if nested else fields


def _version(fields: Fields) -> Version:
    version = msgspec.convert(_decoded(fields), Version, strict=False)
    if version.version < 1:
        raise InvalidInput("version numbers start at 1")
    if version.written_at.tzinfo is UTC:
        return version
    return replace(version, written_at=_in_utc(version.written_at))


def _in_utc(time: datetime) -> datetime:
    """Convert a time to UTC, which is what YAML takes a time without a zone to be."""
    return time.replace(tzinfo=UTC) if time.tzinfo is None else time.astimezone(UTC)


def render_violation(violation: Violation, extra: Mapping[str, object]) -> bytes:
    fields = msgspec.structs.asdict(violation)
    del fields["parties"]
    fields["shadow"] = violation.shadow or None
    fields |= extra
    text = lines.render((name.encode(), value) for name, value in fields.items())
    return text + b"parties:\n" + b"".join(map(_render_party, violation.parties))


def _render_party(party: Party) -> bytes:
    role = lines.render_item([(b"role", party.role.value)])
    details = (
        (b"at", party.at),
        (b"version", party.version),
        (b"scope", party.scope),
        (b"path", party.path),
        (b"value", party.json or None),
        (b"cut", party.cut or None),
        (b"deleted", party.deleted or None),
        (b"erased", party.erased or None),
        (b"origins", party.origins or None),
    )
    return role + _ids(party.ids, lines.INDENT) + lines.render(details, lines.INDENT, lines.INDENT)


def parse_violation(text: bytes, path: str) -> Violation:
    with _reading(path):
        fields: dict[str, Any] = {"key": None} | _decoded(lines.parse(text))
        if "parties" in fields:
            fields["parties"] = [_decoded(party) for party in fields["parties"]]
        return msgspec.convert(fields, Violation, strict=False)
