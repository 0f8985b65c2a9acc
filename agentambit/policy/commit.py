"""What a commit does: all of its writes land, or none, and why."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from agentambit.model import (
    Address,
    Approval,
    Basis,
    Comparison,
    HeldWrite,
    Kind,
    Merge,
    Outcome,
    Reason,
    Record,
    Role,
    Version,
    ViolationType,
)
from agentambit.model.config import Rule
from agentambit.model.excerpts import excerpts
from agentambit.model.requests import Write
from agentambit.model.values import encode, equal
from agentambit.policy import (
    contention,
    contradictions,
    disclosure,
    lifecycle,
    merging,
    reading,
    spill,
)
from agentambit.policy.bases import Approved, own_copy
from agentambit.policy.edits import Paraphrases, Past
from agentambit.policy.findings import Finding, author, outsider
from agentambit.policy.retraction import is_sound
from agentambit.policy.scope import Membership

_PRECEDENCE = Outcome.BLOCKED, Outcome.CONFLICT, Outcome.HELD
MOST_RIVALS, MOST_QUOTED_BYTES = 8, 4000
"""A violation quotes the latest rivals, and of longer values only where they differ."""
MAX_MISSED_VALUES = 100
"""A refusal hands over every missed item of a log, but only this many superseded values."""


class Proposal(Struct, gc=False):
    """One write of a commit, with its writer's membership and the record that it is for."""

    write: Write
    who: Membership
    address: Address
    past: Past = {}
    """The record's earlier versions that `edits.versions_needed` asks for."""
    comparison: Comparison | None = None
    """Given only to replay a decision, in place of comparing values."""
    merge: Merge | None = None
    """Likewise, in place of merging them. Without it, a replay judges the write as it was sent."""
    approved: Approved | None = None
    """Set when the write was held, and a person has approved it."""
    paraphrases: Paraphrases = frozenset()
    opposed: Sequence[contradictions.Opposed] = ()
    """What a judge has found it to contradict."""


class WriteDecision(Struct, gc=False):
    """What becomes of one write."""

    proposal: Proposal
    outcome: Outcome
    attempt: Version
    """The version that the write makes, or would have made."""
    record: Record | None
    """The key's new state, or None when the write does not land."""
    findings: list[Finding]
    """The one that decides the outcome comes first."""
    rivals: Sequence[Version]
    """The claims that it clashed with or, for a resolve, overruled."""
    comparison: Comparison
    merge: Merge | None = None
    version: int = 0
    """The new version or, if the commit is refused, the current one that the writer may know."""
    seen: int | None = None
    """The version that the writer has now seen, if this write changes that."""
    missed_after: int | None = None
    """A refused writer is handed the versions after this one."""


class CommitDecision(Struct, gc=False):
    """The decision on a whole commit, with one for each of its writes."""

    writes: list[WriteDecision]
    refusal: Outcome | None = None
    """The outcome that every write shares when none lands."""
    retry_of: str | None = None
    """The id of the approval under which the same writes are held already."""


def decide_commit(
    proposals: Sequence[Proposal],
    stored: Mapping[Address, Record | None],
    now: datetime,
    rules: Mapping[str, Rule],
    waiting: Sequence[Approval] = (),
) -> CommitDecision:
    """Decide a commit.

    Args:
        proposals: Its writes, in order.
        stored: The record at each of their addresses, in any state.
        now: The time of the commit.
        rules: The rule of each namespace that a write copies text from.
        waiting: The pending approvals that those records name.
    """
    state, refused = dict(stored), set()
    writes: list[WriteDecision] = []
    made: dict[Address, dict[int, Version]] = {}
    for proposal in proposals:
        if writes and proposal.who.rule.merge:  # its base may be an earlier write of this commit
            past = ChainMap(made.get(proposal.address, {}), proposal.past)  # type: ignore[arg-type]
            proposal = replace(proposal, past=past)
        decision = _decide_write(proposal, state[proposal.address], now, rules)
        writes.append(decision)
        if decision.record is not None:
            state[proposal.address] = decision.record
            if proposal.who.rule.merge:
                made.setdefault(proposal.address, {})[decision.attempt.version] = decision.attempt
        elif decision.outcome in _PRECEDENCE:
            refused.add(decision.outcome)
    if not refused:
        _note_versions(writes)
        return CommitDecision(writes)

    refusal = min(refused, key=_PRECEDENCE.index)
    for decision in writes:
        _refuse(decision, refusal, stored[decision.proposal.address], now)
    retried = (each.id for each in waiting if refusal is Outcome.HELD and _repeats(writes, each))
    return CommitDecision(writes, refusal, next(retried, None))


