"""Making audit events and violations out of the policy's decisions."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from agentambit._util.tracing import trace_id
from agentambit.model import (
    Basis,
    Comparison,
    Event,
    Op,
    Outcome,
    Reason,
    Record,
    RecordState,
    Violation,
)
from agentambit.model.config import Compare
from agentambit.model.names import Scope, digest, new_id
from agentambit.model.requests import Read
from agentambit.policy import Finding, Membership, WriteDecision
from agentambit.policy.commit import starts_a_copy

_NOTHING_COMPARED = Comparison()


def event(
    who: Membership,
    op: Op,
    outcome: Outcome,
    key: str | None,
    now: datetime,
    version: int | None = None,
    **details: Any,
) -> Event:
    """An event in the caller's scope. `details` are `Event`'s other fields."""
    by = who.caller
    if trace := trace_id():
        details["trace_id"] = trace
    if by.shadow:
        details["shadow"] = True
    return Event(
        new_id(), now, op, outcome, who.namespace, key,
        by.agent_id, by.session_id, by.project_id, by.user_id, by.branch,
        who.scope, version, **details,
    )  # fmt: skip


def violation(who: Membership, finding: Finding, key: str | None, now: datetime) -> Violation:
    """The violation that records a finding. Its id is fresh unless the finding has `once`."""
    name = digest(who.namespace, str(finding.type), str(finding.action), finding.once or new_id())
    if who.caller.shadow:  # so that the same finding is recorded again once it is enforced
        name = digest(name, "shadow")
    return Violation(
        name, finding.type, finding.reason, finding.action, now, who.namespace, key,
        str(who.rule.policy), who.caller.agent_id, finding.parties, shadow=who.caller.shadow,
    )  # fmt: skip


def basis(who: Membership, **details: Any) -> Basis:
    """The basis of a decision that depended on membership and on `details` alone."""
    return Basis(who.caller.operator, who.defaulted, terms=who.terms, **details)


def read_basis(
    who: Membership, request: Read, stored: Record | None, holder: Record | None = None
) -> Basis:
    return Basis(
        who.caller.operator, who.defaulted, request.seen, state_of(stored), request.position,
        request.view, request.after, request.upto, request.own_scope_only, request.per_user,
        state_of(holder, holder.address.scope) if holder else None,
        guarded=who.rule.on_spill is not None, terms=who.terms,
    )  # fmt: skip


def started_a_copy(write: Event) -> bool:
    """Whether a write gave its writer a base, as `starts_a_copy` decided at the time."""
    if (facts := write.basis) is None or not facts.merge or (facts.found and facts.found.differing):
        return False
    return starts_a_copy(facts, write.outcome)


def write_basis(
    decision: WriteDecision, stored: Record | None, commit: str | None, approval: str | None
) -> Basis:
    write, who = decision.proposal.write, decision.proposal.who
    return Basis(
        who.caller.operator,
        who.defaulted,
        write.seen,
        state_of(stored),
        write.position,
        kind=write.kind,
        deliberate=write.caller.deliberate,
        expected_version=write.expected_version,
        application=write.caller.application,
        fetched=write.fetched,
        made_from=write.made_from,
        quotes=write.quotes,
        comparison=None if decision.comparison == _NOTHING_COMPARED else decision.comparison,
        merge=decision.merge,
        retention_days=who.rule.retention_days if decision.merge else None,
        guarded=who.rule.on_spill is not None,
        judged=who.rule.compare is Compare.MEANING,
        reworded=bool(decision.proposal.paraphrases),
        ttl_sec=write.ttl_sec,
        keep_ttl=write.keep_ttl,
        spooled_at=write.spooled_at,
        copied_from=write.copied_from,
        commit=commit,
        approval=approval,
        opposed=_opposed(decision) if decision.proposal.opposed else None,
        terms=who.terms,
    )


def _opposed(decision: WriteDecision) -> Reason | None:
    reasons = (each.reason for each in decision.findings)
    return next((each for each in reasons if each in (Reason.MEANING, Reason.SIMILAR)), None)


def state_of(record: Record | None, scope: Scope | None = None) -> RecordState | None:
    if record is None:
        return None
    head, claims = record.head, record.earlier_claims
    agreeing = tuple([claim.version for claim in claims if not claim.value]) if claims else ()
    differing = tuple([claim.version for claim in claims if claim.value]) if claims else ()
    return RecordState(
        head.version,
        agreeing,
        differing,
        record.left_open,
        not head.value,
        record.retired,
        record.expires_at,
        scope,
        record.restated_from,
    )
