"""Taking retracted parts out of a value that others have edited since, by merging."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from agentambit.model import Kind, Version
from agentambit.model.merge import Clash, is_binary, merge
from agentambit.model.parts import ABSENT, decoded, is_one_part
from agentambit.model.values import equal
from agentambit.policy.suspicion import pieces, pieces_of


def without_retracted(
    history: Sequence[Version],
    marked: set[int],
    is_older: bool,
    is_trimmed: bool,
    may_return: Callable[[Version], bool],
) -> tuple[Any, set[str]]:
    """The last version's value without what retracted ones changed, and their pieces that stay.

    Args:
        history: Versions, oldest first. The last is sound.
        marked: Those that are being retracted.
        is_older: The last is not the head, so earlier retractions have not cleaned it.
        is_trimmed: Versions before the first may have been dropped.
        may_return: Whether a version's parts may be put back.
    """
    later, at = history[-1], len(history) - 2
    value, added = decoded(later.value), set()
    while at >= 0:
        is_older &= not later.restores
        if later.origins:  # a copy carries on its original, and not the version before it
            numbers = {each.version for each in later.origins}
            at = min(at, max(numbers) - history[0].version)
            if len(numbers) > 1 and not numbers.isdisjoint(marked):  # it may mix their parts
                mixed = [each for each in history if each.version in numbers]
                sound = pieces_of([each for each in mixed if not each.retracted])
                added |= pieces_of([each for each in mixed if each.version in marked]) - sound
        if at < 0 or not (later.origins or _edits(later, history[at])):
            break
        end = at
        while at >= 0 and history[at].retracted:
            at -= 1
        if run := history[at + 1 : end + 1]:
            before = history[at] if at >= 0 else None
            if is_older or any(each.version in marked for each in run):
                added |= pieces_of(run[-1:]) - pieces_of([before] if before else [])
                if before is None or not (before.value or before.erased):
                    value = value if is_trimmed and not before else _reverted(value, run[-1], None)
                elif may_return(before):
                    value = _reverted(value, run[-1], before)
        later, at = history[max(at, 0)], at - 1
    return value, added & pieces(value)


def without_additions(write: Version, before: Version | None) -> Any:
    """What a delete claims against a `write`: only the parts that were there `before` it."""
    value, earlier = decoded(write.value), decoded(before.value) if before else None
    if type(value) is type(earlier) is dict:
        kept = {name: part for name, part in value.items() if name in earlier}
        kept = {name: part for name, part in kept.items() if equal(part, earlier[name])}
        return kept if len(kept) < len(value) else {}
    if type(value) is type(earlier) is str:
        lines = set(earlier.splitlines())
        text = "".join(line for line in value.splitlines(True) if line.splitlines()[0] in lines)
        return text if text != value else ""
    return type(value)() if type(value) in (dict, list, str) else None


def _edits(later: Version, earlier: Version) -> bool:
    """Whether a version carries on the one before it, and is not a value of its writer's own."""
    if not (later.value and earlier.value):
        return False
    old, new = pieces_of([earlier]), pieces_of([later])
    if later.built_on or later.kind is Kind.RESOLVE:
        return not old.isdisjoint(new)
    # Its writer is not known to have read it, and two writers can agree on a field by chance.
    value = decoded(later.value)
    is_document = type(value) is str and not is_one_part(value)
    return not old.isdisjoint(new) if is_document else bool(old) and old < new


def _reverted(value: Any, retracted: Version, before: Version | None) -> Any:
    """A value without the change from `before` to a `retracted` version. Later changes stand."""
    base, clashes = decoded(retracted.value), []
    if type(value) not in (str, dict) or is_binary(value) or type(base) is not type(value):
        return value
    if is_one_part(value) and is_one_part(base):
        return value

    def keeps_later(clash: Clash) -> bool:
        clashes.append(clash)
        return True

    earlier = decoded(before.value) if before else type(value)()
    merged = merge(base, value, earlier, keeps_later)
    # Half of an object that the retracted write made is a value that nobody wrote.
    is_torn = before is None and type(value) is dict and bool(clashes)
    return value if is_torn or merged is ABSENT else merged