def _decide_write(
    proposal: Proposal, stored: Record | None, now: datetime, rules: Mapping[str, Rule]
) -> WriteDecision:
    write, who = proposal.write, proposal.who
    case = who.rule, proposal.address, stored, write, who.caller, now, proposal.past
    facts = proposal.comparison, proposal.paraphrases
    if who.rule.merge and who.member:
        verdict = merging.judge(*case, *facts, proposal.merge, proposal.approved)
    else:
        verdict = contention.judge(*case, *facts)
    decision = WriteDecision(
        proposal, verdict.outcome, verdict.attempt, verdict.record, [], verdict.rivals,
        verdict.comparison, verdict.merge,
    )  # fmt: skip
    if not who.member:
        _block(decision, outsider(who, Role.WRITER, now))
        return decision
    if verdict.reason:
        decision.findings.append(_contention(decision, verdict.reason))
    if (
        proposal.opposed
        and decision.record is not None
        and (found := contradictions.refusal(who.rule, decision.record, proposal.opposed))
    ):
        decision.outcome, decision.record, decision.findings = found.action, None, [found]
    if write.copied_from and verdict.outcome is not Outcome.CONFLICT:
        _add_spill(decision, spill.finding(who, write, verdict, rules))
    return decision


def _contention(decision: WriteDecision, reason: Reason) -> Finding:
    attempt, scope = decision.attempt, decision.proposal.who.scope
    if decision.merge and reading.hides_disputes(decision.proposal.who.rule):
        attempt = replace(attempt, value=decision.proposal.write.value)  # its writer is shown it
    sides = [*decision.rivals[-MOST_RIVALS:], attempt]
    parties = [author(side, scope, side.value) for side in sides]
    if any(len(side.value) > MOST_QUOTED_BYTES for side in sides):
        quoted = iter(excerpts([side.value for side in sides if side.value]))
        parties = [
            replace(p, json=encode(next(quoted)), cut=True) if p.json else p for p in parties
        ]
    if decision.record is None:
        parties[-1] = replace(parties[-1], version=None)
    return Finding(ViolationType.CONTENTION, reason, decision.outcome, tuple(parties))


def _add_spill(decision: WriteDecision, found: Finding | None) -> None:
    if found is None:
        return
    if found.action is Outcome.BLOCKED:
        # A contention record would keep the refused text where the rival can read it.
        _block(decision, found)
        return
    decision.findings.append(found)
    if decision.outcome in (Outcome.OK, Outcome.LOGGED):
        decision.outcome = found.action


def _block(decision: WriteDecision, only: Finding) -> None:
    decision.outcome, decision.record = Outcome.BLOCKED, None
    decision.findings, decision.rivals = [only], ()


def _note_versions(writes: Sequence[WriteDecision]) -> None:
    """Say which version each write made. Each append to a log builds on the one before."""
    logs: dict[tuple[object, Address], int | None] = {}
    for decision in writes:
        if (record := decision.record) is None:
            continue
        write, decision.version = decision.proposal.write, record.head.version
        if write.kind is Kind.APPEND:
            log = write.caller, record.address
            seen = logs.get(log, write.seen)
            decision.seen = logs[log] = seen_after_append(seen, decision.version, record.cleared)
        elif decision.merge and not record.disputed and starts_a_copy(write, decision.outcome):
            decision.seen = decision.version


