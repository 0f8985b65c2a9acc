"""The sides of a dispute under `merge`. Each differs from the value only where it clashes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from agentambit.model import Outcome, Record, Version
from agentambit.model.merge import Clash, merge
from agentambit.model.parts import Parts, decoded
from agentambit.model.requests import Write
from agentambit.model.values import NOTHING, encode, equal
from agentambit.policy.clashes import Rebase
from agentambit.policy.contention import MOST_CLAIMS, Verdict
from agentambit.policy.edits import same_writer


def in_parts(verdict: Verdict, record: Record, write: Write, rebase: Rebase | None) -> Verdict:
    """A `verdict` whose rivals and claims differ from the write only in the parts that clash."""
    rivals, landed = _overwritten(verdict, record.head, rebase), verdict.record
    if landed and (
        verdict.outcome is Outcome.EMITTED or (landed.disputed and not landed.left_open)
    ):
        landed = replace(landed, earlier_claims=_sides(record, verdict.attempt, rivals, write))
    # Erasure goes by project and user, so a violation quotes none of this write as another's.
    owner, whole = verdict.attempt.ids[2:4], {rival.version: rival for rival in verdict.rivals}
    quoted = [rival if rival.ids[2:4] == owner else whole[rival.version] for rival in rivals]
    return replace(verdict, record=landed, rivals=quoted or verdict.rivals)


def _overwritten(verdict: Verdict, head: Version, rebase: Rebase | None) -> list[Version]:
    """The rivals whose parts a write replaces, each with a value in which those parts stand.

    For one that clashed with a merged write, it is the merged value with its own side of that.
    """
    clashed = {author.version for _, author in rebase.clashes} if rebase else set()
    replaced = {*verdict.comparison.replaces, *([] if clashed else [head.version])}
    return [
        _saying(rival, rebase.as_claimed_by(rival.version))
        if rebase and rival.version in clashed
        else replace(rival, value=head.value)
        for rival in verdict.rivals
        if rival.version in replaced
    ]


def _sides(
    record: Record, attempt: Version, rivals: Sequence[Version], write: Write
) -> tuple[Version, ...]:
    """The claims beside a contended write: its rivals, and the sides of what is still disputed."""
    new = decoded(attempt.value)
    sides = _carried_over(record, attempt, new, write) if record.disputed else {}
    for rival in rivals:
        value = decoded(rival.value)
        if (side := sides.get(rival.version)) and side.value:
            value = merge(new, decoded(side.value), value, _earlier)
        sides[rival.version] = _saying(rival, value)
    return tuple(sides[number] for number in sorted(sides)[-MOST_CLAIMS:])


def _carried_over(record: Record, attempt: Version, new: Any, write: Write) -> dict[int, Version]:
    """The sides of an earlier dispute, given all that has changed elsewhere in the value since."""
    stored, last = decoded(record.head.value), record.sides[-1]
    sides, origin = {}, decoded(last.value)
    sent, has_seen_it = Parts(decoded(write.value)), last.version <= (write.seen or 0)

    def is_withdrawn(clash: Clash) -> bool:
        return not sent.count(clash.difference, clash.later)

    for side in record.sides:
        # A part is settled if it has been written since, or this write knowingly replaces it.
        value = merge(origin, stored, decoded(side.value), _earlier)
        own = same_writer(side, attempt)
        value = merge(
            stored, new, value, _earlier if has_seen_it else is_withdrawn if own else _later
        )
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
