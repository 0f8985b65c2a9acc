"""The feed of violations, and the trace that starts from one."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct

from agentambit.audit.trace import TracedWrite
from agentambit.model import Outcome, Reason, Role, Violation, ViolationType, describe
from agentambit.model.names import Scope
from agentambit.policy.commit import MOST_RIVALS
from agentambit.query import parse_time
from agentambit.server.console.live import Live
from agentambit.server.console.paging import Slice, SliceQuery
from agentambit.server.endpoints import Call


class DisplayParty(Struct):
    agent_id: str
    project_id: str | None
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
    parties: list[DisplayParty]
    why: str
    hint: str | None
    repeats: DisplayRepeats | None
    is_full: bool
    """It names as many rivals as a violation can, so there may have been more."""
    dismissed_by: str | None


class FeedQuery(SliceQuery):
    """Filters for the violations. `search` is part of a path or of an agent's name."""

    type: ViolationType | None = None
    action: Outcome | None = None
    namespace: str | None = None
    search: str = ""
    since: str | None = None


class Feed(Slice[DisplayViolation]):
    caught_up: bool


class TraceQuery(Struct, forbid_unknown_fields=True):
    target: str


class DisplayTrace(Struct):
    violation: DisplayViolation | None
    writes: list[TracedWrite]
    truncated: bool
    trace_id: str | None


class ViolationRoutes(Struct):
    live: Live

    def list_feed(self, call: Call, query: FeedQuery) -> Feed:
        """List violations, newest first."""
        workspace, search = call.workspace, query.search.casefold()
        since = parse_time(query.since, workspace.now()) if query.since else None
        caught_up = self.live.catch_up()
        matches = [
            each
            for each in reversed(self.live.sightings)
            if query.type in (None, each.type)
            and query.action in (None, each.action)
            and query.namespace in (None, each.namespace)
            and (since is None or each.at >= since)
            and search in each.words
        ]
        found = (workspace.violation(each.id) for each in query.of(matches))
        return Feed([_for_display(each) for each in found if each], len(matches), caught_up)


class Dismissal(Struct, forbid_unknown_fields=True):
    id: str


def dismiss_contradiction(call: Call, body: Dismissal) -> DisplayViolation | None:
    """Say, in the token's name, that a violation's statements do not conflict."""
    call.workspace.dismiss(body.id, by=call.bearer.token.name)
    violation = call.workspace.violation(body.id)
    return _for_display(violation) if violation else None


def read_trace(call: Call, query: TraceQuery) -> DisplayTrace:
    """Trace who read a violation's or a path's versions, and what they wrote afterwards."""
    trace = call.workspace.trace(query.target)
    violation = _for_display(trace.violation) if trace.violation else None
    return DisplayTrace(violation, trace.writes, trace.truncated, trace.trace_id)


def _for_display(v: Violation) -> DisplayViolation:
    parties = [
        DisplayParty(p.agent_id, p.project_id, p.role, p.scope, p.path, quoted, p.deleted, p.erased)
        for p, quoted in zip(v.parties, describe.quoted_values(v), strict=True)
    ]
    again = v.repeats
    repeats = DisplayRepeats(again.count, again.projects, again.latest_at) if again else None
    is_full = v.type is ViolationType.CONTENTION and len(parties) > MOST_RIVALS
    return DisplayViolation(
        v.id, v.type, v.reason, v.action, v.at, v.namespace, v.key, parties,
        describe.why(v), describe.hint(v), repeats, is_full, v.dismissed_by,
    )  # fmt: skip
