"""Remarks: having seen a value is not agreeing with it, so the next reader hears what it was."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime, timedelta

from msgspec.structs import replace

from agentambit.model import Kind, Position, Record, Remark, Source, Version
from agentambit.model.config import OnContention, OnContestedRead, Rule
from agentambit.model.excerpts import MOST_PARTS, excerpt
from agentambit.model.names import APP, EXTERNAL
from agentambit.model.parts import ABSENT, Difference
from agentambit.model.positions import RunOrder, order_of
from agentambit.model.requests import Caller
from agentambit.model.values import NOTHING
from agentambit.policy.edits import Edit
from agentambit.policy.scope import Membership

_MOST_REMARKS = 4
_LONGEST_RUN = timedelta(days=30)


def after_write(
    rule: Rule, record: Record, edit: Edit, attempt: Version, by: Caller, quiet: bool
) -> tuple[Remark, ...]:
    """A record's remarks once a write has landed. Only a `quiet` one adds any."""
    if attempt.kind is not Kind.SET:
        return ()
    kept = _not_written_again(rule, record, edit, attempt.written_at) if record.remarks else []
    withheld = record.disputed and rule.on_contested_read is OnContestedRead.BLOCK
    trusted = rule.trust_informed_writes and rule.on_contention is not OnContention.LOG
    if quiet and trusted and not (withheld or by.application or by.deliberate):
        kept += _new(edit, attempt)
    return tuple(kept[-_MOST_REMARKS:])


def _not_written_again(rule: Rule, record: Record, edit: Edit, now: datetime) -> list[Remark]:
    rewritten = {each.fingerprint(each.old) for each in edit.changes if each.old is not ABSENT}
    rewritten |= {each.fingerprint(ABSENT) for each in edit.changes if each.line is None}
    longest = max(_LONGEST_RUN, timedelta(seconds=rule.contention_window_sec))
    trimmed = (
        replace(remark, parts=tuple(part for part in remark.parts if part[1] not in rewritten))
        for remark in record.remarks
        if now - remark.by.written_at <= longest
    )
    return [remark for remark in trimmed if remark.parts]


def _new(edit: Edit, attempt: Version) -> list[Remark]:
    by_author: dict[int, list[Difference]] = defaultdict(list)
    authors = {}
    for difference, author, seen in edit.dropped:
        if not (author and _is_anothers_opinion(author, attempt)):
            continue
        if seen or _are_chained(author, attempt):
            authors[author.version] = author
            by_author[author.version].append(difference)
    return [
        Remark(
            _bare(attempt),
            _bare(authors[number]),
            tuple(
                (excerpt(d, d.old, d.new), d.fingerprint(d.new), excerpt(d, d.new, d.old))
                for d in found[:MOST_PARTS]
            ),
            max(0, len(found) - MOST_PARTS),
        )
        for number, found in sorted(by_author.items())
    ]


def _is_anothers_opinion(author: Version, attempt: Version) -> bool:
    if author.agent_id in (attempt.agent_id, APP, EXTERNAL):
        return False
    is_revision = order_of(author.position, attempt.position) is RunOrder.AFTER_TURN
    return not (is_revision or are_plain_nodes(author, attempt))


def _are_chained(earlier: Version, later: Version) -> bool:
    """If so, the later may be a revision or an opinion. It is heard, and nobody is called."""
    return order_of(earlier.position, later.position) is RunOrder.CHAINED


def are_plain_nodes(*versions: Version) -> bool:
    return all(each.position and each.position.source is Source.NODE for each in versions)


def _bare(version: Version) -> Version:
    return replace(version, value=NOTHING, own_copy=NOTHING, reason=None)


def for_reader(who: Membership, record: Record, position: Position | None, now: datetime) -> Record:
    """A record with only the remarks that this reader is shown."""
    opened = now - timedelta(seconds=who.rule.contention_window_sec)
    shown = tuple(
        remark
        for remark in record.remarks
        if remark.by.agent_id != who.caller.agent_id
        and (remark.by.written_at >= opened or _in_its_run(remark.by, who.caller, position))
    )
    return replace(record, remarks=shown)


def _in_its_run(version: Version, reader: Caller, position: Position | None) -> bool:
    """Where no adapter tells runs apart, a session is one."""
    if version.position and position:
        return version.position.turn == position.turn
    return version.position is None and version.session_id == reader.session_id is not None
