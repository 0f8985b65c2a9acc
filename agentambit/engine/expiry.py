"""Ending entries: on request, when a session closes, and in the sweep."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from agentambit.engine.context import Context, Records, log
from agentambit.engine.events import basis, event
from agentambit.errors import Damaged, InvalidInput
from agentambit.model import Address, Archived, Op, Outcome, Record, Version
from agentambit.model.config import Dimension, OnExpire, Rule
from agentambit.model.names import MAX_KEY, RESERVED, Scope, check_name
from agentambit.model.requests import Caller, CloseSession, Expire, Touched
from agentambit.policy import lifecycle
from agentambit.policy.scope import Membership, in_session
from agentambit.stores import Batch, Change

T = TypeVar("T")
_SWEEPER = Caller("ambit", operator=True)
_PART_BYTES = 2 * 2**20
"""A longer history is archived in parts of about this size."""


def in_batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Split items into lists.

    Long jobs commit one at a time, so that live writers get their turn.
    """
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def dispose(
    context: Context, batch: Batch, rule: Rule, record: Record | None, now: datetime
) -> bool:
    """If the record has expired, add its archiving to the batch and return True."""
    if record is None or not _is_due(rule, record, now):
        return False
    kept = _is_kept(rule, record)
    versions = context.store.versions(record.address, 0, record.head.version) if kept else ()
    _end(batch, rule, record, versions, now)
    return True


def _is_due(rule: Rule, record: Record, now: datetime) -> bool:
    return not record.retired and lifecycle.expired(rule, record, now)


def _is_kept(rule: Rule, record: Record) -> bool:
    namespace, _, key = record.address
    return rule.for_key(key).on_expire is not OnExpire.DELETE and namespace[0] != RESERVED


def _end(
    batch: Batch, rule: Rule, record: Record, versions: Iterable[Version], now: datetime
) -> None:
    namespace, scope, key = record.address
    if kept := _is_kept(rule, record):
        batch.archived.append(Archived(replace(record, contradictions=()), tuple(versions), now))
    who = Membership(namespace, rule, _SWEEPER, True, scope)
    op = Op.ARCHIVE if kept else Op.ERASE
    batch.events.append(event(who, op, Outcome.OK, key, now, record.head.version))


def keep_expired(context: Context, rule: Rule, addresses: Iterable[Address]) -> None:
    """Note that a reader has found these records expired, so that no clock brings them back."""

    def note(stored: Records) -> tuple[Batch, None]:
        now = context.now()
        due = (r for r in stored.values() if r and lifecycle.could_revive(rule, r, now))
        return Batch([Change(replace(record, expired_by=now)) for record in due]), None

    for some in in_batches(addresses):
        context.transact(some, note)


def expire(context: Context, request: Expire) -> Touched:
    who = context.membership(request.namespace, request.caller)
    if not who.member:
        return Touched(violation=context.refuse_outsider(who, Op.EXPIRE))
    for key in request.keys:
        check_name("the key", key, MAX_KEY)
    ended = _expire(context, who, request.keys)
    if request.sweep:
        retire_all(context, who.rule, [Address(who.namespace, who.scope, key) for key in ended])
    return Touched(tuple(ended))


def _expire(context: Context, who: Membership, keys: Mapping[str, int | None]) -> list[str]:
    def decide(stored: Records) -> tuple[Batch, list[str]]:
        now, batch, ended = context.now(), Batch(), {}
        for address, found in stored.items():
            record = lifecycle.visible(who.rule, found, now)
            if record is not None and keys[address.key] in (None, record.head.version):
                # Dated no later than its last write, so a clock that steps back cannot revive it.
                ends = min(now, record.head.written_at, record.created_at)
                batch.changes.append(Change(replace(record, expires_at=ends)))
                ended[address.key] = record.head.version
        if ended:
            done = event(who, Op.EXPIRE, Outcome.OK, None, now, versions=ended, basis=basis(who))
            batch.events.append(done)
        return batch, list(ended)

    addresses = (Address(who.namespace, who.scope, key) for key in keys)
    return [key for some in in_batches(addresses) for key in context.transact(some, decide)]


def close_session(context: Context, request: CloseSession) -> int:
    ended = 0
    for namespace, rule in context.policy_source.current().namespaces.items():
        if Dimension.SESSION not in rule.dimensions:
            continue
        for scope in _session_scopes(context, namespace, rule, request):
            who = Membership(namespace, rule, request.caller, True, scope)
            records = (r for r in context.store.walk(namespace, scope) if isinstance(r, Record))
            has_value = {record.address.key: bool(record.head.value) for record in records}
            # A deleted entry's history ends too, but it is not counted.
            ended += sum(has_value[key] for key in _expire(context, who, dict.fromkeys(has_value)))
    return ended


def _session_scopes(
    context: Context, namespace: str, rule: Rule, request: CloseSession
) -> list[Scope]:
    caller = request.caller
    if not caller.operator:
        try:
            who = context.membership(namespace, caller)
        except InvalidInput:  # it lacks an id that the scope needs, so it holds nothing here
            return []
        return [who.scope] if who.member else []
    scopes = context.store.scopes(namespace)
    return [scope for scope in scopes if in_session(rule, scope, caller, request.any_agent)]


def retire_all(context: Context, rule: Rule, due: list[Address]) -> int:
    """Archive or delete those of some records that have expired, and count them."""
    retired = 0
    for left in in_batches(due, 100):
        while left:
            count, left = context.transact(left, partial(_retire, context, rule))
            retired += count
    return retired


def _retire(
    context: Context, rule: Rule, stored: Records
) -> tuple[Batch, tuple[int, list[Address]]]:
    """Retire records until a part's worth is archived. Answers how many, and which are left."""
    now, batch, size, left = context.now(), Batch(), 0, []
    for address, record in stored.items():
        if record is None or not _is_due(rule, record, now):
            continue
        if size >= _PART_BYTES:
            left.append(address)
            continue
        try:
            versions, more = _oldest(context, record) if _is_kept(rule, record) else ([], False)
        except Damaged as error:  # it stays expired, and holds up none of the others
            log.warning("%s; it was not archived", error)
            continue
        size += sum(map(_size, versions))
        if more:
            # One commit moves the part, so a sweep that is killed neither loses nor repeats it.
            part = Record(address, versions[-1], record.created_at)
            batch.archived.append(Archived(part, tuple(versions), now))
            rest = replace(record, kept_from=part.head.version + 1, expired_by=now)
            batch.changes.append(Change(rest, trim=True))
            left.append(address)
        else:
            _end(batch, rule, record, versions, now)
            batch.changes.append(Change(lifecycle.retired(record, now), reset=True))
    return batch, (len(batch.events), left)


def _oldest(context: Context, record: Record) -> tuple[list[Version], bool]:
    """A part's worth of a record's oldest versions, and whether more follow."""
    versions, size = [], 0
    for version in context.store.history(record.address, record.head.version):
        versions.append(version)
        size += _size(version)
        if size >= _PART_BYTES:
            return versions, version.version < record.head.version
    return versions, False


def _size(version: Version) -> int:
    return len(version.value) + 500  # its ids and times
