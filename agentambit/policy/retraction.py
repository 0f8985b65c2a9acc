"""What a retraction does to one entry, and what undoing it does.

Retracted versions stay in the history, marked. The value then follows from the versions that are
left, which are called *sound*. Marked versions are passed over, so a repeat changes nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.model import Kind, Record, RecordState, Suspicion, Version
from agentambit.model.config import THREAD_NOTE, NamespaceKind, Rule
from agentambit.model.disputes import open_differences
from agentambit.model.parts import decoded, differences
from agentambit.model.retractions import Action, Selection
from agentambit.model.values import NOTHING, NULL, Json, encode, equal, same
from agentambit.policy import reverting, suspicion
from agentambit.policy.contention import deleted

_ENTITY = re.compile(r"kg/(index/.*/>)?entity/")
"""The name of an entity in a knowledge graph, or a pointer to it. Its first writer makes it."""


class Case(NamedTuple):
    """One entry that has not ended, as a retraction finds it."""

    rule: Rule
    record: Record
    history: Sequence[Version]
    """Oldest first, from a sound version before any that is concerned. For a log, all of it."""
    older: Callable[[int], Version | None]
    """Looks up a version from before that."""
    replaced_by: Callable[[int], RecordState | None]
    """The record as a version's write found it, if the audit still says."""
    retraction: str
    by: str
    now: datetime

    def version(self, number: int) -> Version | None:
        at = number - self.history[0].version
        is_here = 0 <= at < len(self.history) and self.history[at].version == number
        return self.history[at] if is_here else self.older(number)


class Mended(NamedTuple):
    """What becomes of the entry."""

    record: Record
    marked: Sequence[Version]
    """The versions that have become retracted, or sound again."""
    action: Action
    source: Version | None = None
    """The version that a new head was made from."""


def reason_of(retraction: str) -> str:
    """The stored reason of a version that a retraction writes. The rest is kept in one place."""
    return f"retraction {retraction}"


def is_exempt(rule: Rule, key: str, history: Sequence[Version]) -> bool:
    """Whether an entry is bookkeeping, without which others' rows, threads or facts are lost."""
    if _ENTITY.match(key):
        return True
    if rule.kind is NamespaceKind.ROOM:
        return all(each.kind is not Kind.APPEND for each in history)
    if rule.kind is NamespaceKind.STATE:
        value = decoded(next((v.value for v in reversed(history) if v.value), NOTHING))
        return type(value) is dict and value.keys() == {THREAD_NOTE}
    return rule.kind is NamespaceKind.OWNERS


def take_back(case: Case, selection: Selection) -> Mended | None:
    """Retract the selected versions of an entry, and their copies. None if it has no such."""
    gone = {each.version for each in case.history if each.retracted}
    marked: dict[int, Version] = {}
    for each in case.history:
        copied = {origin.version for origin in each.origins}
        is_copy = copied <= gone and not copied.isdisjoint(marked)
        can_match = selection.path is not None or not each.restores
        if not each.retracted and (
            is_copy or (can_match and selection.matches(case.record.address, each))
        ):
            marked[each.version] = replace(each, retracted=case.retraction)
            gone.add(each.version)
    if not marked:
        return None
    case = _with_marks(case, marked)
    record = case.record
    remarks = (r for r in record.remarks if gone.isdisjoint((r.by.version, r.replaced.version)))
    case = case._replace(record=replace(record, remarks=tuple(remarks)))
    if _is_log(case.history):
        return Mended(_relogged(case), [*marked.values()], Action.ITEMS)
    record, action, source = _sound_value(case, set(marked))
    return Mended(record, [*marked.values()], action, source)


