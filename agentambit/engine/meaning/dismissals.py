"""Pairs that a person has said do not conflict. They are known by their texts, under any keys."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

import msgspec

from agentambit.engine.context import Context, own_state
from agentambit.model import Address, Party, Record, Side, Subject
from agentambit.model.names import Scope, digest
from agentambit.model.values import NOTHING, Json
from agentambit.policy import erasure
from agentambit.stores import Change

NAMESPACE = "_dismissed"


def address_of(namespace: str, scope: Scope, one: str, other: str) -> Address:
    return Address(NAMESPACE, scope, digest(namespace, sorted((one, other))))


def is_dismissed(context: Context, namespace: str, scope: Scope, one: Side, other: Side) -> bool:
    return holds(context.store.load(address_of(namespace, scope, one.text, other.text)))


def holds(stored: Record | None) -> bool:
    return bool(stored and stored.head.value)


def saved(at: Address, stored: Record | None, parties: Sequence[Party], now: datetime) -> Change:
    """A dismissal holds no text: only whose the two were, for an erasure."""
    whose = [msgspec.structs.replace(party, json=NOTHING) for party in parties]
    return own_state(at, stored, Json(msgspec.json.encode(whose)), now)


def concerns(subject: Subject, stored: Record) -> bool:
    parties = msgspec.json.decode(stored.head.value, type=list[Party]) if stored.head.value else ()
    return any(erasure.covers(subject, each.path or "", each.scope, each) for each in parties)
