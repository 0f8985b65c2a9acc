"""Looking at the whole workspace: its audit, violations, disputes and health."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from agentambit.engine.context import Context
from agentambit.engine.events import started_a_copy
from agentambit.engine.past import StoredPast
from agentambit.errors import Damaged, InvalidInput
from agentambit.model import (
    LANDED,
    Address,
    Event,
    Filter,
    Op,
    Outcome,
    Party,
    Problem,
    Record,
    Source,
    Version,
    Violation,
)
from agentambit.model.config import Rule
from agentambit.model.names import RESERVED, Scope, split_path
from agentambit.model.requests import (
    Authorship,
    Caller,
    Check,
    Checked,
    Disputes,
    EventPage,
    Events,
    OwnReads,
    OwnViolations,
    Scopes,
    Sighting,
    ViolationPage,
    Violations,
)
from agentambit.model.values import NOTHING
from agentambit.policy import disclosure, lifecycle
from agentambit.policy.scope import Membership, fits
from agentambit.stores import Unreadable

_PAGE = 1000


def hours_before(now: datetime, hours: float | None) -> datetime | None:
    if hours is None:
        return None
    if isinstance(hours, bool) or not isinstance(hours, int | float) or not hours >= 0:
        raise InvalidInput(f"since_hours must be a number, 0 or more, not {hours!r:.40}")
    return now - timedelta(hours=min(hours, 24 * 365 * 1000))


def events(context: Context, request: Events) -> EventPage:
    page = tuple(islice(context.store.events(request.filter, request.after), request.limit))
    return EventPage(page, more=len(page) == request.limit)


def authorship(context: Context, request: Authorship) -> Version | None:
    split_path(request.address.path)
    found = StoredPast(context.store, request.address)
    with suppress(KeyError):
        if 0 < request.version < 2**62 and not (version := found[request.version]).erased:
            return replace(version, value=NOTHING, own_copy=NOTHING, reason=None)
    return None


def violations(context: Context, request: Violations) -> ViolationPage:
    page = list(islice(context.store.violations(request.filter, request.after), request.limit))
    resume = page[-1][0] if len(page) == request.limit > 0 else None
    return ViolationPage(tuple(violation for _, violation in page), resume)


def own_violations(context: Context, request: OwnViolations) -> ViolationPage:
    caller = request.caller
    rules = context.policy_source.current().namespaces
    memberships: dict[str, Membership] = {}
    for namespace in rules if request.namespace is None else [request.namespace]:
        try:
            memberships[namespace] = context.membership(namespace, caller)
        except InvalidInput:
            if request.namespace is not None:
                raise
    since = hours_before(context.now(), request.since_hours)
    wanted = Filter(frozenset(memberships), agent_id=caller.agent_id, since=since)
    own: list[Violation] = []
    for cursor, violation in context.store.violations(wanted, request.after):
        who = memberships[violation.namespace]
        if disclosure.concerns(who, violation):
            if any(_has_expired(context, who, violation, party) for party in violation.parties):
                violation = disclosure.without_values(violation)
            own.append(disclosure.redacted(who, violation))
            if len(own) == _PAGE:
                return ViolationPage(tuple(own), cursor)
    return ViolationPage(tuple(own))


def _has_expired(context: Context, who: Membership, violation: Violation, party: Party) -> bool:
    """Whether this side quotes a version that agents may never see again."""
    if not party.json or party.version is None:
        return False
    namespace, key = split_path(party.path or violation.path)
    address, number = Address(namespace, who.scope, key), party.version
    try:
        record = lifecycle.visible(who.rule, context.store.load(address), context.now())
        return record is None or (
            number <= record.cleared and not context.store.versions(address, number - 1, number)
        )
    except Damaged:
        return True


def own_reads(context: Context, request: OwnReads) -> tuple[Sighting, ...]:
    """Rebuild from the audit what a run had read before it moved to this caller's process."""
    caller, found = request.caller, []
    for each in context.store.events(
        Filter(session_id=caller.session_id, since=request.since), None
    ):
        if each.basis is None or not _could_recall(context, caller, each):
            continue
        versions: dict[str, int | None] = {}
        if each.op is Op.READ and each.key is None:
            versions |= each.versions or {}
        elif (
            each.key
            and each.op is Op.READ
            and each.basis.upto is None
            and each.outcome not in (Outcome.BLOCKED, Outcome.OBSERVED)
        ):
            versions[each.key] = each.basis.found.version if each.basis.found else 0
        elif (
            each.key
            and each.op in (Op.WRITE, Op.DELETE)
            and (each.first_version or each.outcome in LANDED)
        ):
            has_it = each.first_version or started_a_copy(each)
            versions[each.key] = each.version if has_it else None
        found += [
            Sighting(
                each.agent_id, each.branch, f"{each.namespace}/{key}", version, each.basis.position
            )
            for key, version in versions.items()
        ]
    return tuple(found)