def _sound_value(case: Case, marked: set[int]) -> tuple[Record, Action, Version | None]:
    record, history = case.record, case.history
    last = next((each for each in reversed(history) if not each.retracted), None)
    is_head = last is not None and last.version == record.head.version
    if last is None or not (is_head or _may_return(case, last)):
        if not record.head.value:
            return record, Action.KEPT, None
        return _headed(case, NOTHING, None, case.retraction), Action.DELETED, None

    upto = history[: last.version - history[0].version + 1]
    was = decoded(last.value)
    value, left = reverting.without_retracted(
        upto, marked, not is_head, record.kept_from > 1, lambda each: _may_return(case, each)
    )
    is_changed = not equal(value, was)
    if is_changed and value in ("", {}):
        return _headed(case, NOTHING, None, case.retraction), Action.DELETED, None
    if is_head and not is_changed:
        mended = _with_sides(case, record, record.sides)
        action, source = Action.KEPT, None
    else:
        json = encode(value) if is_changed else last.value
        mended = _headed(case, json, last, case.retraction)
        sides = record.sides if is_head else _sides_at(case, last)
        mended = _with_sides(case, mended, _cleaned(sides, last, json) if is_changed else sides)
        action, source = Action.CLEANED if is_changed else Action.RESTORED, last
    if left:
        warning = suspicion.about(Suspicion(case.retraction, quotes=True), left)
        mended, action = replace(mended, suspicions=(*mended.suspicions, warning)), Action.FLAGGED
    return mended, action, source


def _cleaned(sides: Sequence[Version], edit: Version, json: Json) -> list[Version]:
    """The sides once an `edit` has a clean value. Those to which that only adds have no quarrel."""
    value = decoded(json)
    return [
        replace(side, value=json) if side.version == edit.version else side
        for side in sides
        if side.version == edit.version
        or any(each.drops for each in differences(decoded(side.value), value))
    ]


def undo(case: Case, before: RecordState | None) -> Mended:
    """Undo a retraction that found the entry as `before`. A value written since stays."""
    name, reason = case.retraction, f"undoes {reason_of(case.retraction)}"
    marked = {
        v.version: replace(v, retracted=None)
        for v in case.history
        if v.retracted == name != v.restores
    }
    case = _with_marks(case._replace(record=suspicion.without(case.record, name)), marked)
    record, sound = case.record, [*marked.values()]
    if marked and _is_log(case.history):
        return Mended(_relogged(case, reason), sound, Action.ITEMS)
    if record.head.restores == name:
        made = (v for v in reversed(case.history) if v.reason == reason_of(name))
        source = case.version(next(made, record.head).version - 1)
        if source and not source.retracted:
            value = source.value if _may_return(case, source) else NOTHING
            if not (value or record.head.value):
                return Mended(record, sound, Action.KEPT)
            mended = _headed(case, value, source, source.restores, reason)
            mended = _with_sides(case, mended, _as_kept(record, _sides_at(case, source)))
            # What it had written is no value for a later retraction to return to.
            sound += [replace(v, retracted=name) for v in case.history if v.restores == name]
            return Mended(mended, sound, Action.RESTORED if value else Action.DELETED, source)
    elif marked and before and before.version == record.head.version and record.head.value:
        record = _with_sides(case, record, _as_kept(record, _sides_in(case, before)))
    return Mended(record, sound, Action.KEPT)


def _with_marks(case: Case, marked: dict[int, Version]) -> Case:
    head = marked.get(case.record.head.version, case.record.head)
    history = [marked.get(each.version, each) for each in case.history]
    return case._replace(record=replace(case.record, head=head), history=history)


def _end_of(case: Case, version: Version) -> datetime | None:
    """When a version would have expired, had nothing replaced it."""
    state = case.replaced_by(version.version + 1)
    ends = [state.expires_at if state else case.record.expires_at]
    if (days := case.rule.retention_days) is not None:
        ends.append(version.written_at + timedelta(days=days))
    return min(filter(None, ends), default=None)


def _may_return(case: Case, version: Version) -> bool:
    if not version.value or version.erased:
        return False
    return (ends := _end_of(case, version)) is None or ends > case.now


def _headed(
    case: Case, value: Json, source: Version | None, restores: str | None, reason: str = ""
) -> Record:
    """The record with a new head, which has no rivals yet. Without a value it is a delete."""
    record = case.record
    head = Version(
        case.by,
        case.retraction,
        version=record.head.version + 1,
        written_at=case.now,
        value=value,
        kind=Kind.RESOLVE if value else Kind.DELETE,
        reason=reason or reason_of(case.retraction),
        origins=source.as_origins if source else (),
        restores=restores,
    )
    if not (value and source):
        return deleted(record, head)
    is_edit = source.version == record.head.version
    landed = replace(
        record,
        head=head,
        earlier_claims=(),
        left_open=False,
        expires_at=record.expires_at if is_edit else _end_of(case, source),
        remarks=record.remarks if is_edit else (),
        mixed_from=(record.mixed_from or source.version) if is_edit else 0,
        restated_from=0,
    )
    return replace(landed, suspicions=suspicion.after_write(record, landed))


