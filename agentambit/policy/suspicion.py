"""Which entries were built on a retracted version, and for how long their readers are told.

A suspicion names the pieces of the value that it is about, by fingerprint. It stands for as long as
any of them does, so an edit elsewhere in the value is no rewrite.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from agentambit.model import Address, Event, Kind, Op, Outcome, Record, Suspicion, Version
from agentambit.model.lineage import WRITES, AfterRead, Session, address_of, is_landed, session_of
from agentambit.model.names import digest
from agentambit.model.parts import ABSENT, decoded

_MOST_PIECES = 1000
_SENTENCE_END = re.compile(r"[.!?;]+(?:\s|\Z)|\n")


def pieces(value: Any) -> set[str]:
    """The fingerprints of a decoded value's sentences, lines, fields and list items."""
    return {digest(*each)[:12] for each in _pieces(value, ())}


def _pieces(value: Any, fields: tuple[str, ...]) -> Iterator[tuple[object, object]]:
    if type(value) is dict:
        for name, each in value.items():
            yield from _pieces(each, (*fields, name))
    elif type(value) is list:
        for each in value:
            yield from _pieces(each, fields)
    elif type(value) is str:
        sentences = map(str.strip, _SENTENCE_END.split(value))
        yield from ((fields, each) for each in sentences if any(map(str.isalnum, each)))
    elif value is not None and value is not ABSENT:
        yield fields, value


def pieces_of(versions: Iterable[Version]) -> set[str]:
    return {each for version in versions for each in pieces(decoded(version.value))}


def about(suspicion: Suspicion, some: Collection[str]) -> Suspicion:
    """A suspicion about some pieces. Of too many it names none, and is about the whole value."""
    return replace(suspicion, pieces=tuple(sorted(some)) if len(some) <= _MOST_PIECES else ())


def after_write(before: Record, landed: Record) -> tuple[Suspicion, ...]:
    """The suspicions that outlast a write. Adding to a log rewrites nothing."""
    if landed.head.kind is Kind.APPEND:
        return before.suspicions
    present, kept = pieces_of(landed.claims), []
    for each in before.suspicions:
        if left := present.intersection(each.pieces or pieces_of([before.head])):
            kept.append(about(each, left))
    return tuple(kept)


def suspected(
    record: Record, history: Sequence[Version], derived: Collection[int], suspicion: Suspicion
) -> Record | None:
    """A record with a suspicion, if it still has anything that its `derived` versions added."""
    if any(
        each.retraction == suspicion.retraction and not each.quotes for each in record.suspicions
    ):
        return None
    sound = [v for v in history if not (v.retracted or v.erased)]
    if record.head.kind is Kind.APPEND:
        has_item = any(v.version in derived and v.version > record.cleared for v in sound)
        return replace(record, suspicions=(*record.suspicions, suspicion)) if has_item else None
    claims = {claim.version for claim in record.claims}
    standing: set[str] = set()
    claimed: set[str] = set()
    earlier: set[str] = set()
    for version in history:
        before, earlier = earlier, pieces_of([version])
        if version.retracted:
            continue
        standing &= earlier
        if version.version in derived:
            standing |= earlier - before or earlier
        if version.version in claims:
            claimed |= standing
    if not claimed:
        return None
    return replace(record, suspicions=(*record.suspicions, about(suspicion, claimed)))


def without(record: Record, retraction: str | None) -> Record:
    """A record without one retraction's suspicions, or without any."""
    kept = tuple(each for each in record.suspicions if retraction not in (None, each.retraction))
    return replace(record, suspicions=kept)


class Lineage(NamedTuple):
    """What followed from some versions."""

    derived: dict[Address, dict[int, Address]]
    """The versions written after reading one, directly or not, each with where that one is."""
    sessions: list[Session]
    """Those that read any of them, in the order in which they did."""


def lineage(roots: Mapping[Address, Iterable[int]], events: Iterable[Event]) -> Lineage:
    """Follow some versions through the audit, in one pass and to any depth."""
    tainted = {address: dict.fromkeys(numbers, address) for address, numbers in roots.items()}
    derived: dict[Address, dict[int, Address]] = {}
    readers: dict[Session, tuple[AfterRead, Address]] = {}
    for event in events:
        reader = readers.get(session := session_of(event))
        if event.op in WRITES:
            address, number = address_of(event), event.version or 0
            known = tainted.get(address, {})
            root = reader[1] if reader and reader[0].wrote(event) else _copied(event, known)
            if root and number not in known and not _is_restoring(event):
                derived.setdefault(address, {})[number] = root
            if root := root or _merged(event, known):
                tainted.setdefault(address, {}).setdefault(number, root)
        if reader is None and not event.by_operator and (root := _read(event, tainted)):
            readers[session] = AfterRead(), root
    return Lineage(derived, list(readers))


def _is_restoring(write: Event) -> bool:
    return write.basis is not None and write.basis.retraction is not None


def _copied(write: Event, known: Mapping[int, Address]) -> Address | None:
    """A resolve can choose a tainted claim, although an operator's look at it is no read."""
    basis = write.basis
    if not (is_landed(write) and basis and basis.kind is Kind.RESOLVE and basis.comparison):
        return None
    chosen = basis.comparison.agrees_with
    return known[chosen[0]] if chosen and all(each in known for each in chosen) else None


def _merged(write: Event, known: Mapping[int, Address]) -> Address | None:
    """A merge carries tainted parts on to its readers, although its writer never saw them."""
    basis = write.basis
    if is_landed(write) and basis and basis.found and basis.merge and basis.merge.combined:
        return known.get(basis.found.version)
    return None


def _read(event: Event, tainted: Mapping[Address, Mapping[int, Address]]) -> Address | None:
    """The root of a tainted version that an event handed over. A miss hands over a delete."""
    for key in (event.versions or ()) if event.key is None else (event.key,):
        if not (known := tainted.get(Address(event.namespace, event.scope, key))):
            continue
        given: Collection[int] = event.versions_given(key)
        found = event.basis and event.basis.found
        if event.op is Op.READ and event.outcome is Outcome.MISS and found and found.deleted:
            given = (found.version,)
        few, many = sorted((given, known), key=len)
        if (number := next((each for each in few if each in many), None)) is not None:
            return known[number]
    return None
