"""The engine joins the configuration, the clock, the policy and the store.

Caches aside, it remembers nothing between requests. A refusal is an answer, committed before any
handle raises it, so its record survives.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from agentambit.config import parse
from agentambit.engine import (
    annotating,
    approvals,
    erasure,
    expiry,
    leases,
    listing,
    queries,
    reads,
    reports,
    sweeping,
    writes,
)
from agentambit.engine.context import Clock, Context
from agentambit.engine.meaning import upkeep
from agentambit.engine.meaning.commits import judge_landed
from agentambit.engine.policy_database import open_policy
from agentambit.engine.retracting import ledger, taking_back, undoing
from agentambit.errors import Unavailable
from agentambit.meaning.panel import Panel
from agentambit.model import Approval, Status, Violation
from agentambit.model import requests as ask
from agentambit.model.config import Compare, Config, Rule
from agentambit.model.requests import Answer, Request
from agentambit.model.retractions import Action, Retracted
from agentambit.stores import ExtraFields
from agentambit.stores.opening import open_store


class Runner(Protocol):
    """What a workspace sends requests to: an engine in this process, or one behind a server."""

    location: str
    listeners: list[Callable[[Violation], object]]

    def run(self, request: Request[Answer]) -> Answer: ...

    def close(self) -> None: ...


def _describe(context: Context, request: ask.Describe) -> Config:
    if request.fresh:
        context.policy_source.refresh()
    config = context.policy_source.current()
    if config.storage.dsn is None:
        return config
    return replace(config, storage=replace(config.storage, dsn=None))


def _declare(context: Context, request: ask.Declare) -> Rule:
    """A namespace that is declared on first use compares meaning only where there is a judge."""
    options = dict(request.options)
    on_first_use = request.mode is ask.Mode.IF_ABSENT and options.get("compare") == Compare.MEANING
    if on_first_use and not context.judges.serves(request.namespace):
        del options["compare"]
    return context.policy_source.declare(request.namespace, options, request.mode)


def _decide(context: Context, request: ask.Decide) -> Approval:
    approval = approvals.decide(context, request)
    if approval.status is Status.APPROVED:
        judge_landed(context, [write.address for write in approval.writes])
    return approval


def _retract(run: Callable[[Context, Any], Retracted], context: Context, request: Any) -> Retracted:
    """Retract or undo, and then judge the values that have come back."""
    result = run(context, request)
    written = (each.address for each in result.entries if each.action is not Action.KEPT)
    for some in () if request.dry_run else expiry.in_batches(written):
        judge_landed(context, some)
    return result


_OPERATIONS: dict[type, Callable[[Context, Any], Any]] = {
    ask.Read: reads.read,
    ask.Commit: writes.commit,
    ask.Listing: listing.listing,
    ask.Changes: listing.changes,
    ask.Renew: leases.renew,
    ask.Leases: leases.leases,
    ask.Annotate: annotating.annotate,
    ask.Report: reports.report,
    ask.AssertScope: listing.assert_scope,
    ask.Expire: expiry.expire,
    ask.CloseSession: expiry.close_session,
    ask.Sweep: sweeping.sweep,
    ask.RequestApproval: approvals.request,
    ask.FindApproval: approvals.find,
    ask.OwnApprovals: approvals.own,
    ask.Approvals: approvals.listing,
    ask.Decide: _decide,
    ask.OwnReads: queries.own_reads,
    ask.OwnViolations: queries.own_violations,
    ask.Violations: queries.violations,
    ask.Events: queries.events,
    ask.Authorship: queries.authorship,
    ask.Disputes: queries.disputes,
    ask.Check: queries.check,
    ask.Erase: erasure.erase,
    ask.Retract: partial(_retract, taking_back.retract),
    ask.UndoRetraction: partial(_retract, undoing.undo),
    ask.ClearSuspicion: undoing.clear,
    ask.Retractions: ledger.listing,
    ask.Describe: _describe,
    ask.Declare: _declare,
    ask.Scan: upkeep.scan,
    ask.Contradictions: upkeep.listing,
    ask.Dismiss: upkeep.dismiss,
    ask.Apply: lambda context, r: context.policy_source.apply(dry_run=r.dry_run, prune=r.prune),
    ask.Scopes: queries.scopes,
    ask.FindViolation: lambda context, r: context.store.violation(r.id),
    ask.AuditEnd: lambda context, _: context.store.audit_end(),
    ask.DropEvents: lambda context, r: context.store.drop_events(r.upto),
    ask.Now: lambda context, _: context.now(),
}
REQUEST_TYPES = tuple(_OPERATIONS)


class Engine:
    """The runner that carries out requests in this process, on the workspace at `path`."""

    def __init__(
        self,
        path: Path,
        clock: Clock | None,
        extra_fields: ExtraFields,
        judges: Panel | None = None,
    ) -> None:
        file, config = parse.locate(path)
        root = parse.root_of(file, config)
        store = open_store(root, config, extra_fields)
        try:
            self.context = Context(open_policy(file, config, store), store, clock, judges)
        except BaseException:
            store.close()
            raise
        self.location = str(file.parent.resolve())
        self.listeners = self.context.listeners
        self._operations = _OPERATIONS

    def run(self, request: Request[Answer]) -> Answer:
        operation = self._operations.get(type(request))
        if operation is None:
            raise Unavailable(f"the workspace at {self.location} has been closed")
        answer: Answer = operation(self.context, request)
        return answer

    def close(self) -> None:
        self._operations = {}
        self.context.store.close()
