"""The briefing, the sleep cycle and the graph explorer, for operators."""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from agentambit.knowledge import (
    Consolidated,
    Recalled,
    briefing,
    consolidate,
    exploring,
    facts,
    layout,
)
from agentambit.knowledge.briefing import Briefing, Issued
from agentambit.knowledge.exploring import Profile
from agentambit.model.values import decode
from agentambit.server.endpoints import Call
from agentambit.server.failures import NotFound
from agentambit.server.routing import Server


def add_to(server: Server) -> None:
    server.route("GET", "/briefing/issued", read_issued_briefing)
    server.route("POST", "/briefing/trigger", trigger_briefing)
    server.route("POST", "/consolidation/trigger", trigger_consolidation)
    server.route("GET", "/graph/neighbourhood", read_neighbourhood)
    server.route("GET", "/graph/entity", read_entity)


class ConsolidationQuery(Struct, forbid_unknown_fields=True):
    namespace: str | None = None
    dry_run: bool = False


class NeighbourhoodQuery(Struct, forbid_unknown_fields=True):
    namespace: str
    scope: str = ""
    q: str = ""
    limit: Annotated[int, Meta(ge=1, le=200)] = 40


class EntityQuery(Struct, forbid_unknown_fields=True):
    namespace: str
    name: str
    scope: str = ""


class HeldChange(Struct):
    """A write to one of an entity's properties that waits for a person."""

    approval_id: str
    agent_id: str
    property: str
    value: Any
    deleted: bool


class EntityProfile(Profile, frozen=True):
    paths: dict[str, str]
    """Each property's entry."""
    held: list[HeldChange]


def read_issued_briefing(call: Call) -> Issued:
    """Read the text of the briefing that was last issued, by the scheduler or by a trigger."""
    issued = briefing.last_issued(call.workspace)
    if issued is None:
        raise NotFound("no briefing has been issued in the last two days")
    return issued


def trigger_briefing(call: Call) -> Briefing:
    """Issue a briefing now."""
    return briefing.issue(call.workspace)


def trigger_consolidation(call: Call, query: ConsolidationQuery) -> list[Consolidated]:
    """Run the sleep cycle now, and answer when it is done."""
    return consolidate(call.workspace, query.namespace, dry_run=query.dry_run)


def read_neighbourhood(call: Call, query: NeighbourhoodQuery) -> Recalled:
    """List up to `limit` entities of a scope, around those that `q` finds or the most important."""
    call.workspace.config.rule(query.namespace)
    viewer = call.workspace.operator(call.bearer.token.name, query.scope, session_id="console")
    return exploring.neighbourhood(viewer, query.namespace, query.q, query.limit)


def read_entity(call: Call, query: EntityQuery) -> EntityProfile:
    """Read one entity, with its relations, episodes and held changes."""
    namespace, ws = query.namespace, call.workspace
    ws.config.rule(namespace)
    viewer = ws.operator(call.bearer.token.name, query.scope, session_id="console")
    if (found := exploring.profile(viewer, namespace, query.name)) is None:
        raise NotFound("this graph has no such entity")
    slug, held = layout.slug(query.name), []
    for approval in ws.approvals():
        for write in approval.writes:
            *place, key = write.address
            if place == [namespace, query.scope] and key.startswith(f"{layout.PROPERTIES}{slug}/"):
                json, name = write.attempt.value, layout.property_of(key)
                value = facts.value_of(key, decode(json)) if json else None
                held.append(HeldChange(approval.id, approval.agent_id, name, value, not json))
    names = ("kind", *found.entity.properties)
    paths = {name: f"{namespace}/{layout.property_key(slug, name)}" for name in names}
    return EntityProfile(**structs.asdict(found), paths=paths, held=held)
