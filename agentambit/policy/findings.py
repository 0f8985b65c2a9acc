"""Findings: the violations that a decision calls for, before the engine gives them ids."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agentambit.model import (
    Identity,
    Kind,
    Outcome,
    Party,
    Reason,
    Repeats,
    Role,
    Version,
    Violation,
    ViolationType,
)
from agentambit.model.names import Scope, digest
from agentambit.model.values import NOTHING, Json
from agentambit.policy.scope import Membership

_MOST_PROJECTS = 1000


class Finding(Struct, frozen=True):
    """A broken rule. The party that acted comes last."""

    type: ViolationType
    reason: Reason
    action: Outcome
    parties: tuple[Party, ...]
    once: tuple[object, ...] | None = None
    """Findings of one type and action with equal `once` are recorded as one violation."""
    counted: bool = False
    """Those after the first are counted on it."""


def outsider(who: Membership, role: Role, now: datetime) -> Finding:
    """The finding for a caller that is not a member of the namespace."""
    parties = (actor(who, role, now),)
    return Finding(ViolationType.ACCESS, Reason.NOT_A_MEMBER, Outcome.BLOCKED, parties)


def actor(who: Membership, role: Role, now: datetime, **details: Any) -> Party:
    """The caller, as a party."""
    return party(who.caller, role, now, who.scope, **details)


def author(version: Version, scope: Scope, value: Json = NOTHING, path: str | None = None) -> Party:
    """The writer of a version, as a party. It quotes only the `value` given."""
    details: dict[str, Any] = {"version": version.version, "json": value, "path": path}
    if value:
        details["origins"] = version.origins
    elif version.kind is Kind.DELETE:
        details["erased" if version.erased else "deleted"] = True
    return party(version, Role.WRITER, version.written_at, scope, **details)


def party(who: Identity, role: Role, at: datetime, scope: Scope, **details: Any) -> Party:
    return Party(*who.ids, role=role, at=at, scope=scope, **details)


def with_repeat(violation: Violation, project_id: str | None, at: datetime) -> Violation:
    """A violation with one more repeat counted on it."""
    before = violation.repeats or Repeats(0, at, ())
    tags = tuple(dict.fromkeys((*before.project_tags, digest(project_id)[:8])))[:_MOST_PROJECTS]
    return replace(violation, repeats=Repeats(before.count + 1, at, tags))
