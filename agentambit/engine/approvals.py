"""Decisions that wait for a person. Each is an entry of a reserved namespace."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

import msgspec
from msgspec.structs import replace

from agentambit.engine import erased_since
from agentambit.engine.context import Context, Records
from agentambit.engine.events import event
from agentambit.engine.landing import Answers, land
from agentambit.engine.past import StoredPast
from agentambit.errors import Damaged, InvalidInput
from agentambit.model import (
    ERASED,
    Address,
    Approval,
    HeldWrite,
    Identity,
    Kind,
    Op,
    Outcome,
    Record,
    Status,
    Version,
)
from agentambit.model.names import check_name, digest
from agentambit.model.requests import (
    Approvals,
    Caller,
    Decide,
    FindApproval,
    OwnApprovals,
    RequestApproval,
    Write,
)
from agentambit.model.values import Json, quote
from agentambit.policy import (
    CommitDecision,
    Proposal,
    commit,
    decide_commit,
    disclosure,
    lifecycle,
)
from agentambit.policy.bases import Approved
from agentambit.policy.scope import membership_at
from agentambit.stores import Batch, Change

NAMESPACE = "_approvals"
_ENDED = "it has expired, or its session has closed"


def address_of(approval_id: str) -> Address:
    check_name("the approval's id", approval_id)
    return Address(NAMESPACE, "", approval_id)


def stored_as(approval: Approval, version: int, by: Identity, now: datetime) -> Change:
    """The change that stores an approval as this version of its entry."""
    value = Json(msgspec.json.encode(approval))
    head = Version(*by.ids, version=version, written_at=now, value=value)
    return Change(Record(address_of(approval.id), head, approval.requested_at), (head,))


def held_in(record: Record) -> Approval:
    """Decode the approval that a record stores."""
    return msgspec.json.decode(record.head.value, type=Approval)


def waiting(context: Context, stored: Records) -> list[Approval]:
    """The approvals under which writes to these records are held."""
    found = []
    for name in {name for record in stored.values() if record for name in record.pending}:
        with suppress(Damaged):  # it only spots a retry, and must not hold up the key
            record = context.store.load(address_of(name))
            if record and record.head.value and context.store.violation(name):
                found.append(held_in(record))
    return found


def hold(
    context: Context, decision: CommitDecision, stored: Records, now: datetime, request: str | None
) -> tuple[Batch, Answers]:
    """Park a commit's writes under one approval, which takes its violation's id."""
    if decision.retry_of and (cause := context.store.violation(decision.retry_of)):
        batch, answers = land(context, decision, stored, now, request, cause.id)
        for each, answer in zip(decision.writes, answers, strict=True):
            if each.proposal.address.path == cause.path:
                answer.violation = disclosure.redacted(each.proposal.who, cause)
        return batch, answers

    batch, answers = land(context, decision, stored, now, request)
    cause = next(each for each in batch.violations if each.action is Outcome.HELD)
    writes = tuple(map(commit.as_held, decision.writes))
    paths = ", ".join(dict.fromkeys(write.address.path for write in writes))
    approval = Approval(
        *cause.actor.ids,
        id=cause.id,
        requested_at=now,
        text=f"{cause.actor.agent_id} asks to change {paths} ({cause.reason})",
        writes=writes,
        status=Status.PENDING,
    )
    batch.changes.append(stored_as(approval, 1, cause.actor, now))
    for record in filter(None, stored.values()):
        batch.changes.append(Change(replace(record, pending=(*record.pending, cause.id))))
    return batch, answers


def request(context: Context, asked: RequestApproval) -> Approval:
    address, by = address_of(asked.id), asked.caller
    erasures = erased_since.addresses(None, by) if asked.spooled_at else []

    def create(stored: Records) -> tuple[Batch, Approval | None]:
        if stored[address] is not None:
            return Batch(), None
        now = context.now()
        new = Approval(
            *by.ids, id=asked.id, requested_at=now, text=asked.text, status=Status.PENDING
        )
        if asked.spooled_at and erased_since.any_after(asked.spooled_at, map(stored.get, erasures)):
            new = replace(new, text=f"({ERASED})", status=Status.REJECTED, decided_at=now)
        return Batch([stored_as(new, 1, by, now)]), new

    return context.transact([address, *erasures], create) or find(
        context, FindApproval(by, asked.id)
    )


def find(context: Context, asked: FindApproval) -> Approval:
    approval = _existing(context.store.load(address_of(asked.id)), asked.id)
    if asked.caller.operator:
        return _with_current(context, approval)
    if not _asked_by(context, approval, asked.caller):
        raise _unknown(asked.id)
    return disclosure.own_part(approval)


def own(context: Context, asked: OwnApprovals) -> tuple[Approval, ...]:
    found = []
    for approval in _all(context):
        if approval.agent_id == asked.caller.agent_id:
            with suppress(InvalidInput):  # the caller lacks an id that the held key's scope needs
                if _asked_by(context, approval, asked.caller, asked.namespace):
                    found.append(disclosure.own_part(approval))
    return tuple(found)


def _all(context: Context) -> list[Approval]:
    records = context.store.scan(NAMESPACE, "", "", False, None, None)
    found = (held_in(record) for record in records if isinstance(record, Record))
    return sorted(found, key=lambda approval: approval.requested_at)


def _asked_by(
    context: Context, approval: Approval, caller: Caller, namespace: str | None = None
) -> bool:
    """Whether the caller asked for an approval.

    It must be the same agent for the same project and user, in any session that can reach the keys.
    """
    asker: Identity = approval
    if approval.writes:
        address = next(w.address for w in approval.writes if w.attempt.ids == approval.ids)
        who = context.membership(address.namespace, caller)
        if who.scope != address.scope:
            return False
        caller = who.caller
    elif namespace is not None:
        caller = context.membership(namespace, caller).caller
        asker = context.membership(namespace, Caller(*approval.ids)).caller
    return disclosure.same_but_for_session(caller, asker)


def listing(context: Context, asked: Approvals) -> tuple[Approval, ...]:
    wanted = (approval for approval in _all(context) if asked.status in (None, approval.status))
    return tuple(_with_current(context, approval) for approval in wanted)


def decide(context: Context, decision: Decide) -> Approval:
    address = address_of(decision.id)
    targets = [w.address for w in _existing(context.store.load(address), decision.id).writes]
    person = Caller(decision.by, operator=True)
    named = decision.request_id
    request_id = named and digest(decision.id, decision.approve, decision.by, named)

    def settle(stored: Records) -> tuple[Batch, Approval]:
        record = stored[address]
        approval = _existing(record, decision.id)
        if approval.status is not Status.PENDING:
            if request_id and context.store.request_events(request_id):
                return Batch(), approval
            raise InvalidInput(
                f"approval {approval.id} was already {approval.status} by {approval.decided_by}"
            )
        shown = _with_current(context, approval)
        if decision.approve and any(_unaccepted(write, decision) for write in shown.writes):
            return Batch(), shown
        now = context.now()
        status = Status.APPROVED if decision.approve else Status.REJECTED
        approval = replace(
            approval, status=status, decided_by=decision.by, decided_at=now, note=decision.note
        )
        assert record is not None
        batch = _release(context, approval, stored, now)
        batch.changes.append(stored_as(approval, record.head.version + 1, person, now))
        outcome = Outcome.OK if decision.approve else Outcome.BLOCKED
        who = context.membership(NAMESPACE, person)
        batch.events.insert(0, event(who, Op.DECIDE, outcome, approval.id, now, request=request_id))
        return batch, approval

    return context.transact([address, *targets], settle)


def _unaccepted(write: HeldWrite, decision: Decide) -> bool:
    """Whether a held write's key has changed, and the decision does not accept overwriting that."""
    current = write.current.version if write.current else None
    return write.overtaken and decision.over.get(write.address.path) != current


