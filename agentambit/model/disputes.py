"""Which parts of a disputed value its writers still disagree about."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentambit.model.parts import ABSENT, Difference, Parts, decoded, differences, is_stamp
from agentambit.model.records import Record, Version
from agentambit.model.values import equal


def real_differences(one: Version, value: Any, other: Version, others: Any) -> Iterator[Difference]:
    """Where two versions' decoded values differ, apart from the times of their writing."""
    return (each for each in differences(value, others) if not are_stamps(each, one, other))


def are_stamps(where: Difference, one: Version, other: Version) -> bool:
    """Whether each of two versions has only the time of its own writing there."""
    return is_stamp(where, where.old, one.written_at) and is_stamp(
        where, where.new, other.written_at
    )


def open_differences(record: Record) -> list[list[Difference]]:
    """For each side of a dispute but the last, where it still differs from the last."""
    *others, last = record.sides
    value = decoded(last.value)
    found = [list(real_differences(side, decoded(side.value), last, value)) for side in others]
    if not record.left_open:
        return found
    current = Parts(decoded(record.head.value))
    return [[each for each in some if is_open(each, current)] for some in found]


def is_open(difference: Difference, current: Parts) -> bool:
    """Whether no write has changed a disputed part since its last side had its say."""
    if difference.line is None:
        now = current.at(difference.fields)
        return (
            now is difference.new if ABSENT in (now, difference.new) else equal(now, difference.new)
        )
    if difference.new is ABSENT:
        return not current.count(difference, difference.old)
    return bool(current.count(difference, difference.new))
