"""What a reader gets: its own value, a refusal, or the outcome of a bleed."""

from __future__ import annotations

from msgspec.structs import replace

from agentambit.config import Dimension, OnBleed, OnContestedRead, Policy, Rule
from agentambit.model import Kind, Outcome, Record, Version
from agentambit.names import scope_ids
from agentambit.policy.scope import Standing

_OUTCOMES = {
    OnBleed.EMIT: Outcome.EMITTED,
    OnBleed.BLOCK: Outcome.BLOCKED,
    OnBleed.LOG: Outcome.LOGGED,
    OnBleed.OBSERVE: Outcome.OBSERVED,
}


def can_bleed(standing: Standing) -> bool:
    return standing.rule.policy is Policy.ISOLATED and not standing.caller.operator


def is_foreign(standing: Standing, holder: Record, per_user: bool) -> bool:
    own, other = scope_ids(standing.scope), scope_ids(holder.address.scope)
    return any(own[by] != other.get(by) for by in own if not (per_user and by == Dimension.USER))


def bleed_outcome(standing: Standing, holder: Record | None = None) -> Outcome:
    outcome = _OUTCOMES[standing.rule.on_bleed]
    # Not even a policy on trial gives a value to an outsider, or one withheld from its owner.
    closed = not standing.member or (holder is not None and withheld(standing, holder))
    return Outcome.EMITTED if outcome is Outcome.OBSERVED and closed else outcome


def withheld(standing: Standing, record: Record) -> bool:
    """Whether the namespace refuses to hand out this disputed value."""
    return hides_disputes(standing.rule) and record.disputed and not standing.caller.operator


def hides_disputes(rule: Rule) -> bool:
    return rule.on_contested_read is OnContestedRead.BLOCK


def mark_after_read(record: Record, mark: int | None, given_after: int) -> int | None:
    """A log counts as read only once the handle has been given every item."""
    head = record.head
    skipped = head.kind is Kind.APPEND and given_after > max(mark or 0, record.cleared)
    return mark if skipped or given_after >= head.version else head.version


def observed_version(version: Version) -> Version:
    """Another scope's version, without the ids of its session and user."""
    return replace(version, session_id=None, user_id=None, branch=None)


def observed_record(record: Record, standing: Standing) -> Record:
    return replace(
        record,
        address=record.address._replace(scope=standing.scope),
        head=observed_version(record.head),
        earlier_claims=tuple(map(observed_version, record.earlier_claims)),
        pending=(),
    )