def _could_recall(context: Context, caller: Caller, event: Event) -> bool:
    position = event.basis and event.basis.position
    if not position or not (event.agent_id == caller.agent_id or position.source is Source.NODE):
        return False
    try:
        who = context.membership(event.namespace, caller)
    except InvalidInput:
        return False
    theirs = event.scope, event.session_id, event.project_id, event.user_id
    return who.member and theirs == (who.scope, *who.caller.ids[1:4])


def disputes(context: Context, request: Disputes) -> tuple[Record, ...]:
    rules = context.policy_source.current().namespaces
    if request.namespace is not None:
        rules = {request.namespace: context.policy_source.rule(request.namespace)}
    now, store = context.now(), context.store
    records: Iterable[Record | Unreadable | None]
    if request.among is None:
        records = (record for name in rules for record in store.walk(name, disputed=True))
    else:
        records = (_intact(context, at) for at in request.among if at.namespace in rules)
    found = [
        record
        for record in records
        if isinstance(record, Record)
        and record.disputed
        and lifecycle.live(rules[record.address.namespace], record, now)
    ]
    found = [replace(record, remarks=(), contradictions=(), suspicions=()) for record in found]
    return tuple(sorted(found, key=lambda record: record.head.written_at))


def _intact(context: Context, address: Address) -> Record | None:
    try:
        return context.store.load(address)
    except Damaged:
        return None


def scopes(context: Context, request: Scopes) -> tuple[Scope, ...]:
    namespace, prefix, store = request.namespace, request.prefix, context.store
    return tuple(
        scope
        for scope in sorted(store.scopes(namespace))
        if not prefix or next(store.scan(namespace, scope, prefix, False, None, 1), None)
    )


def check(context: Context, _: Check) -> Checked:
    problems = list(context.store.check())
    rules = context.policy_source.current().namespaces
    entries = 0
    for namespace in context.store.namespaces():
        rule = rules.get(namespace)
        held = 0
        for record in context.store.walk(namespace):
            if isinstance(record, Unreadable):
                problems.append(record.problem)
            elif not record.retired:
                held += 1
                problems += _problems_of(context, rule, record)
        if namespace[0] != RESERVED:
            entries += held
            if held and rule is None:
                problems.append(Problem(namespace, "holds entries but is not declared", False))
    return Checked(entries, tuple(problems))


def _problems_of(context: Context, rule: Rule | None, record: Record) -> Iterator[Problem]:
    address, head = record.address, record.head
    where = f"{address.path} ({address.scope})" if address.scope else address.path
    if rule is not None and not fits(rule, address.scope):
        yield Problem(where, "is stored under a scope that the namespace does not have")
    try:
        numbers = [v.version for v in context.store.history(address, head.version)]
    except Damaged as error:
        yield Problem(where, str(error))
        return
    if not numbers or numbers != list(range(numbers[0], head.version + 1)):
        yield Problem(where, "has versions missing from its history")
