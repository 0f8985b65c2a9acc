"""The sides of a dispute under `merge`. Each differs from the value only where it clashes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from agentambit.model import Record, Version
from agentambit.model.merge import merge
from agentambit.model.parts import decoded
from agentambit.model.values import NOTHING, encode, equal
from agentambit.policy.clashes import Rebase
from agentambit.policy.contention import MOST_CLAIMS
from agentambit.policy.edits import same_writer


def rivals_in_parts(rivals: Sequence[Version], rebase: Rebase) -> list[Version]:
    """The `rivals`, each that clashed having the merged value but for its own side of that."""
    clashed = {author.version for _, author in rebase.clashes}
    return [
        _saying(rival, rebase.as_claimed_by(rival.version)) if rival.version in clashed else rival
        for rival in rivals
    ]


def sides_after(
    record: Record, attempt: Version, rivals: Sequence[Version], seen: int
) -> tuple[Version, ...]:
    """The claims beside a contended write: its rivals, and the sides of what is still disputed."""
    new = decoded(attempt.value)
    sides = _carried_over(record, attempt, new, seen) if record.disputed else {}
    unchanged = {claim.version: claim.value for claim in record.earlier_claims}
    for rival in rivals:
        if (side := sides.get(rival.version)) is None:
            sides[rival.version] = replace(rival, own_copy=NOTHING)
        elif rival.value != unchanged.get(rival.version):
            both = merge(new, decoded(side.value or attempt.value), decoded(rival.value), _earlier)
            sides[rival.version] = _saying(rival, both)
    return tuple(sides[number] for number in sorted(sides)[-MOST_CLAIMS:])


def _carried_over(record: Record, attempt: Version, new: Any, seen: int) -> dict[int, Version]:
    """The sides of an earlier dispute, given all that has changed elsewhere in the value since."""
    stored, last = decoded(record.head.value), record.sides[-1]
    sides, origin = {}, decoded(last.value)
    for side in record.sides:
        # A part that has been written since is settled.
        value = merge(origin, stored, decoded(side.value), _earlier)
        own = same_writer(side, attempt)
        value = merge(stored, new, value, _earlier if own or last.version <= seen else _later)
        if not equal(value, new):
            sides[side.version] = _saying(side, value)
    if sides and not same_writer(last, attempt):  # it still stands for the stored side
        sides.setdefault(last.version, replace(last, value=NOTHING, own_copy=NOTHING))
    return sides


def _saying(version: Version, value: Any) -> Version:
    return replace(version, value=encode(value), own_copy=NOTHING)


def _earlier(_: object) -> bool:
    return True


def _later(_: object) -> bool:
    return False
