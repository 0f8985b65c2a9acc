"""What a reader gets: its own value, a refusal, or the outcome of a bleed."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from agentambit.model import Kind, Outcome, Reason, Record, Role, Version, View, ViolationType
from agentambit.model.config import Dimension, OnBleed, OnContestedRead, Rule, Sharing
from agentambit.model.names import Scope, scope_ids
from agentambit.model.requests import Read
from agentambit.policy import lifecycle, remarks
from agentambit.policy.findings import Finding, actor, author, outsider
from agentambit.policy.scope import Membership

_OUTCOMES = {
    OnBleed.EMIT: Outcome.EMITTED,
    OnBleed.BLOCK: Outcome.BLOCKED,
    OnBleed.LOG: Outcome.LOGGED,
    OnBleed.OBSERVE: Outcome.OBSERVED,
}


class ReadDecision(Struct, gc=False):
    """The decision on one read."""

    outcome: Outcome
    record: Record | None = None
    """The record to hand over. Under `on_bleed: observe` it is another scope's."""
    after: int = 0
    """The reader is given the record's versions after this one."""
    seen: int | None = None
    """The version that the reader has now seen, if this read changes that."""
    finding: Finding | None = None
    needs_holder: bool = False
    """Another scope's copy would change this decision: look for one, and decide again."""


def decide_read(
    who: Membership,
    key: str,
    request: Read,
    stored: Record | None,
    now: datetime,
    holder: Record | None = None,
) -> ReadDecision:
    """Decide one read.

    Args:
        who: The caller's membership of the namespace.
        key: The key that it asks for.
        request: The read.
        stored: The record in the caller's own scope, in any state.
        now: The time of the read.
        holder: The newest record of this key in any scope. See `ReadDecision.needs_holder`.
    """
    outcome = own_outcome(who, stored, now, request.view) if who.member else Outcome.MISS
    if stored is not None and outcome is Outcome.OK:
        after = _given_after(stored, request)
        if stored.remarks:
            stored = remarks.for_reader(who, stored, request.position, now)
        seen = seen_after_read(stored, request.seen, after) if request.upto is None else None
        return ReadDecision(outcome, stored, after, seen)
    if stored is not None and outcome is Outcome.BLOCKED:
        return ReadDecision(outcome, finding=_withholding(who, stored, now))

    may_bleed = can_bleed(who) and not request.own_scope_only
    if not (who.member or may_bleed):
        return ReadDecision(Outcome.BLOCKED, finding=outsider(who, Role.READER, now))
    holder = lifecycle.live(who.rule, holder, now) if may_bleed else None
    seen = (stored.head.version if stored else 0) if who.member else None
    foreign = holder and is_foreign(who.scope, holder.address.scope, request.per_user)
    if who.member and not foreign:
        decision = ReadDecision(Outcome.MISS, seen=seen)
    else:  # an outsider's read is a bleed even when no scope holds the key
        decision = _bleed(who, key, request, holder, seen, now)
    decision.needs_holder = may_bleed and holder is None
    return decision


def own_outcome(
    who: Membership, stored: Record | None, now: datetime, view: View = View.VALUE
) -> Outcome:
    """How a member's read of its own scope ends: ok, a miss, or blocked as disputed.

    This is the first step of `decide_read`, and all that a listing needs for each record.
    """
    record = lifecycle.visible(who.rule, stored, now)
    if record is None or not (record.head.value or view is View.HISTORY):
        return Outcome.MISS
    return Outcome.BLOCKED if record.earlier_claims and withheld(who, record) else Outcome.OK


def _given_after(record: Record, request: Read) -> int:
    if request.view is View.VALUE:
        return record.head.version - 1
    return max(request.after, record.cleared if request.view is View.ITEMS else 0)


def _withholding(who: Membership, record: Record, now: datetime) -> Finding:
    claimants = (author(claim, who.scope) for claim in record.claims)
    return Finding(
        ViolationType.CONTENTION,
        Reason.DISPUTED,
        Outcome.BLOCKED,
        (*claimants, actor(who, Role.READER, now)),
        once=(who.caller.ids, who.scope, record.address.key, record.head.version),
    )


def _bleed(
    who: Membership, key: str, request: Read, holder: Record | None, seen: int | None, now: datetime
) -> ReadDecision:
    decision = ReadDecision(bleed_outcome(who, holder), seen=seen)
    if holder is not None and decision.outcome is Outcome.OBSERVED:
        decision.record, decision.after = holder, _given_after(holder, request)
    if decision.outcome is not Outcome.LOGGED:
        # Where every scope is meant to have a copy, many projects asking for one key is ordinary.
        routine = request.per_user and who.member and decision.outcome is not Outcome.OBSERVED
        owners = [author(holder.head, holder.address.scope)] if holder else []
        decision.finding = Finding(
            ViolationType.BLEED,
            Reason.OUT_OF_SCOPE if who.member else Reason.NOT_A_MEMBER,
            decision.outcome,
            (*owners, actor(who, Role.READER, now)),
            once=(key,) if routine else (who.caller.ids, key, holder and holder.address.scope),
            counted=routine,
        )
    return decision


def can_bleed(who: Membership) -> bool:
    return who.rule.policy is Sharing.ISOLATED and not who.caller.operator


def searches_can_bleed(rule: Rule) -> bool:
    """Whether a similarity search is worth comparing with other scopes' records."""
    return rule.policy is Sharing.ISOLATED and rule.on_bleed is not OnBleed.LOG


def is_foreign(own: Scope, other: Scope, per_user: bool) -> bool:
    """Whether reading from `other` would be a bleed. With `per_user`, a different user is none."""
    return bleed_boundary(own, per_user) != bleed_boundary(other, per_user)


def bleed_boundary(scope: Scope, per_user: bool) -> tuple[str | None, ...]:
    """The ids of a scope that a read must not cross."""
    ids = scope_ids(scope).items()
    return tuple(name for by, name in ids if not (per_user and by == Dimension.USER))


def bleed_outcome(who: Membership, holder: Record | None = None) -> Outcome:
    outcome = _OUTCOMES[who.rule.on_bleed]
    # Not even a policy on trial gives a value to an outsider, or one withheld from its owner.
    closed = not who.member or (holder is not None and withheld(who, holder))
    return Outcome.EMITTED if outcome is Outcome.OBSERVED and closed else outcome


def withheld(who: Membership, record: Record) -> bool:
    """Whether the namespace refuses to hand out this disputed value."""
    return hides_disputes(who.rule) and record.disputed and not who.caller.operator


def hides_disputes(rule: Rule) -> bool:
    return rule.on_contested_read is OnContestedRead.BLOCK


def seen_after_read(record: Record, seen: int | None, given_after: int) -> int | None:
    """The version that a reader has seen. A log counts only once it has been given every item."""
    head = record.head
    skipped = head.kind is Kind.APPEND and given_after > max(seen or 0, record.cleared)
    return seen if skipped or given_after >= head.version else head.version


def observed_version(version: Version) -> Version:
    """Another scope's version, without the ids of its session and user."""
    return replace(version, session_id=None, user_id=None, branch=None, position=None, origins=())


def observed_record(record: Record, who: Membership) -> Record:
    """Another scope's record, as the reader's own."""
    return replace(
        record,
        address=record.address._replace(scope=who.scope),
        head=observed_version(record.head),
        earlier_claims=tuple(map(observed_version, record.earlier_claims)),
        pending=(),
        remarks=(),
        contradictions=(),
        last_writes=(),
    )
