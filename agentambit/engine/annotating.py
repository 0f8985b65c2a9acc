"""Setting annotations, which sit beside a value and make no version or claim."""

from __future__ import annotations

from datetime import timedelta

from msgspec.structs import replace

from agentambit.engine.context import Context, Records
from agentambit.engine.events import basis, event
from agentambit.engine.expiry import in_batches
from agentambit.engine.meaning.commits import judge_landed
from agentambit.model import (
    Address,
    Op,
    Outcome,
    values,
)
from agentambit.model.names import MAX_KEY, check_name
from agentambit.model.requests import (
    Annotate,
    Touched,
)
from agentambit.policy import annotators, lifecycle
from agentambit.stores import Batch, Change


def annotate(context: Context, request: Annotate) -> Touched:
    who = context.membership(request.namespace, request.caller)
    if not who.member:
        return Touched(violation=context.refuse_outsider(who, Op.ANNOTATE))
    for key, added in request.annotations.items():
        check_name("the key", key, MAX_KEY)
        values.encode(added)

    def decide(stored: Records) -> tuple[Batch, list[str]]:
        now, batch, touched = context.now(), Batch(), {}
        for address, found in stored.items():
            if (record := lifecycle.live(who.rule, found, now)) is None:
                continue
            record = annotators.added(record, request.annotations[address.key], who.caller)
            if request.ttl_sec is not None:
                record = replace(record, expires_at=now + timedelta(seconds=request.ttl_sec))
            batch.changes.append(Change(record))
            touched[address.key] = record.head.version
        if touched:
            details = {"versions": touched, "basis": basis(who, ttl_sec=request.ttl_sec)}
            batch.events.append(event(who, Op.ANNOTATE, Outcome.OK, None, now, None, **details))
        return batch, list(touched)

    addresses = (Address(who.namespace, who.scope, key) for key in request.annotations)
    done = (context.transact(some, decide) for some in in_batches(addresses))
    found = tuple(key for keys in done for key in keys)
    if request.similar:
        landed = [Address(who.namespace, who.scope, key) for key in found]
        judge_landed(context, landed, request.caller, request.similar)
    return Touched(found)
