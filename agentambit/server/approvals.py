"""Approvals: agents ask and poll, and operators decide."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from agentambit.client.agent import Agent
from agentambit.errors import InvalidInput
from agentambit.model import Approval, Status
from agentambit.server.authentication import Ids
from agentambit.server.endpoints import Access, Call
from agentambit.server.failures import NotDecided, NotFound
from agentambit.server.memory import IDEMPOTENCY_KEY
from agentambit.server.routing import Server


def add_to(server: Server) -> None:
    server.route("GET", "/approvals", list_approvals)
    server.route("POST", "/approvals/{approval_id}", decide_approval)
    server.route("POST", "/approvals", request_approval, Access.AGENT)
    server.route("GET", "/approvals/{approval_id}", read_approval, Access.AGENT)


class ApprovalsQuery(Struct, forbid_unknown_fields=True):
    status: Literal["pending", "approved", "rejected", "all"] = "pending"


class Question(Struct, forbid_unknown_fields=True):
    text: str


class Decision(Struct, forbid_unknown_fields=True):
    """An operator's decision on an approval.

    `over` accepts overwriting keys that changed meanwhile: each path, with its current version.
    """

    action: Literal["approve", "reject"]
    note: str | None = None
    over: dict[str, int] = {}


def list_approvals(call: Call, query: ApprovalsQuery) -> list[Approval]:
    """List approvals, oldest first. Each held write comes with what its key holds now."""
    return call.workspace.approvals(None if query.status == "all" else Status(query.status))


def request_approval(call: Call, query: Ids, body: Question) -> Approval:
    """Ask a person for a decision."""
    return call.bearer.agent(query).request_approval(body.text)


def read_approval(call: Call, approval_id: str, query: Ids) -> Approval:
    """Poll one of the caller's own approvals. An operator may read any."""
    as_operator = call.bearer.token.operator and query.agent is None
    reader = call.workspace.operator() if as_operator else call.bearer.agent(query)
    return _find(reader, approval_id)


def decide_approval(call: Call, approval_id: str, body: Decision) -> Approval:
    """Approve or reject, once, in the token's name.

    The answer is 409, with the approval as it stands, if it was decided already or a held key
    has changed meanwhile. A repeat with the same `Idempotency-Key` gets the first answer.
    """
    try:
        approval = call.workspace.decide(
            approval_id,
            approve=body.action == "approve",
            by=call.bearer.token.name,
            note=body.note,
            over=body.over,
            request_id=call.request.headers.get(IDEMPOTENCY_KEY),
        )
    except InvalidInput as error:
        approval = _find(call.workspace.operator(), approval_id)
        if approval.status is Status.PENDING:
            raise
        raise NotDecided(str(error), approval) from None
    if approval.status is Status.PENDING:
        raise NotDecided(
            "a held key has changed since, so nothing was written: look at `current`, "
            "then reject, or approve again with `over`",
            approval,
        )
    return approval


def _find(reader: Agent, approval_id: str) -> Approval:
    try:
        return reader.approval(approval_id)
    except InvalidInput as error:
        raise NotFound(str(error)) from None
