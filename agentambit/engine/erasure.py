"""Erasing a user's, a project's or a key's values from everything the store keeps."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import groupby

from msgspec.structs import replace

from agentambit.engine import approvals, erased_since, old_stores
from agentambit.engine.context import STATE_RULE, Context, Records
from agentambit.engine.events import event
from agentambit.engine.expiry import in_batches
from agentambit.engine.meaning.upkeep import forget_ended
from agentambit.engine.retracting.ledger import erase_reasons
from agentambit.errors import Damaged, Unavailable
from agentambit.model import Address, Archived, Filter, Op, Outcome, Record, Status, Version
from agentambit.model.names import DERIVED, PREFERENCES, RESERVED, split_path
from agentambit.model.requests import Caller, Decide, Erase, Erased, ErasedEntry
from agentambit.policy import erasure, lifecycle
from agentambit.policy.scope import Membership
from agentambit.stores import Batch, Change, Unreadable

Plan = tuple[Change, int] | None
"""The change that erases a subject from a record, and how many versions it affects."""
Ahead = Callable[[Record, Sequence[Version]], None]
"""Takes emptied versions of a record off a plan, which would otherwise hold too many."""
_VERSIONS_AT_ONCE = 5000


def erase(context: Context, request: Erase) -> Erased:
    """Erase a subject's values from the store, and from those that migrations left behind.

    Each step commits by itself, so an erasure that is interrupted is finished by running it again.
    """
    if not request.dry_run:
        erased_since.note(context, request.subject)
    erased = _erase_store(context, request)

    def erase_old(old: Context) -> None:
        found = _erase_store(old, request)
        erased.old_stores += bool(found)
        erased.unreadable += found.unreadable

    erased.unreadable.extend(old_stores.visit(context, erase_old))
    return erased


def _erase_store(context: Context, request: Erase) -> Erased:
    erased = Erased()
    # Approvals go first: one granted meanwhile would put a value back.
    _erase_approvals(context, request, erased)
    _erase_entries(context, request, erased)
    _erase_archive(context, request, erased)
    _erase_violations(context, request, erased)
    try:
        erased.retractions = erase_reasons(context, request)
    except Damaged as error:
        erased.unreadable.append(str(error))
    if not request.dry_run:
        erased.unreadable += forget_ended(context, request.subject)
        subject, now = request.subject, context.now()
        by = Caller(request.by, None, subject.project_id, subject.user_id, operator=True)
        namespace, key = (
            split_path(subject.path) if subject.path else (erased_since.NAMESPACE, None)
        )
        done = event(
            Membership(namespace, STATE_RULE, by, True, ""), Op.ERASE, Outcome.OK, key, now
        )
        context.transact([], lambda _: (Batch(events=[done]), None))
        try:
            context.store.scrub()
        except Unavailable as error:  # the old stores and wrapped stores must still have their turn
            erased.unreadable.append(f"the store's leftovers ({error})")
    return erased


def _erase_entries(context: Context, request: Erase, erased: Erased) -> None:
    subject, store = request.subject, context.store
    only, key = split_path(subject.path) if subject.path else (None, None)
    rules = context.policy_source.current().namespaces
    for namespace in store.namespaces():
        derived = namespace.startswith(DERIVED)
        reached = only in (None, namespace) and namespace[0] != RESERVED
        if not (derived or reached):
            continue
        candidates, is_shadowed = [], False
        for found in store.walk(namespace):
            if isinstance(found, Unreadable):
                erased.unreadable.append(found.problem.where)
            elif erasure.is_exempt(rules.get(namespace), found):
                continue
            elif derived or key in (None, found.address.key):
                try:
                    if _plan(context, request, found, _skip):
                        candidates.append(found.address)
                        is_shadowed = is_shadowed or erasure.is_shadow_copy(found, context.now())
                except Damaged:  # its older versions; the other entries must still go
                    erased.unreadable.append(found.address.path)
        if is_shadowed:
            erased.unreadable.append(
                f"the app's own copies of {namespace!r} (they were written in shadow: "
                "call adopt(observed=True) on the adapter, and erase again)"
            )
        for some in in_batches(candidates, 100):
            # Histories are read outside the transaction, which would keep writers waiting.
            loaded = {address: store.load(address) for address in some}
            ahead = _skip if request.dry_run else partial(_replace_versions, context)
            plans = {at: (one, _plan(context, request, one, ahead)) for at, one in loaded.items()}
            erased.entries += context.transact(some, partial(_erase_some, context, request, plans))


def _plan(context: Context, request: Erase, record: Record | None, ahead: Ahead | None) -> Plan:
    if record is None or record.retired:
        return None
    address, now = record.address, context.now()
    if address.namespace == PREFERENCES and all(
        each.user_id and not erasure.covers(request.subject, address.path, None, each)
        for each in context.store.history(address, record.head.version)
        if each.value
    ):
        return None
    if address.namespace.startswith(DERIVED):
        return Change(lifecycle.retired(record, now), reset=True), 0
    if erasure.owns(request.subject, address.path, address.scope):
        ahead = _skip  # the whole history is dropped
    left, count = _remains(context, request, record, ahead)
    if stub := erasure.tombstone(request.subject, left, Caller(request.by), now):
        return Change(stub, reset=True), count
    if left.blanked or left.record != record:
        return Change(left.record, replaced=left.blanked), count
    return None


def _remains(
    context: Context, request: Erase, record: Record, ahead: Ahead | None
) -> tuple[erasure.Remains, int]:
    """What is left of a record, and how many versions are emptied.

    The last of those never go `ahead`, so an interrupted erasure still finds the entry.
    """
    history = context.store.history(record.address, record.head.version)
    left, count = erasure.from_entry(request.subject, record, ()), 0
    for _, some in groupby(history, lambda version: version.version // _VERSIONS_AT_ONCE):
        found = erasure.from_entry(request.subject, record, some)
        count, earlier = count + len(found.blanked), left.blanked
        if ahead and found.blanked and len(earlier) >= _VERSIONS_AT_ONCE:
            ahead(record, earlier)
            earlier = ()
        kept = found.record if found.blanked else left.record
        left = erasure.Remains(kept, earlier + found.blanked, left.others or found.others)
    return left, count


def _skip(record: Record, versions: Sequence[Version]) -> None:
    """Store nothing, for a plan that only looks."""


def _replace_versions(context: Context, record: Record, versions: Sequence[Version]) -> None:
    def change(stored: Records) -> tuple[Batch, None]:
        live = (each for each in stored.values() if each and not each.retired)
        return Batch([Change(each, replaced=versions) for each in live]), None

    context.transact([record.address], change)


def _erase_some(
    context: Context,
    request: Erase,
    plans: Mapping[Address, tuple[Record | None, Plan]],
    stored: Records,
) -> tuple[Batch, list[ErasedEntry]]:
    batch, entries, by = Batch(), [], Caller(request.by, operator=True)
    for address, record in stored.items():
        planned_for, plan = plans[address]
        if plan := plan if record == planned_for else _plan(context, request, record, None):
            change, count = plan
            batch.changes.append(change)
            if not address.namespace.startswith(DERIVED):
                who = Membership(address.namespace, STATE_RULE, by, True, address.scope)
                number = change.record.head.version
                batch.events.append(
                    event(who, Op.ERASE, Outcome.OK, address.key, context.now(), number)
                )
                entries.append(ErasedEntry(address, count, change.record.retired))
    return Batch() if request.dry_run else batch, entries


def _erase_archive(context: Context, request: Erase, erased: Erased) -> None:
    entries = set()  # one with a long history is in several parts
    for item in context.store.archived():
        record, blanked, _ = erasure.from_entry(request.subject, item.record, item.versions)
        if blanked or record != item.record:
            versions = {each.version: each for each in (*item.versions, *blanked)}
            left = Archived(record, tuple(versions.values()), item.archived_at)
            _replace(context, request, Batch(archived=[left]))
            entries.add((record.address, record.created_at))
    erased.archived = len(entries)


def _erase_violations(context: Context, request: Erase, erased: Erased) -> None:
    changed = [
        redacted
        for _, violation in context.store.violations(Filter(), None)
        if (redacted := erasure.from_violation(request.subject, violation)) != violation
    ]
    erased.violations = len(changed)
    for some in in_batches(changed):
        _replace(context, request, Batch(violations=some))


def _erase_approvals(context: Context, request: Erase, erased: Erased) -> None:
    def redact(stored: Records) -> tuple[Batch, None]:
        (record,) = filter(None, stored.values())
        approval = erasure.from_approval(request.subject, approvals.held_in(record))
        number, by = record.head.version + 1, Caller(request.by)
        change = approvals.stored_as(approval, number, by, context.now())
        return Batch([replace(change, reset=True)]), None

    for record in list(context.store.walk(approvals.NAMESPACE)):
        if isinstance(record, Unreadable):
            erased.unreadable.append(record.problem.where)
        elif record.head.value:
            approval = approvals.held_in(record)
            if erasure.from_approval(request.subject, approval) == approval:
                continue
            erased.approvals += 1
            if not request.dry_run:
                if approval.status is Status.PENDING:
                    approvals.decide(context, Decide(approval.id, False, request.by))
                context.transact([record.address], redact)


def _replace(context: Context, request: Erase, batch: Batch) -> None:
    if not request.dry_run:
        context.transact([], lambda _: (batch, None))
