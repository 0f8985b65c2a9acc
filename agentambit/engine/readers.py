"""Who read a claim that a resolve has overruled."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from agentambit.engine.context import Context
from agentambit.model import Address, Basis, Event, Filter, Identity, Outcome, Version
from agentambit.model.lineage import is_agents_read, is_landed, session_of
from agentambit.model.values import same
from agentambit.policy import Proposal

CLOCK_SLACK = timedelta(hours=1)
"""How much earlier than a version's time its readers' clocks may say that they read it."""
_MOST_READERS = 1000
_PAGE = 64


def misled_readers(
    context: Context, resolve: Proposal, basis: Basis | None
) -> tuple[Identity, ...]:
    """The other agents' sessions that were handed a losing claim as the value."""
    if basis is None or (found := basis.found) is None or found.deleted:
        return ()
    agreed = basis.comparison.agrees_with if basis.comparison else ()
    claims, address = {found.version, *found.agreeing, *found.differing}, resolve.address
    if claims.issubset(agreed):
        return ()
    since: datetime | None = None
    while True:  # a claim that was replaced can be older than the events loaded so far
        versions = _with_repeats(context, address, claims)
        start = min((each.written_at for each in versions.values()), default=None)
        if since and (start is None or start >= since):
            break
        since = start and start - CLOCK_SLACK
        on_key = Filter(frozenset({address.namespace}), address.key, address.scope, since=since)
        events = _distinct(context.store.events(on_key, None), address.key)
        claims = _with_replaced(claims | versions.keys(), events)
        if since is None:
            break
    value = resolve.write.value
    upheld = (number for number, each in versions.items() if same(each.value, value))
    lost = claims.union(versions).difference(agreed, upheld)
    readers = dict.fromkeys(
        session_of(read)
        for read in events
        if is_agents_read(read, address.key)
        and read.versions_given(address.key)[-1] in lost
        and read.outcome is not Outcome.OBSERVED
    )
    readers.pop(resolve.who.caller.ids[:4], None)
    return tuple(Identity(*ids) for ids in islice(readers, _MOST_READERS))


def _distinct(events: Iterator[Event], key: str) -> list[Event]:
    """The writes, and each session's first read of each version."""
    kept: dict[object, Event] = {}
    for event in events:
        if is_landed(event):
            kept[event.id] = event
        elif is_agents_read(event, key):
            kept.setdefault((session_of(event), event.versions_given(key)[-1]), event)
    return list(kept.values())


def _with_replaced(claims: set[int], events: list[Event]) -> set[int]:
    """Add the claims that stood earlier in the same dispute."""
    for write in reversed(events):
        found = write.basis and write.basis.found
        if not (is_landed(write) and write.version in claims and found):
            continue
        if found.differing or write.outcome is Outcome.EMITTED:
            claims |= {found.version, *found.agreeing, *found.differing}
    return claims


def _with_repeats(context: Context, address: Address, claims: set[int]) -> dict[int, Version]:
    """The stored versions of some claims, and of the same values just before them."""
    versions: dict[int, Version] = {}
    for number in sorted(claims):
        later = None
        for each in backwards(context, address, number):
            if each.version in versions or (later and not same(each.value, later.value)):
                break
            versions[each.version] = later = each
    return versions


def backwards(context: Context, address: Address, upto: int, after: int = 0) -> Iterator[Version]:
    """A range of a record's versions, newest first, loaded as they are needed."""
    size = 2
    while upto > after and (page := context.store.versions(address, max(after, upto - size), upto)):
        yield from reversed(page)
        upto, size = upto - size, min(2 * size, _PAGE)
