"""The record of each retraction. It has the only copy of the reason, for an erasure to remove."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agentambit.engine.context import Context, Records, own_state
from agentambit.engine.events import basis, event
from agentambit.errors import Damaged, InvalidInput
from agentambit.model import Address, Identity, Op, Outcome, Record
from agentambit.model.names import check_name
from agentambit.model.requests import Caller, Erase
from agentambit.model.retractions import Retraction, Stage
from agentambit.model.values import Json, quote
from agentambit.policy.erasure import covers
from agentambit.stores import Batch

T = TypeVar("T")
NAMESPACE = "_retractions"
_REACHES = "_retraction_reaches"


class Reach(Struct):
    """What a retraction touches. It is noted first, so an interrupted one can be undone too."""

    entries: list[tuple[Address, int]] = []
    """Each with the first version concerned."""
    owners: list[tuple[Address, str | None, str | None]] = []
    """The place, project and user of the retracted versions."""


def _held(record: Record | None, kind: type[T]) -> T | None:
    if record is None or not record.head.value:
        return None
    try:
        return msgspec.json.decode(record.head.value, type=kind)
    except msgspec.MsgspecError:
        raise Damaged(f"the record of retraction {record.address.key!r} is damaged") from None


def _update(
    context: Context, address: Address, kind: type[T], change: Callable[[T | None], T], by: str = ""
) -> None:
    """Change a stored record. It is audited if that is done `by` someone."""

    def decide(stored: Records) -> tuple[Batch, None]:
        value, now = Json(msgspec.json.encode(change(_held(stored[address], kind)))), context.now()
        batch = Batch([own_state(address, stored[address], value, now)])
        if by:
            who = context.membership(NAMESPACE, Caller(by, operator=True))
            batch.events.append(
                event(who, Op.RETRACT, Outcome.OK, address.key, now, basis=basis(who))
            )
        return batch, None

    context.transact([address], decide)


def look_up(context: Context, name: str) -> Retraction | None:
    with suppress(Damaged):  # its readers must still be served
        return _held(context.store.load(Address(NAMESPACE, "", name)), Retraction)
    return None


def existing(context: Context, name: str) -> Retraction:
    check_name("the retraction's id", name)
    if found := _held(context.store.load(Address(NAMESPACE, "", name)), Retraction):
        return found
    raise InvalidInput(f"there is no retraction {quote(name, 60)}: see `ambit retract --list`")


def listing(context: Context, _: object = None) -> tuple[Retraction, ...]:
    records = (each for each in context.store.walk(NAMESPACE) if isinstance(each, Record))
    found = filter(None, (_held(record, Retraction) for record in records))
    return tuple(sorted(found, key=lambda each: each.at))


def save(context: Context, retraction: Retraction, stage: Stage, by: str = "") -> None:
    def change(stored: Retraction | None) -> Retraction:
        return replace(stored or retraction, selection=retraction.selection, stage=stage)

    _update(context, Address(NAMESPACE, "", retraction.id), Retraction, change, by)


def reach(context: Context, name: str) -> Reach:
    return _held(context.store.load(Address(_REACHES, "", name)), Reach) or Reach()


def extend(
    context: Context,
    name: str,
    entries: Iterable[tuple[Address, int]],
    owners: Iterable[tuple[Address, str | None, str | None]] = (),
) -> None:
    more = Reach(list(entries), list(owners))

    def change(stored: Reach | None) -> Reach:
        known = stored or Reach()
        firsts = dict(sorted(known.entries + more.entries, key=lambda each: -each[1]))
        return Reach(list(firsts.items()), list(dict.fromkeys(known.owners + more.owners)))

    _update(context, Address(_REACHES, "", name), Reach, change)


def erase_reasons(context: Context, request: Erase) -> int:
    """Remove the reasons that are about a subject's values, and may quote them. Counts them."""
    erased = [
        each
        for each in listing(context)
        if each.reason is not None
        and any(
            covers(request.subject, address.path, address.scope, Identity("", None, *ids))
            for address, *ids in reach(context, each.id).owners
        )
    ]
    for each in () if request.dry_run else erased:

        def change(stored: Retraction | None, known: Retraction = each) -> Retraction:
            return replace(stored or known, reason=None)

        _update(context, Address(NAMESPACE, "", each.id), Retraction, change)
    return len(erased)
