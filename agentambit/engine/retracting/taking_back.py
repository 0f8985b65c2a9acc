"""Running a retraction.

Each entry is committed by itself, so one that is interrupted is finished by running it again. The
values go back first and the lineage is followed afterwards, so that it has their last readers too.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from agentambit.engine import approvals
from agentambit.engine.context import Context
from agentambit.engine.readers import CLOCK_SLACK
from agentambit.engine.retracting import ledger
from agentambit.engine.retracting.mending import Mender, Plans
from agentambit.errors import Damaged, InvalidInput
from agentambit.model import LANDED, Address, Event, Filter, Identity, Record, Suspicion, Version
from agentambit.model.lineage import WRITES, address_of
from agentambit.model.names import digest, new_id, split_path
from agentambit.model.requests import Approvals, Decide, Retract
from agentambit.model.retractions import (
    Action,
    ChangedEntry,
    Retracted,
    Retraction,
    Selection,
    Stage,
)
from agentambit.policy import retraction, suspicion
from agentambit.policy.erasure import is_shadow_copy
from agentambit.policy.retraction import Case, Mended

Roots = dict[Address, dict[int, Version | Event]]
"""The retracted versions. Of one that is no longer stored, only its event is known."""


def retract(context: Context, request: Retract) -> Retracted:
    earlier = ledger.listing(context)
    resumed = _unfinished(earlier, request.selection)
    job = resumed or Retraction(
        digest(new_id())[:12], request.selection, request.reason, request.by, context.now(),
        Stage.UNFINISHED,
    )  # fmt: skip
    mender, roots = Mender(context, job.id, request.by), Roots()
    writes = _selected(context, job.selection, mender)
    for address, first in ledger.reach(context, job.id).entries if resumed else ():
        mender.add(address, first)

    def take_back(case: Case) -> Mended | None:
        address, mended = case.record.address, retraction.take_back(case, job.selection)
        own = (each for each in case.history if each.retracted == job.id)
        if versions := [*own, *(mended.marked if mended else ())]:
            roots.setdefault(address, {}).update({each.version: each for each in versions})
        for each in case.history:
            writes.pop((address, each.version), None)
        return mended

    plans = mender.plan(list(mender.firsts), take_back)
    for (address, number), write in writes.items():  # these have ended, but may have been read
        if _has_ended(context, address, number) and not _is_taken(earlier, write):
            roots.setdefault(address, {})[number] = write
    if job.selection.path and len(roots) > 1:
        scopes = ", ".join(sorted(address.scope for address in roots)[:5])
        raise InvalidInput(f"several scopes have that version ({scopes}): name the project or user")
    held = _held(context, job.selection)
    if not (roots or held or resumed):
        return Retracted(unreadable=mender.damaged)

    if not request.dry_run:
        owners = (
            (at, v.project_id, v.user_id) for at, some in roots.items() for v in some.values()
        )
        firsts = ((address, min(versions)) for address, versions in roots.items())
        ledger.extend(context, job.id, firsts, [*owners, *(each[1:] for each in held)])
        ledger.save(context, job, Stage.UNFINISHED, request.by)
        for name in dict.fromkeys(each[0] for each in held):  # first, or one could still land
            with suppress(InvalidInput):  # decided meanwhile
                note = retraction.reason_of(job.id)
                approvals.decide(context, Decide(name, False, request.by, note))
        plans = mender.commit(plans, take_back)
    result = Retracted(job.id if resumed or not request.dry_run else None, changed_entries(plans))
    result.rejected = list(dict.fromkeys(each[0] for each in held))
    _follow(context, job, mender, roots, plans if request.dry_run else None, result)
    result.unreadable = list(dict.fromkeys(mender.damaged))
    if not (request.dry_run or result.unreadable):
        ledger.save(context, job, Stage.DONE)
    now = context.now()
    shadowed = {at.namespace for at, (found, _) in plans.items() if is_shadow_copy(found, now)}
    result.unreadable += [
        f"the app's own copies of {name!r} (they were written in shadow: correct them in its store)"
        for name in sorted(shadowed)
    ]
    return result


def changed_entries(plans: Plans) -> list[ChangedEntry]:
    return [
        ChangedEntry(
            address,
            tuple(each.version for each in mended.marked if not _is_undone(each)),
            mended.action,
            mended.source.version if mended.source and mended.action is Action.RESTORED else None,
        )
        for address, (_, mended) in sorted(plans.items())
        if mended.marked
    ]


def _is_undone(version: Version) -> bool:
    return version.restores is not None and version.restores == version.retracted


def _unfinished(earlier: tuple[Retraction, ...], selection: Selection) -> Retraction | None:
    """The one that this request repeats, from the earlier of their times."""
    for each in earlier:
        since = each.selection.since
        if each.stage is Stage.UNFINISHED and selection.repeats(each.selection):
            since = since and selection.since and min(since, selection.since)
            return replace(each, selection=replace(selection, since=since))
    return None


def _selected(
    context: Context, selection: Selection, mender: Mender
) -> dict[tuple[Address, int], Event]:
    """Tell the mender which entries may have selected versions, and return those writes' events."""
    namespace, key = split_path(selection.path) if selection.path else (None, None)
    wanted = Filter(
        frozenset({namespace}) if namespace else None, key, selection.scope,
        selection.agent_id, selection.session_id,
        ops=WRITES, outcomes=LANDED, since=selection.since,
    )  # fmt: skip
    writes = {}
    for write in context.store.events(wanted, None):
        if selection.matches(address := address_of(write), write) and write.version:
            mender.add(address, write.version)
            mender.note(write)
            writes[address, write.version] = write
    if namespace and key and not writes:  # its event may be gone, and an edit by hand has none
        for scope in context.store.scopes(namespace):
            mender.add(Address(namespace, scope, key), selection.version or 1)
    elif not namespace and context.policy_source.current().storage.audit_retention_days is not None:
        for address, first in _stored(context, selection, mender):
            mender.add(address, first)
    return writes


