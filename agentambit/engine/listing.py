"""Looking at the caller's scope as a whole: checking it, listing it and following its changes."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from time import monotonic

from msgspec.structs import replace

from agentambit.engine import contradictions, expiry
from agentambit.engine.context import Context
from agentambit.engine.events import basis, event
from agentambit.engine.retracting import shown
from agentambit.errors import REWOUND, InvalidInput
from agentambit.model import (
    LANDED,
    Address,
    Filter,
    Op,
    Outcome,
    Record,
    View,
)
from agentambit.model.names import MAX_KEY, check_name
from agentambit.model.requests import (
    Admitted,
    AssertScope,
    Changed,
    Changes,
    Detail,
    Listed,
    Listing,
    Order,
)
from agentambit.policy import lifecycle, reading, remarks
from agentambit.policy.scope import Membership
from agentambit.stores import Rewindable, Unreadable

_CHANGING = frozenset(
    {Op.WRITE, Op.DELETE, Op.ANNOTATE, Op.EXPIRE, Op.ARCHIVE, Op.ERASE, Op.RETRACT}
)


def assert_scope(context: Context, request: AssertScope) -> Admitted:
    who = context.membership(request.namespace, request.caller)
    if not who.member:
        return Admitted("", violation=context.refuse_outsider(who, Op.ASSERT))
    context.audit(event(who, Op.ASSERT, Outcome.OK, None, context.now(), basis=basis(who)))
    return Admitted(who.scope, who.rule)


def listing(context: Context, request: Listing) -> Listed:
    who = context.membership(request.namespace, request.caller)
    op = Op.READ if request.detail is Detail.READ else Op.LIST
    if not who.member:
        return Listed(violation=context.refuse_outsider(who, op))
    now = context.now()
    keys: list[str] = []
    records: list[Record] = []
    withheld: list[str] = []
    damaged: list[str] = []
    expired: list[Address] = []
    to_skip, resume = request.offset, None
    for found in _candidates(context, who, request) if request.limit != 0 else ():
        if isinstance(found, Unreadable):
            damaged.append(found.key)
        elif (
            outcome := reading.own_outcome(who.for_key(found.address.key), found, now)
        ) is Outcome.MISS:
            expired += [found.address] if lifecycle.could_revive(who.rule, found, now) else []
        elif outcome is Outcome.BLOCKED and request.detail is not Detail.KEYS:
            withheld.append(found.address.key)
        elif to_skip:
            to_skip -= 1
        else:
            keys.append(found.address.key)
            if request.detail is not Detail.KEYS:
                is_plain = not (found.remarks or found.contradictions or found.retouched)
                records.append(found if is_plain else _as_shown(context, who, found, request, now))
            if len(keys) == request.limit:
                resume = f"{found.head.written_at.isoformat()} {found.address.key}"
                break

    if expired:
        expiry.keep_expired(context, who.rule, expired)
    outcome = Outcome.OK if keys else Outcome.MISS
    on_spill = who.rule.on_spill or next((k.on_spill for k in who.rule.keys if k.on_spill), None)
    peeked = records if request.detail is Detail.PEEK else ()
    facts = basis(
        who,
        position=request.position,
        withheld=tuple(withheld),
        disputed=tuple([record.address.key for record in peeked if record.disputed]),
        retention_days=who.rule.retention_days,
        guarded=on_spill is not None,
    )
    audited = event(who, op, outcome, None, now, basis=facts)
    if request.detail is Detail.READ and records:
        audited = replace(
            audited,
            versions={record.address.key: record.head.version for record in records},
            told_of=tuple(record.address.key for record in records if record.contended),
        )
    context.audit(audited)
    return Listed(
        tuple(keys), tuple(records), resume, tuple(withheld), tuple(damaged), None, on_spill
    )


def _as_shown(
    context: Context, who: Membership, record: Record, request: Listing, now: datetime
) -> Record:
    if record.contradictions:
        record = contradictions.for_reader(context, who, record, now)
    if record.retouched:
        record = shown.for_reader(context, who, record, View.VALUE)
    return remarks.for_reader(who.for_key(record.address.key), record, request.position, now)


def _candidates(
    context: Context, who: Membership, request: Listing
) -> Iterator[Record | Unreadable]:
    if request.keys is not None:
        for key in request.keys:
            check_name("the key", key, MAX_KEY)
        loaded = (context.store.load(Address(who.namespace, who.scope, k)) for k in request.keys)
        return (record for record in loaded if record is not None)
    after = None
    if request.after is not None:
        time, _, key = request.after.partition(" ")
        try:
            after = datetime.fromisoformat(time), key
            if after[0].tzinfo is not UTC:
                raise ValueError
            check_name("the key", key, MAX_KEY)
        except ValueError:
            raise InvalidInput("`after` must be the `next` of an earlier page") from None
    expect = None if request.limit is None else request.limit + request.offset
    newest_first = request.order is Order.NEWEST
    return context.store.scan(who.namespace, who.scope, request.prefix, newest_first, after, expect)


def changes(context: Context, request: Changes) -> Changed:
    """List the keys of the caller's scope that changed after a cursor.

    It is not audited: it names only the caller's own keys, and caches poll it.
    """
    who = context.membership(request.namespace, request.caller)
    if not who.member:
        return Changed((), "", context.refuse_outsider(who, Op.LIST))
    store, second = context.store, f"{monotonic():.0f}"
    stamp, moved_at, after = _parts_of(request.after)
    # The place in the audit is there to fall back on, so it need only move on now and then.
    end = after if moved_at == second or not stamp else store.audit_end()
    changed, stamp = store.changed_since(stamp)
    keys: dict[str, object] = {}
    if changed is not None:
        keys = {key: None for *place, key in changed if place == [who.namespace, who.scope]}
    else:
        end = store.audit_end()  # taken first: a later change is told twice, never missed
        if request.after is not None and after != end:
            if isinstance(store, Rewindable) and store.rewound(after):
                raise InvalidInput(f"{REWOUND}: start again without one")
            wanted = Filter(
                frozenset({who.namespace}), scope=who.scope, ops=_CHANGING, outcomes=LANDED
            )
            for change in store.events(wanted, after):
                keys.update((change.versions or {}) if change.key is None else {change.key: None})
    return Changed(tuple(keys), f"{stamp} {second} {end}")


def _parts_of(cursor: str | None) -> list[str]:
    """Split a cursor: the store's stamp, when the audit position last moved, and that position."""
    if cursor is None:
        return ["", "", ""]
    if not isinstance(cursor, str) or len(parts := cursor.split(" ")) != 3:
        raise InvalidInput(f"{cursor!r:.60} is not a cursor that `changes` returned")
    return parts
