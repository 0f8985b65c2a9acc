"""Commits that carry an id: sending one again changes nothing, and gets the first answer."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec

from agentambit.engine.context import Context, Records, own_state
from agentambit.engine.events import started_a_copy
from agentambit.engine.landing import Answers, written
from agentambit.errors import InvalidInput
from agentambit.model import Address, Event, Kind, Outcome, Record
from agentambit.model.names import RESERVED
from agentambit.model.values import Json
from agentambit.policy import Proposal, disclosure, lifecycle
from agentambit.policy.commit import handed_back, seen_after_append
from agentambit.policy.contention import REFUSALS
from agentambit.stores import Change

_NAMESPACE = "_requests"
_KEPT = timedelta(days=30)


def receipt_address(request_id: str, proposals: Sequence[Proposal]) -> Address | None:
    """Where a commit's events are kept if the audit leaves them out, as for Ambit's own state."""
    unaudited = any(each.address.namespace[0] == RESERVED for each in proposals)
    return Address(_NAMESPACE, "", request_id) if unaudited else None


def receipt(address: Address, stored: Record | None, events: list[Event], now: datetime) -> Change:
    value = Json(msgspec.json.encode([each for each in events if each.request]))
    return own_state(address, stored, value, now, now + _KEPT)


def first_events(context: Context, request_id: str, kept: Record | None) -> Sequence[Event]:
    """The events of the commit with this id, in order. There are none if it has not been made."""
    if kept is not None and kept.head.value:
        return msgspec.json.decode(kept.head.value, type=list[Event])
    # Their ids count up. Recovery from a power cut can put a lost event back after the others.
    return sorted(context.store.request_events(request_id), key=lambda e: (len(e.id), e.id))


def first_answers(
    context: Context,
    proposals: Sequence[Proposal],
    stored: Records,
    events: Sequence[Event],
    now: datetime,
) -> Answers:
    """Rebuild a commit's first outcome from its audit events."""
    places = [(each.address.namespace, each.address.key) for each in proposals]
    if [(each.namespace, each.key) for each in events] != places:
        raise InvalidInput("this request id was already used for other writes")
    answers = []
    for proposal, earlier in zip(proposals, events, strict=True):
        who, write, number = proposal.who, proposal.write, earlier.version or 0
        record = lifecycle.visible(who.rule, stored[proposal.address], now)
        after, seen = None, None
        if earlier.outcome not in REFUSALS and write.kind is Kind.APPEND:
            seen = seen_after_append(write.seen, number, record.cleared if record else 0)
        elif started_a_copy(earlier):
            seen = number
        elif earlier.first_version and who.member:
            after, seen = handed_back(who, write, record, earlier.outcome)
        answer = written(
            context, proposal, earlier.outcome, number, seen and min(seen, number), after
        )
        merge = earlier.basis and earlier.basis.merge
        answer.merged = bool(merge and merge.combined and earlier.outcome not in REFUSALS)
        # A retry of a held write has no violation of its own.
        held = earlier.outcome is Outcome.HELD and earlier.basis and earlier.basis.approval
        known = (name := earlier.violation or held) and context.store.violation(name)
        if known and known.path == proposal.address.path:
            answer.violation = disclosure.redacted(who, known)
        answers.append(answer)
    return tuple(answers)