def _stored(
    context: Context, selection: Selection, mender: Mender
) -> Iterator[tuple[Address, int]]:
    """Search the histories themselves, for writes whose events have been pruned."""
    for namespace in context.policy_source.current().namespaces:
        for record in context.store.walk(namespace):
            if not isinstance(record, Record):
                mender.damaged.append(record.problem.where)
                continue
            address = record.address
            try:
                history = context.store.history(address, record.head.version)
                if first := next((v for v in history if selection.matches(address, v)), None):
                    yield address, first.version
            except Damaged:
                mender.damaged.append(address.path)


def _has_ended(context: Context, address: Address, number: int) -> bool:
    """Whether a version that the mender passed over is gone, and not exempt or damaged."""
    rule = context.policy_source.current().namespaces.get(address.namespace)
    with suppress(Damaged):
        stored = context.store.versions(address, number - 1, number)
        return not (rule and retraction.is_exempt(rule, address.key, stored))
    return False


def _is_taken(earlier: tuple[Retraction, ...], write: Event) -> bool:
    return any(
        each.stage is Stage.DONE
        and write.at <= each.at
        and each.selection.matches(address_of(write), write)
        for each in earlier
    )


def _held(
    context: Context, selection: Selection
) -> list[tuple[str, Address, str | None, str | None]]:
    """The selected writes that wait for a person: each approval's id, and whose write it is."""
    return [
        (approval.id, write.address, write.attempt.project_id, write.attempt.user_id)
        for approval in (() if selection.path else approvals.listing(context, Approvals()))
        for write in approval.writes
        if selection.matches(write.address, write.attempt)
    ]


def _follow(
    context: Context,
    job: Retraction,
    mender: Mender,
    roots: Roots,
    uncommitted: Plans | None,
    result: Retracted,
) -> None:
    """Add what was built on the roots to the result, and mark it unless this is a dry run."""
    if not roots:
        return
    start = min(_time(each) for some in roots.values() for each in some.values())
    events = context.store.events(Filter(since=start - CLOCK_SLACK), None)
    derived, sessions = suspicion.lineage(roots, events)
    result.sessions = [Identity(*each) for each in sessions]
    if context.policy_source.current().storage.audit_retention_days is not None:
        oldest = next(context.store.events(Filter(), None), None)
        result.audit_pruned = oldest is None or oldest.at > start
    for address, versions in derived.items():
        mender.add(address, min(versions))
    suspect = partial(_suspect, job.id, derived, uncommitted or {})
    plans = mender.plan(derived, suspect)
    if uncommitted is None and plans:
        ledger.extend(context, job.id, ((at, mender.firsts[at]) for at in plans))
        plans = mender.commit(plans, suspect)
    result.suspects = sorted(plans)


def _suspect(
    name: str, derived: dict[Address, dict[int, Address]], uncommitted: Plans, case: Case
) -> Mended | None:
    record, history = case.record, case.history
    if plan := uncommitted.get(record.address):
        record, marked = plan[1].record, plan[1].marked
        history = [*{v.version: v for v in (*history, *marked, record.head)}.values()]
    versions = derived[record.address]
    root = versions[max(versions)]
    source = root.path if root.scope == record.address.scope else None
    found = suspicion.suspected(record, history, versions, Suspicion(name, source=source))
    return Mended(found, (), Action.KEPT) if found else None


def _time(write: Version | Event) -> datetime:
    return write.at if isinstance(write, Event) else write.written_at
