"""What a reader is shown of an entry that a retraction has touched. Other reads never get here."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from agentambit.engine.context import Context
from agentambit.engine.readers import backwards
from agentambit.engine.retracting import ledger
from agentambit.errors import InvalidInput
from agentambit.model import Kind, Record, Suspicion, Version, View
from agentambit.model.names import split_path
from agentambit.policy import Membership, retraction


def for_reader(context: Context, who: Membership, record: Record, view: View) -> Record:
    """A record with its suspicions' reasons. A log's head is its last sound item."""
    head = record.head
    if view is not View.HISTORY and head.restores and head.kind is Kind.APPEND:
        earlier = backwards(context, record.address, head.version, record.cleared)
        item = next(filter(retraction.is_item, earlier), head)
        # As a value it has the key's own version, which is what a write must expect.
        as_value = replace(item, version=head.version, retracted=head.restores)
        head = item if view is View.ITEMS else as_value
    # Of two by one retraction, the graver comes last and stays.
    told = {each.retraction: each for each in sorted(record.suspicions, key=lambda s: s.quotes)}
    suspicions = tuple(_told(context, who, record, each) for each in told.values())
    return replace(record, head=with_reasons(context, [head])[0], suspicions=suspicions)


def with_reasons(context: Context, versions: Iterable[Version]) -> tuple[Version, ...]:
    """Versions, of which those that a retraction wrote say why."""
    look_up = cache(partial(ledger.look_up, context))

    def explained(version: Version) -> Version:
        name = version.restores
        if name and version.reason == retraction.reason_of(name):
            reason = (job := look_up(name)) and job.reason
            return replace(version, reason=f"{version.reason}: {reason}") if reason else version
        return version

    return tuple(map(explained, versions))


def _told(context: Context, who: Membership, record: Record, stored: Suspicion) -> Suspicion:
    """It names the retracted key only to a reader whose own copy of that key it was."""
    job, source = ledger.look_up(context, stored.retraction), None
    if stored.source:
        with suppress(InvalidInput):
            there = context.membership(split_path(stored.source)[0], who.caller)
            source = stored.source if there.member and there.scope == record.address.scope else None
    return replace(stored, pieces=(), source=source, reason=job.reason if job else None)
