"""Approvals, a page at a time, and deciding one as it was shown."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from agentambit.errors import InvalidInput
from agentambit.model import Approval, HeldWrite, Kind, Status, Version
from agentambit.model.names import Scope, digest
from agentambit.model.values import NOTHING
from agentambit.server.console.display import DisplayValue, display, display_rivals
from agentambit.server.console.live import Live
from agentambit.server.console.paging import PageQuery, Slice, descending
from agentambit.server.endpoints import Call
from agentambit.server.memory import IDEMPOTENCY_KEY


class Side(Struct):
    """A version that an approval compares: the proposed one or the current one."""

    agent_id: str
    session_id: str | None
    version: int
    at: datetime
    kind: Kind
    value: DisplayValue | None


class DisplayWrite(Struct):
    path: str
    scope: Scope
    proposed: Side
    current: Side | None
    overtaken: bool
    ended: bool
    """The key has expired since, or its session was closed, so approving would bring it back."""


class DisplayApproval(Struct):
    id: str
    stamp: str
    agent_id: str
    project_id: str | None
    user_id: str | None
    at: datetime
    text: str
    writes: list[DisplayWrite]
    status: Status
    decided_by: str | None
    decided_at: datetime | None
    note: str | None


class ApprovalPageQuery(PageQuery):
    decided: bool = False


class Verdict(Struct, forbid_unknown_fields=True):
    """A decision on an approval as it was shown, which `stamp` names."""

    id: str
    stamp: str
    action: Literal["approve", "reject"]
    note: str = ""


class Decided(Struct):
    approval: DisplayApproval
    used: bool
    """False if someone else decided first, or if a held key has changed since it was shown."""


class ApprovalRoutes(Struct):
    live: Live

    def list_approval_page(self, query: ApprovalPageQuery) -> Slice[DisplayApproval]:
        """List pending approvals, longest waiting first, or decided ones, latest first."""
        self.live.catch_up()
        by_id = {each.id: each for each in self.live.approvals()}
        ranked = {
            _cursor(each): each
            for each in by_id.values()
            if (each.status is not Status.PENDING) == query.decided
        }
        return query.page(ranked, _for_display, by_id.get)


def decide_shown_approval(call: Call, body: Verdict) -> Decided:
    """Approve or reject in the token's name. An `Idempotency-Key` makes it safe to repeat."""
    operator, approve = call.workspace.operator(), body.action == "approve"
    approval = operator.approval(body.id)
    if approve and approval.status is Status.PENDING and _stamp(approval) != body.stamp:
        return Decided(_for_display(approval), False)
    try:
        approval = call.workspace.decide(
            body.id,
            approve=approve,
            by=call.bearer.token.name,
            note=body.note,
            over={w.address.path: w.current.version for w in approval.writes if w.current},
            request_id=call.request.headers.get(IDEMPOTENCY_KEY),
        )
    except InvalidInput:
        if (approval := operator.approval(body.id)).status is Status.PENDING:
            raise
        return Decided(_for_display(approval), False)
    return Decided(_for_display(approval), approval.status is not Status.PENDING)


def _cursor(approval: Approval) -> str:
    if approval.decided_at:
        return descending(approval.decided_at.timestamp()) + approval.id
    return descending(-approval.requested_at.timestamp()) + approval.id


def _stamp(approval: Approval) -> str:
    return digest(msgspec.json.encode(approval))


def _for_display(a: Approval) -> DisplayApproval:
    writes = list(map(_write, a.writes))
    return DisplayApproval(
        a.id, _stamp(a), a.agent_id, a.project_id, a.user_id, a.requested_at, a.text,
        writes, a.status, a.decided_by, a.decided_at, a.note,
    )  # fmt: skip


def _write(held: HeldWrite) -> DisplayWrite:
    address, attempt, now = held.address, held.attempt, None if held.ended else held.current
    values = [now.value if now else NOTHING, attempt.value]
    replaces = all(values) and attempt.kind is not Kind.APPEND
    old, new = display_rivals(values) if replaces else map(display, values)
    current = _side(now, old) if now else None
    overtaken = held.overtaken and not held.ended
    return DisplayWrite(
        address.path, address.scope, _side(attempt, new), current, overtaken, held.ended
    )


def _side(v: Version, value: DisplayValue | None) -> Side:
    return Side(v.agent_id, v.session_id, v.version, v.written_at, v.kind, value)