def _sides_at(case: Case, version: Version) -> Sequence[Version]:
    """The claims that stood while a version was the head."""
    if state := case.replaced_by(version.version + 1):
        return _sides_in(case, state)
    return [*(c for c in case.record.sides if c.version < version.version), version]


def _sides_in(case: Case, state: RecordState) -> Sequence[Version]:
    """The sides of a record in some `state`, with values from the history.

    Under `merge` a claim's value need not be its version's, and a delete can be a claim.
    """
    numbers = sorted({*state.agreeing, *state.differing, *[state.version] * (not state.left_open)})
    sides = [each for each in map(case.version, numbers) if each and not each.erased]
    head = case.version(state.version)

    def claimed(side: Version) -> Json:
        if head and side.version in state.agreeing:
            return head.value
        rival = next((c for c in sides if c.value and c.version > side.version), None)
        if side.value or rival is None:
            return side.value
        return encode(reverting.without_additions(rival, case.version(rival.version - 1)))

    return [replace(side, value=claimed(side)) for side in sides]


def _as_kept(record: Record, sides: Sequence[Version]) -> list[Version]:
    """Some sides, each as the record has it if a retraction left it there unchanged."""
    kept = {c.version: c for c in record.earlier_claims if c.value and c.value != record.head.value}
    return [kept.get(side.version, side) for side in sides]


def _with_sides(case: Case, record: Record, claims: Sequence[Version]) -> Record:
    """A record whose dispute, if any is left, is between the sound ones of some claims."""
    head = record.head
    marked = {each.version for each in case.history if each.retracted}
    sides = [c for c in claims if c.value and not (c.erased or c.retracted or c.version in marked)]
    if not head.value or (head.version == case.record.head.version and (*sides,) == record.sides):
        return record
    earlier = [each for each in sides if each.version != head.version]
    agreeing = {each.version for each in earlier if same(each.value, head.value)}
    if len(earlier) < len(sides):  # the head is a side
        kept = [replace(c, value=NOTHING) if c.version in agreeing else c for c in earlier]
        return replace(record, earlier_claims=tuple(kept), left_open=False)
    disputed = replace(record, earlier_claims=tuple(sides), left_open=True)
    if len(sides) > 1 and any(open_differences(disputed)):
        return disputed
    kept = [replace(each, value=NOTHING) for each in earlier if each.version in agreeing]
    return replace(record, earlier_claims=tuple(kept), left_open=False)


def _is_log(history: Sequence[Version]) -> bool:
    own = (each for each in reversed(history) if not (each.retracted or each.restores))
    return (last := next(own, None)) is not None and last.kind is Kind.APPEND


def is_sound(version: Version) -> bool:
    """Whether a version is neither retracted nor erased, nor the blank that a log gained."""
    is_blank = version.restores and version.kind is Kind.APPEND
    return not (version.retracted or version.erased or is_blank)


def is_item(version: Version) -> bool:
    """Whether a version since a log's last sound delete is one of its items."""
    return bool(version.value) and is_sound(version)


def _relogged(case: Case, reason: str = "") -> Record:
    """A log of the sound items since its last sound delete.

    It gains a blank version, which is no item, so that whoever has a copy can tell.
    """
    record, history = case.record, case.history
    deletes = (v.version for v in history if not (v.value or v.retracted or v.restores))
    cleared = max(deletes, default=history[0].version - 1)
    first = next((v for v in history if v.version > cleared and is_item(v)), None)
    emptied = _headed(case, NOTHING, None, case.retraction, reason)
    if first is None:
        return emptied
    blank = replace(emptied.head, value=NULL, kind=Kind.APPEND)
    began = record.created_at if cleared == record.cleared else first.written_at
    return replace(record, head=blank, cleared=cleared, created_at=began)
