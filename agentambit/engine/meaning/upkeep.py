"""An operator's requests about contradictions, and forgetting what has ended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from time import monotonic

from msgspec.structs import replace

from agentambit.engine.context import Context, Records
from agentambit.engine.contradictions import standing
from agentambit.engine.events import event
from agentambit.engine.expiry import in_batches
from agentambit.engine.meaning import dismissals, ledger, recording, settling
from agentambit.engine.meaning.index import index_of
from agentambit.engine.meaning.review import Review
from agentambit.engine.queries import intact
from agentambit.errors import Damaged, InvalidInput, Unavailable
from agentambit.meaning.panel import no_judge
from agentambit.model import Address, Op, Outcome, Party, Reason, Record, Subject, Violation
from agentambit.model.names import Scope, split_path
from agentambit.model.requests import Caller, Contradictions, Dismiss, Placed, Scan, Scanned
from agentambit.model.values import encode
from agentambit.policy import Membership, contradictions, lifecycle
from agentambit.policy.findings import author
from agentambit.stores import Batch, Change

_STEP_SEC = 1
_ENTRIES_AT_ONCE, _STATEMENTS_AT_ONCE = 16, 64


def scan(context: Context, request: Scan) -> Scanned:
    """Judge what a scope has due, for about a second. Each batch commits by itself."""
    namespace, scope = request.namespace, request.scope
    if (judge := context.judges.of(namespace)) is None:
        raise InvalidInput(no_judge(namespace))
    index = index_of(context, namespace, scope, judge.embedder)
    judged, until = 0, monotonic() + _STEP_SEC
    for group, waiting in list(index.waiting.items()):
        while waiting and (not judged or monotonic() < until):
            with index.lock:
                keys = list(islice(waiting, _ENTRIES_AT_ONCE))
                for key in [key for key in keys if not index.is_live(key)]:
                    del waiting[key]
                dues = [
                    settling.Due(key, most=_STATEMENTS_AT_ONCE) for key in keys if key in waiting
                ]
            review = Review(context, index, group, judge)
            judged += (count := settling.settle(context, index, review, dues, in_turn=True).judged)
            if review.failure or (review.has_asked and not count):
                cause = review.failure or "the judge left pairs unanswered"
                raise Unavailable(f"{cause}. Scan again to go on from here")
    return Scanned(judged, sum(map(len, list(index.waiting.values()))))


def listing(context: Context, request: Contradictions) -> tuple[Placed, ...]:
    if request.namespace is not None:
        context.policy_source.rule(request.namespace)
    found = _standing(context, request)
    return tuple(sorted(found, key=lambda each: each.contradiction.later.by.written_at))


def _standing(context: Context, request: Contradictions) -> Iterator[Placed]:
    now, among = context.now(), request.among
    for namespace, rule in context.policy_source.current().namespaces.items():
        if request.namespace not in (None, namespace):
            continue
        named = (intact(context, at) for at in among or () if at.namespace == namespace)
        for record in context.store.walk(namespace) if among is None else named:
            if isinstance(record, Record) and record.contradictions:
                for each in standing(context, rule, record, now):
                    if each.later.key == record.address.key:
                        yield Placed(namespace, record.address.scope, each)


def dismiss(context: Context, request: Dismiss) -> None:
    violation = context.store.violation(request.id)
    *rivals, later = parties = _parties(context, request.id, violation)
    (namespace, key), scope = split_path(later.path or ""), later.scope or ""
    entries = {Address(namespace, scope, split_path(each.path or "")[1]) for each in parties}
    pairs = {
        dismissals.address_of(namespace, scope, rival.value, later.value): (rival, later)
        for rival in rivals
        if type(rival.value) is type(later.value) is str
    }

    def decide(stored: Records) -> tuple[Batch, None]:
        now, batch = context.now(), Batch()
        if (current := violation and context.store.violation(request.id)) is not None:
            if current.dismissed_by:
                return batch, None
            batch.violations.append(replace(current, dismissed_by=request.by))
        batch.changes += [dismissals.saved(at, stored[at], two, now) for at, two in pairs.items()]
        for entry in filter(None, map(stored.get, entries)):
            left = contradictions.keeping(entry, lambda each: each.id != request.id)
            batch.changes += [Change(left)] if left != entry else []
        person = Caller(request.by, operator=True)
        who = Membership(namespace, context.rule(namespace), person, True, scope)
        batch.events.append(event(who, Op.DISMISS, Outcome.OK, key, now, later.version))
        return batch, None

    context.transact([*entries, *pairs], decide)


def _parties(context: Context, name: str, violation: Violation | None) -> list[Party]:
    """The statements that an id names, each with its path and text. The latest comes last."""
    if violation is not None:
        if violation.reason not in (Reason.MEANING, Reason.SIMILAR):
            raise InvalidInput(
                f"violation {name} is not a contradiction between two statements, "
                "so it cannot be dismissed. A dispute over one key is settled with `resolve`"
            )
        return [replace(each, path=each.path or violation.path) for each in violation.parties]
    for placed in _standing(context, Contradictions()):  # a remark has no violation
        namespace, scope, each = placed.namespace, placed.scope, placed.contradiction
        if each.id == name:
            sides = each.earlier, each.later
            return [author(s.by, scope, encode(s.text), f"{namespace}/{s.key}") for s in sides]
    raise InvalidInput(f"there is no violation or contradiction {name!r:.60}")


def forget_ended(context: Context, erased: Subject | None = None) -> list[str]:
    """Drop the vectors and verdicts of ended statements, and an erased subject's dismissals.

    Returns where any are that cannot be read.
    """
    store, rules = context.store, context.policy_source.current().namespaces
    if erased is not None:
        context.indexes.clear()
        context.statements.clear()
    outdated: dict[tuple[str, Scope], list[str]] = defaultdict(list)
    doomed, unreadable = [], []
    for stored in chain(store.walk(dismissals.NAMESPACE), store.walk(ledger.NAMESPACE)):
        if not isinstance(stored, Record):
            unreadable.append(stored.problem.where)
        elif stored.retired:
            continue
        elif stored.address.namespace == dismissals.NAMESPACE:
            doomed += [stored.address] if erased and dismissals.concerns(erased, stored) else []
        elif (known := ledger.held_in(stored)) is None or known.namespace not in rules:
            doomed.append(stored.address)
        elif _is_outdated(context, known, stored.address.scope):
            outdated[known.namespace, stored.address.scope].append(known.key)
    for (namespace, scope), keys in outdated.items():
        for some in in_batches(keys, 100):
            recording.record(context, namespace, scope, dict.fromkeys(some))

    def retire(stored: Records) -> tuple[Batch, None]:
        now = context.now()
        return Batch(
            [c for at, one in stored.items() for c in ledger.saved(at, one, None, now)]
        ), None

    for addresses in in_batches(doomed):
        context.transact(addresses, retire)
    return unreadable


def _is_outdated(context: Context, known: ledger.Ledger, scope: Scope) -> bool:
    try:
        entry = context.store.load(Address(known.namespace, scope, known.key))
    except Damaged:
        return False
    live = lifecycle.live(context.rule(known.namespace), entry, context.now())
    return live is None or bool(live.contradictions) or live.head.version != known.version
