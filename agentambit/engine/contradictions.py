"""Which of a record's contradictions still stand, and what a reader is shown of them.

A record names the other side and holds none of its text. So a contradiction ends with either
statement, however that goes, and no read runs a model.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from agentambit.engine.context import Context
from agentambit.errors import Damaged
from agentambit.model import Contradiction, Kind, Record, Side
from agentambit.model.config import Rule
from agentambit.model.statements import Statement, statements
from agentambit.policy import Membership, contradictions, lifecycle, reading


def statements_of(context: Context, record: Record | None) -> dict[str, Statement]:
    """The statements of a record's value. A log's items are a conversation, and have none."""
    if record is None or not record.head.value or record.head.kind is Kind.APPEND:
        return {}
    name = record.address, record.head.version, record.head.written_at
    known = context.statements.get(name)
    return context.statements.put(name, statements(record.head.value)) if known is None else known


def standing(
    context: Context,
    rule: Rule,
    record: Record,
    now: datetime,
    hidden: Callable[[Record], bool] = lambda _: False,
) -> Iterator[Contradiction]:
    """The contradictions whose two statements are both live, with their texts."""

    def holder(side: Side) -> Record | None:
        if side.key == record.address.key:
            return lifecycle.live(rule, record, now)
        with suppress(Damaged):
            other = context.store.load(record.address._replace(key=side.key))
            return lifecycle.live(rule, other, now)
        return None

    for each in record.contradictions:
        sides, groups = [], set()
        for side in (each.earlier, each.later):
            if (held := holder(side)) is None or each not in held.contradictions or hidden(held):
                break
            if text := contradictions.text_of(side, held, statements_of(context, held)):
                sides.append(replace(side, text=text))
                groups.add(contradictions.group(rule, side.key, held.annotations))
        if len(sides) == 2 and (each.unjudged or (len(groups) == 1 and None not in groups)):
            yield replace(each, earlier=sides[0], later=sides[1])


def for_reader(context: Context, who: Membership, record: Record, now: datetime) -> Record:
    """A record with the contradictions that a reader is told of. None quotes a withheld value."""

    def is_withheld(held: Record) -> bool:
        return reading.withheld(who._replace(rule=rule.for_key(held.address.key)), held)

    rule = context.rule(who.namespace)
    return replace(record, contradictions=tuple(standing(context, rule, record, now, is_withheld)))
