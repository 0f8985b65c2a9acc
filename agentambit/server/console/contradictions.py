"""Contradictions as the list of disputes shows them."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct

from agentambit.model import Side
from agentambit.model.names import Scope, digest
from agentambit.model.values import encode
from agentambit.server.console.display import DisplayValue, display_rivals
from agentambit.server.console.live import OpenContradiction


class Statement(Struct):
    path: str
    agent_id: str
    session_id: str | None
    version: int
    at: datetime
    value: DisplayValue | None


class DisplayContradiction(Struct, tag="contradiction"):
    id: str
    stamp: str
    violation: str
    scope: Scope
    statements: list[Statement]
    """The earlier, and the later."""
    others: list[Statement]
    """Further ones that the later contradicts, which a dismissal clears too."""
    unjudged: bool


def display_contradiction(found: OpenContradiction) -> DisplayContradiction:
    placed, pair = found.placed, found.placed.contradiction
    sides = [pair.earlier, pair.later, *(each.contradiction.earlier for each in found.others)]
    values = display_rivals([encode(side.text) for side in sides])

    def statement(side: Side, value: DisplayValue | None) -> Statement:
        by, path = side.by, f"{placed.namespace}/{side.key}"
        return Statement(path, by.agent_id, by.session_id, by.version, by.written_at, value)

    shown, stamp = list(map(statement, sides, values)), digest([side.text for side in sides])
    return DisplayContradiction(
        found.id, stamp, pair.id, placed.scope, shown[:2], shown[2:], pair.unjudged
    )
