"""An entry's ledger: who added each of its statements, its vector, and whether it is judged."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec import Struct

from agentambit.engine.context import Context, own_state
from agentambit.errors import Damaged
from agentambit.model import Address, Record, Version
from agentambit.model.names import EXTERNAL, digest
from agentambit.model.statements import statements
from agentambit.model.values import NOTHING, Json
from agentambit.policy import lifecycle
from agentambit.stores import Change

NAMESPACE = "_meaning"
_MOST_LOADS = 64


class Line(Struct, frozen=True, array_like=True):
    origin: int
    """The version that added the statement, or 0 if that is too long ago to tell."""
    judged: bool = False
    vector: bytes = b""


class Ledger(Struct, frozen=True):
    namespace: str
    key: str
    cleared: int
    """The entry's, so that the ledger of a value that has ended does not pass for a new one's."""
    version: int = 0
    embedder: str | None = None
    lines: dict[str, Line] = {}
    """By fingerprint."""
    authors: dict[int, Version] = {}
    """The lines' origins without their values, since `keep_versions` may drop those versions."""


_decode = msgspec.json.Decoder(Ledger).decode


def address_of(entry: Address) -> Address:
    return Address(NAMESPACE, entry.scope, digest(entry.namespace, entry.key))


def held_in(stored: object) -> Ledger | None:
    """The ledger in a stored record. One that cannot be read is made again."""
    with suppress(msgspec.DecodeError):
        return _decode(stored.head.value) if isinstance(stored, Record) else None
    return None


def of(record: Record, stored: object) -> Ledger:
    """An entry's ledger, given what is stored at its address."""
    found = held_in(stored)
    if found and found.cleared == record.cleared and found.version <= record.head.version:
        return found
    return Ledger(record.address.namespace, record.address.key, record.cleared)


def load(context: Context, record: Record) -> Ledger:
    with suppress(Damaged):
        return of(record, context.store.load(address_of(record.address)))
    return of(record, None)


def saved(at: Address, stored: Record | None, ledger: Ledger | None, now: datetime) -> list[Change]:
    """The change, if any, that stores a ledger, or removes one."""
    if ledger is None:
        is_there = stored is not None and not stored.retired
        return [Change(lifecycle.retired(stored, now), reset=True)] if stored and is_there else []
    value = Json(msgspec.json.encode(ledger))
    return [] if held_in(stored) == ledger else [own_state(at, stored, value, now)]


def origins(
    context: Context, record: Record, ledger: Ledger, wanted: Collection[str]
) -> dict[str, int]:
    """The version that added each of some statements. Those that the ledger lacks are bisected."""
    found = {each: ledger.lines[each].origin if each in ledger.lines else 0 for each in wanted}
    unknown = [each for each in wanted if each not in ledger.lines]
    spans = [(max(ledger.version, record.cleared), record.head.version, unknown)]
    loads = 0
    while spans:
        lacking, having, some = spans.pop()  # the newest first
        if having - lacking <= 1:
            found |= dict.fromkeys(some, having)
        elif some and (loads := loads + 1) <= _MOST_LOADS:
            middle = (lacking + having) // 2
            if version := _version(context, record, middle):
                there = statements(version.value)
                spans.append((lacking, middle, [each for each in some if each in there]))
                spans.append((middle, having, [each for each in some if each not in there]))
    return found


def author(context: Context, record: Record, ledger: Ledger, origin: int) -> Version:
    """The version that an origin names, without its value."""
    version = ledger.authors.get(origin) or (_version(context, record, origin) if origin else None)
    if version is None:
        return Version(EXTERNAL, version=record.cleared + 1, written_at=record.created_at)
    return msgspec.structs.replace(version, value=NOTHING, own_copy=NOTHING, reason=None)


def _version(context: Context, record: Record, number: int) -> Version | None:
    if number == record.head.version:
        return record.head
    with suppress(Damaged):
        return next(iter(context.store.versions(record.address, number - 1, number)), None)
    return None
