"""The status that an open console polls: counts, and which lists have changed."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct

from agentambit.client.workspace import Workspace
from agentambit.engine import leases
from agentambit.errors import InvalidInput
from agentambit.model import Filter, Op, Status
from agentambit.model.names import digest
from agentambit.model.requests import Events
from agentambit.server.console.live import Live, deadline
from agentambit.server.console.shadow import in_shadow
from agentambit.server.endpoints import Call

_TOPICS = ("disputes", "approvals", "violations", "graphs", "writes", "activity", "audit")
_ERASURES = Filter(ops=frozenset({Op.ERASE}))


class StatusQuery(Struct, forbid_unknown_fields=True):
    after: str | None = None
    """The `cursor` of the last status that this page got, perhaps from an earlier run."""


class ConsoleStatus(Struct):
    run: str
    """Revisions start again with each run of the server."""
    cursor: str | None
    erased: bool
    """Whether anything has been erased since `after`."""
    operator: str
    workspace: str
    now: datetime
    namespaces: list[str]
    in_shadow: list[str]
    disputes: int
    approvals: int
    caught_up: bool
    damage: str | None
    revisions: dict[str, str]
    """A view loads again when the revision of one of its topics changes.

    `activity` is all but operators' looks, and `minute` is for what depends on the time.
    """


class StatusRoutes(Struct):
    live: Live

    def read_status(self, call: Call, query: StatusQuery) -> ConsoleStatus:
        """Count what waits for a person, and say which of the console's lists have changed."""
        live, rules = self.live, call.workspace.config.namespaces
        caught_up = live.catch_up()
        live.recount()
        with live.index.lock:
            indexed = live.index.catch_up(deadline())
            shadowed = in_shadow(call.workspace, live.index)
        disputes, approvals = live.disputes(), live.approvals()
        topics = [*_TOPICS, *(f"writes:{name}" for name in rules)]
        return ConsoleStatus(
            run=live.run,
            cursor=live.cursor,
            erased=query.after not in (None, live.cursor) and _erased(call.workspace, query.after),
            operator=call.bearer.token.name,
            workspace=call.workspace.location,
            now=call.workspace.now(),
            namespaces=list(rules),
            in_shadow=shadowed,
            disputes=len(disputes),
            approvals=sum(each.status is Status.PENDING for each in approvals),
            caught_up=caught_up and indexed,
            damage=live.damage,
            revisions={
                **{topic: str(live.revisions[topic]) for topic in topics},
                "policy": str(hash(tuple(rules.items()))),
                "index": str(indexed),
                "leases": _live_leases(call.workspace),
                "minute": f"{call.workspace.now():%F %R}",
            },
        )


def _live_leases(workspace: Workspace) -> str:
    """A lease runs out with no event, and that is how a room is seen to have crashed."""
    now, held = workspace.now().timestamp(), workspace.operator().entries(leases.NAMESPACE)
    return digest([(entry.key, entry.value > now) for entry in held])


def _erased(workspace: Workspace, after: str | None) -> bool:
    try:
        return bool(workspace.runner.run(Events(_ERASURES, after, limit=1)).events)
    except InvalidInput:  # the cursor is another store's, so nothing on the page can be trusted
        return True
