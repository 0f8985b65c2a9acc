"""Reading one key: load it, ask the policy, and audit the answer."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from agentambit.engine import contradictions, expiry
from agentambit.engine.context import Context
from agentambit.engine.events import event, read_basis
from agentambit.engine.retracting import shown
from agentambit.errors import Damaged
from agentambit.model import Address, Basis, Event, Op, Outcome, Reason, Record, Version, View
from agentambit.model.names import RESERVED
from agentambit.model.requests import Found, Read
from agentambit.policy import Membership, ReadDecision, decide_read, lifecycle, reading
from agentambit.policy.retraction import is_item


def read(context: Context, request: Read) -> Found:
    who, address = context.locate(request.caller, request.path)
    key = address.key
    if request.view is View.VALUE and (recalled := context.store.recall(address)):
        # A distant store can check its guess and record the read in one round trip.
        (guess, audit_if_current), now = recalled, context.now()
        decision = decide_read(who, key, request, guess, now)
        if decision.outcome is Outcome.OK and who.namespace[0] != RESERVED:
            basis = read_basis(who, request, guess)
            audited, found = _answer(context, who, key, decision, basis, now)
            if audit_if_current(audited):
                return found

    stored = context.store.load(address) if who.member else _for_the_audit(context, address)
    holder, now = None, context.now()
    decision = decide_read(who, key, request, stored, now)
    if decision.needs_holder and (holder := context.store.newest_holder(who.namespace, key, now)):
        decision = decide_read(who, key, request, stored, now, holder)
    if decision.record is not stored and stored and lifecycle.could_revive(who.rule, stored, now):
        expiry.keep_expired(context, who.rule, [address])
    basis = read_basis(who, request, stored, holder)
    audited, found = _answer(context, who, key, decision, basis, now)
    if request.view is View.HISTORY and who.member and stored and stored.retired:
        found.erased = stored.head.erased
    if decision.finding is None:
        context.audit(audited)
    else:
        found.violation = context.record(who, decision.finding, audited)
    return found


def _for_the_audit(context: Context, address: Address) -> Record | None:
    """The record that an outsider asked for. Its damage is none of the outsider's business."""
    with suppress(Damaged):
        return context.store.load(address)
    return None


def _answer(
    context: Context, who: Membership, key: str, decision: ReadDecision, basis: Basis, now: datetime
) -> tuple[Event, Found]:
    """The event and the answer that follow from a decision."""
    outcome, record = decision.outcome, decision.record
    if record is None:
        withheld = decision.finding is not None and decision.finding.reason is Reason.DISPUTED
        number = basis.found.version if withheld and basis.found else None
        audited = event(who, Op.READ, outcome, key, now, number, told=withheld, basis=basis)
        return audited, Found(outcome, None, decision.seen)

    if record.contradictions and outcome is Outcome.OK:
        record = contradictions.for_reader(context, who, record, now)
    if record.retouched:
        record = shown.for_reader(context, who, record, basis.view)
    number, first = record.head.version, None
    versions: tuple[Version, ...] = ()
    if basis.view is not View.VALUE:
        number = number if basis.upto is None else min(number, basis.upto)
        versions = _versions(context, record, decision.after, number, basis.view)
        first = decision.after + 1 if versions else None
    audited = event(
        who, Op.READ, outcome, key, now, number,
        first_version=first, told=record.contended, basis=basis,
    )  # fmt: skip
    if outcome is Outcome.OBSERVED:
        observed = tuple(map(reading.observed_version, versions))
        found = Found(outcome, reading.observed_record(record, who), decision.seen, observed)
        return replace(audited, scope=record.address.scope), found
    if basis.view is not View.VALUE and not versions:
        audited = replace(audited, outcome=Outcome.MISS, version=None, told=False)
    return audited, Found(outcome, record, decision.seen, versions, None, who.rule.on_spill)


def _versions(
    context: Context, record: Record, after: int, upto: int, view: View
) -> tuple[Version, ...]:
    if after >= upto:
        return ()
    versions = context.store.versions(record.address, after, upto)
    if view is View.ITEMS:
        return tuple([v for v in versions if not (v.reason or v.retracted) or is_item(v)])
    return shown.with_reasons(context, versions)
