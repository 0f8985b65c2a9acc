"""The feed of violations, and the trace that starts from one."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from functools import partial

from msgspec import Struct

from agentambit.audit.trace import TracedWrite
from agentambit.client.workspace import Workspace
from agentambit.model import Outcome, Reason, Role, Violation, ViolationType, describe
from agentambit.model.names import Scope
from agentambit.policy.commit import MOST_RIVALS
from agentambit.server.console.filters import Filters, Search
from agentambit.server.console.index import IndexedRunner
from agentambit.server.console.live import Live, deadline
from agentambit.server.console.paging import Slice
from agentambit.server.endpoints import Call


class DisplayParty(Struct):
    agent_id: str
    session_id: str | None
    project_id: str | None
    user_id: str | None
    role: Role
    scope: Scope | None
    path: str | None
    quoted: str | None
    """Its value or, if that is long, the parts that set it apart."""
    deleted: bool = False
    erased: bool = False


class DisplayRepeats(Struct):
    count: int
    projects: int
    latest_at: datetime


class DisplayViolation(Struct):
    id: str
    type: ViolationType
    reason: Reason
    action: Outcome
    at: datetime
    namespace: str
    key: str | None
    policy: str
    parties: list[DisplayParty]
    why: str
    hint: str | None
    repeats: DisplayRepeats | None
    is_full: bool
    """It names as many rivals as a violation can, so there may have been more."""
    dismissed_by: str | None
    shadow: bool


class FeedQuery(Filters):
    search: str = ""
    """Words from a path or an agent's name."""


class Feed(Slice[DisplayViolation]):
    unrecorded: dict[str, int] = {}
    """How many matching events broke a rule and have no violation: `logged` or `repeated`."""


class TraceQuery(Struct, forbid_unknown_fields=True):
    target: str
    scope: Scope | None = None


class DisplayTrace(Struct):
    violation: DisplayViolation | None
    writes: list[TracedWrite]
    truncated: bool
    trace_id: str | None


class ViolationRoutes(Struct):
    live: Live

    def list_feed(self, call: Call, query: FeedQuery) -> Feed:
        """List violations, newest first."""
        workspace, search, index = call.workspace, Search(query.search), self.live.index
        wanted = query.query(workspace, violations=True)
        matching = wanted.narrowed(workspace)
        caught_up, sightings = self.live.catch_up(), self.live.sightings()
        if not caught_up:
            return Feed([], len(sightings), caught_up=False)
        ranked = {
            rank + each.cursor: name
            for name, each in sightings.items()
            if (rank := search.rank(each.names)) and wanted.admits(each.violation)
        }
        page = query.page(ranked, partial(_read, workspace), lambda name: name or None)
        with index.lock:
            is_counted = index.catch_up(0) and not (query.search or wanted.types)
            found = index.select(matching, [*index.unrecorded]) if is_counted else ()
            unrecorded = Counter[str](index.unrecorded[position].kind for position in found)
        return Feed(page.items, page.total, page.next, page.shown, unrecorded=unrecorded)

    def read_trace(self, call: Call, query: TraceQuery) -> DisplayTrace:
        """Trace who read a violation's or a path's versions, and what they wrote afterwards."""
        workspace, index = call.workspace, self.live.index
        with index.lock:
            if index.catch_up(deadline()):
                workspace = Workspace(IndexedRunner(workspace, index))
        trace = workspace.trace(query.target, query.scope)
        violation = _for_display(trace.violation) if trace.violation else None
        return DisplayTrace(violation, trace.writes, trace.truncated, trace.trace_id)


class Dismissal(Struct, forbid_unknown_fields=True):
    id: str


def dismiss_contradiction(call: Call, body: Dismissal) -> DisplayViolation | None:
    """Say, in the token's name, that a violation's statements do not conflict."""
    call.workspace.dismiss(body.id, by=call.bearer.token.name)
    return _read(call.workspace, body.id)


def _read(workspace: Workspace, name: str) -> DisplayViolation | None:
    violation = workspace.violation(name)
    return _for_display(violation) if violation else None


def _for_display(v: Violation) -> DisplayViolation:
    parties = [
        DisplayParty(
            p.agent_id,
            p.session_id,
            p.project_id,
            p.user_id,
            p.role,
            p.scope,
            p.path,
            quoted,
            p.deleted,
            p.erased,
        )
        for p, quoted in zip(v.parties, describe.quoted_values(v), strict=True)
    ]
    again = v.repeats
    repeats = DisplayRepeats(again.count, again.projects, again.latest_at) if again else None
    is_full = v.type is ViolationType.CONTENTION and len(parties) > MOST_RIVALS
    return DisplayViolation(
        v.id, v.type, v.reason, v.action, v.at, v.namespace, v.key, v.policy, parties,
        describe.why(v), describe.hint(v), repeats, is_full, v.dismissed_by, v.shadow,
    )  # fmt: skip