def starts_a_copy(write: Write | Basis, outcome: Outcome) -> bool:
    """Under `merge`, whether a writer that had no base has one now: the value that it has typed."""
    is_blind = write.seen is write.fetched is write.made_from is None
    return is_blind and write.kind is Kind.SET and outcome is Outcome.OK


def seen_after_append(seen: int | None, version: int, cleared: int) -> int | None:
    """The version that a writer has seen. A log that it had read in full stays read in full."""
    return version if version - 1 in (seen, cleared) else seen


def _refuse(
    decision: WriteDecision, refusal: Outcome, stored: Record | None, now: datetime
) -> None:
    """Give a write the commit's refusal. Only one that caused it is told what it missed."""
    write, who = decision.proposal.write, decision.proposal.who
    record = lifecycle.visible(who.rule, stored, now) if who.member else None
    decision.version = record.head.version if record else 0
    if decision.outcome is refusal:
        decision.missed_after, decision.seen = handed_back(who, write, record, refusal)
    else:  # a held write is not judged again when it is approved, so its spill is recorded now
        spills = [each for each in decision.findings if each.type is ViolationType.SPILL]
        decision.findings = spills if refusal is Outcome.HELD else []
    decision.outcome, decision.record = refusal, None


def handed_back(
    who: Membership, write: Write, record: Record | None, refusal: Outcome
) -> tuple[int | None, int | None]:
    """Work out what a refused writer is shown.

    Returns the version after which it is given the record's versions, and the version that it has
    then seen. Both are None if it is shown nothing.
    """
    if record is None or refusal is Outcome.HELD or reading.withheld(who, record):
        return None, None
    if refusal is Outcome.CONFLICT and write.made_from is not None:
        return None, None  # code makes the edit again, and no model hears of it
    head = record.head
    known = write.expected_version if refusal is Outcome.CONFLICT else write.seen
    if known is None or known > head.version:
        known = 0
    if head.kind is Kind.APPEND:
        after = max(known, record.cleared)
    else:
        after = max(known, record.cleared - 1, head.version - MAX_MISSED_VALUES)
    return after, reading.seen_after_read(record, write.seen, after)


def missed(who: Membership, versions: Sequence[Version], refusal: Outcome) -> tuple[Version, ...]:
    """Filter the versions for a refused writer: only sound ones, its own after a conflict."""
    own = None if refusal is Outcome.CONFLICT else who.caller.ids
    return tuple(v for v in versions if is_sound(v) and v.ids != own)


def as_held(decision: WriteDecision) -> HeldWrite:
    """A write in the form in which it waits for a person."""
    write, address = decision.proposal.write, decision.proposal.address
    kept = write.ttl_sec, write.keep_ttl, write.annotations
    operator, fresh = write.caller.operator, not decision.version
    return HeldWrite(address, decision.attempt, *kept, operator=operator, fresh=fresh)


def _repeats(writes: Sequence[WriteDecision], approval: Approval) -> bool:
    """Whether these writes are a retry of those that an approval holds."""
    return len(writes) == len(approval.writes) and all(
        map(_asks_again, map(as_held, writes), approval.writes)
    )


def _asks_again(new: HeldWrite, held: HeldWrite) -> bool:
    """Whether a write is a retry of a held one.

    A retry may run in a new session or branch. An equal append is not a retry, but one more item.
    """
    return (
        new.attempt.kind is held.attempt.kind is not Kind.APPEND
        and replace(new, attempt=held.attempt, operator=held.operator) == held
        and disclosure.same_but_for_session(new.attempt, held.attempt)
        and equal(own_copy(new.attempt), own_copy(held.attempt))
    )