def _release(context: Context, approval: Approval, stored: Records, now: datetime) -> Batch:
    """Stop each key waiting for a decided approval, and land its writes if it was approved."""
    released = {write.address: stored[write.address] for write in approval.writes}
    for record in filter(None, list(released.values())):
        pending = tuple(each for each in record.pending if each != approval.id)
        released[record.address] = replace(record, pending=pending)
    batch = Batch()
    if approval.status is Status.APPROVED:
        proposals = [_approved(context, approval, write) for write in approval.writes]
        decision = decide_commit(proposals, released, now, {})
        if decision.refusal:  # a deliberate write is refused only to an outsider
            who = next(each.who for each in proposals if not each.who.member)
            raise InvalidInput(
                f"{quote(who.caller.agent_id, 80)} is no longer a member of {who.namespace!r}: "
                "add it to `agents` again, or reject its write"
            )
        batch = land(context, decision, released, now, approval_id=approval.id)[0]
    changed = {change.record.address for change in batch.changes}
    batch.changes += [Change(r) for r in released.values() if r and r.address not in changed]
    return batch


def _approved(context: Context, approval: Approval, held: HeldWrite) -> Proposal:
    """Turn a held write into a proposal by its author.

    It is deliberate, since a person approved it.
    """
    address, attempt = held.address, held.attempt
    by = Caller(*attempt.ids, operator=held.operator, deliberate=True)
    write = Write(
        by,
        address.path,
        attempt.value,
        attempt.kind,
        ttl_sec=held.ttl_sec,
        keep_ttl=held.keep_ttl,
        annotations=held.annotations,
        reason=f"approved by {approval.decided_by}",
    )
    who = membership_at(address, context.rule(address.namespace), by)
    with_it = {w.attempt.version: w.attempt for w in approval.writes if w.address == address}
    approved = Approved(attempt, with_it.get(attempt.version - 1))
    return Proposal(write, who, address, StoredPast(context.store, address), approved=approved)


def _with_current(context: Context, approval: Approval) -> Approval:
    """Fill in what each key of a pending approval holds now."""
    if approval.status is not Status.PENDING:
        return approval
    rules, now = context.policy_source.current().namespaces, context.now()
    writes = []
    for write in approval.writes:
        record = context.store.load(write.address)
        if rule := rules.get(write.address.namespace):
            record = lifecycle.visible(rule, record, now)
        current = record.head if record else None
        if record is None and not write.fresh and write.attempt.version > 1:
            current = Version("ambit", version=0, written_at=now, kind=Kind.DELETE, reason=_ENDED)
        writes.append(replace(write, current=current))
    return replace(approval, writes=tuple(writes))


def _existing(record: Record | None, approval_id: str) -> Approval:
    if record is None or not record.head.value:
        raise _unknown(approval_id)
    return held_in(record)


def _unknown(approval_id: str) -> InvalidInput:
    return InvalidInput(f"there is no approval {quote(approval_id, 60)}")
