"""Undoing a retraction, and clearing the suspicions that retractions leave."""

from __future__ import annotations

from agentambit.engine.context import Context
from agentambit.engine.retracting import ledger
from agentambit.engine.retracting.mending import Mender
from agentambit.engine.retracting.taking_back import changed_entries
from agentambit.model import Address, Filter, RecordState
from agentambit.model.lineage import address_of, is_landed
from agentambit.model.names import scope_ids, split_path
from agentambit.model.requests import ClearSuspicion, UndoRetraction
from agentambit.model.retractions import Action, Retracted, Stage
from agentambit.policy import retraction, suspicion
from agentambit.policy.retraction import Case, Mended


def undo(context: Context, request: UndoRetraction) -> Retracted:
    job = ledger.existing(context, request.id)
    if job.stage is Stage.UNDONE:
        return Retracted()
    mender = Mender(context, job.id, request.by)
    for address, first in ledger.reach(context, job.id).entries:
        mender.add(address, first)
    before: dict[Address, RecordState | None] = {}
    for own in context.store.events(Filter(session_id=job.id), None):
        before.setdefault(address_of(own), own.basis.found if own.basis else None)
        if is_landed(own):
            mender.note(own)

    def mend(case: Case) -> Mended | None:
        mended = retraction.undo(case, before.get(case.record.address))
        return mended if mended.marked or mended.record != case.record else None

    plans = mender.plan(list(mender.firsts), mend)
    if not request.dry_run:
        ledger.save(context, job, Stage.UNDOING, request.by)
        plans = mender.commit(plans, mend)
        if not mender.damaged:
            ledger.save(context, job, Stage.UNDONE)
    cleared = [at for at, (found, _) in plans.items() if found != suspicion.without(found, job.id)]
    return Retracted(job.id, changed_entries(plans), sorted(cleared), unreadable=mender.damaged)


def clear(context: Context, request: ClearSuspicion) -> tuple[Address, ...]:
    name = None if "/" in request.target else ledger.existing(context, request.target).id
    if name:
        addresses = [address for address, _ in ledger.reach(context, name).entries]
    else:
        namespace, key = split_path(request.target)
        context.policy_source.rule(namespace)
        addresses = [Address(namespace, scope, key) for scope in context.store.scopes(namespace)]
    mender = Mender(context, name or "", request.by)
    for address in addresses:
        ids = scope_ids(address.scope)
        if (
            request.scope in (None, address.scope)
            and request.project_id in (None, ids.get("project", request.project_id))
            and request.user_id in (None, ids.get("user", request.user_id))
        ):
            mender.add(address, 2**62)  # no history is needed

    def mend(case: Case) -> Mended | None:
        cleared = suspicion.without(case.record, name)
        return None if cleared == case.record else Mended(cleared, (), Action.KEPT)

    return tuple(sorted(mender.commit(mender.plan(list(mender.firsts), mend), mend)))
