"""Committing writes: all of them or none, with their events and violations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from agentambit.engine import approvals, expiry
from agentambit.engine.context import Context, author, event, outsider_violation, party, violation
from agentambit.errors import InvalidInput
from agentambit.model import (
    LANDED,
    Address,
    Event,
    Filter,
    HeldWrite,
    Identity,
    Kind,
    Op,
    Outcome,
    Reason,
    Record,
    Role,
    Version,
    Violation,
    ViolationType,
)
from agentambit.names import digest, split_path
from agentambit.policy import contention, disclosure, lifecycle, reading, spill
from agentambit.policy.contention import REFUSALS, Verdict
from agentambit.policy.scope import Standing
from agentambit.requests import Commit, Write, Written
from agentambit.stores import Batch, Change

Records = Mapping[Address, Record | None]
_CLOCK_SLACK = timedelta(hours=1)
_MOST_READERS = 1000


class _Step(Struct, gc=False):
    """One write on its way through a commit."""

    write: Write
    who: Standing
    address: Address

    @property
    def op(self) -> Op:
        return Op.DELETE if self.write.kind is Kind.DELETE else Op.WRITE


class _Judged(Struct, gc=False):
    step: _Step
    verdict: Verdict
    violations: list[Violation]
    """The one that decides the outcome comes first."""


def commit(context: Context, request: Commit) -> tuple[Written, ...]:
    steps = []
    for write in request.writes:
        namespace, key = split_path(write.path)
        who = context.standing(namespace, write.caller)
        steps.append(_Step(write, who, Address(namespace, who.scope, key)))
    if not steps:
        return ()
    # Tied to the writer, so that knowing an id reveals nothing of another's commit.
    request_id = request.id and digest(steps[0].write.caller.ids, request.id)

    judged: list[_Judged] = []

    def decide(stored: Records) -> tuple[Batch, tuple[Written, ...]]:
        now = context.now()
        if request_id and (earlier := context.store.request_events(request_id)):
            return Batch(), _repeat(context, steps, stored, earlier, now)
        judged[:] = _judge(context, steps, stored, now)
        refusals = {each.verdict.outcome for each in judged} & REFUSALS
        if refusals:
            return _refuse(context, judged, stored, refusals, request_id, now)
        return _land(context, judged, stored, request_id, now)

    answers = context.transact([step.address for step in steps], decide)
    for each, answer in zip(judged, answers, strict=False):
        if (
            each.step.write.kind is Kind.RESOLVE
            and each.verdict.rivals
            and answer.outcome in LANDED
        ):
            answer.readers = _readers(context, each.step, each.verdict.rivals)
    return answers


def _readers(context: Context, step: _Step, claims: Sequence[Version]) -> tuple[Identity, ...]:
    """The other sessions in this scope that were handed one of these claims as the value."""
    namespace, scope, key = step.address
    since = min(claim.written_at for claim in claims) - _CLOCK_SLACK
    readers: dict[Identity, None] = {}
    for read in context.store.events(Filter(frozenset({namespace}), key, scope, since=since), None):
        given = read.versions_given(key)
        if (
            given
            and read.outcome is not Outcome.OBSERVED
            and any(c.version == given[-1] for c in claims)
        ):
            readers[Identity(read.agent_id, read.session_id, read.project_id, read.user_id)] = None
            if len(readers) > _MOST_READERS:
                break
    own = step.who.caller.ids[:4]
    return tuple(reader for reader in readers if reader.ids[:4] != own)[:_MOST_READERS]


def _judge(
    context: Context, steps: Sequence[_Step], stored: Records, now: datetime
) -> list[_Judged]:
    """Decide each write against the state that the ones before it would leave."""
    state = dict(stored)
    judged = []
    for step in steps:
        who, address = step.who, step.address
        verdict = contention.decide_write(
            who.rule, address, state[address], step.write, who.caller, now
        )
        violations = []
        if not who.member:
            verdict = Verdict(Outcome.BLOCKED, verdict.attempt)
            violations = [outsider_violation(who, step.op, address.key, now)]
        else:
            if verdict.reason:
                violations = [_contention(step, verdict, verdict.reason)]
            if step.write.copied_from and verdict.outcome is not Outcome.CONFLICT:
                verdict, violations = _with_spill(context, step, verdict, violations)
        state[address] = verdict.record or state[address]
        judged.append(_Judged(step, verdict, violations))
    return judged


def _contention(step: _Step, verdict: Verdict, reason: Reason) -> Violation:
    attempt, scope = verdict.attempt, step.who.scope
    actor = author(attempt, scope, attempt.value)
    parties = [author(rival, scope, rival.value) for rival in verdict.rivals]
    parties.append(actor if verdict.record else replace(actor, version=None))
    return violation(
        step.who,
        ViolationType.CONTENTION,
        reason,
        verdict.outcome,
        step.address.key,
        attempt.written_at,
        parties,
    )


def _with_spill(
    context: Context, step: _Step, verdict: Verdict, violations: list[Violation]
) -> tuple[Verdict, list[Violation]]:
    who, now = step.who, verdict.attempt.written_at
    rules = context.rulebook.current().namespaces
    sources = {
        source: spill.OUTCOMES[rule.on_spill]
        for source in step.write.copied_from
        if (rule := rules.get(source.namespace))
        and rule.on_spill
        and spill.escapes(rule, source.scope, who.rule, who.scope)
    }
    if not sources:
        return verdict, violations
    blocked = Outcome.BLOCKED in sources.values() or verdict.outcome is Outcome.BLOCKED
    action = Outcome.BLOCKED if blocked else Outcome.EMITTED
    number = verdict.attempt.version if verdict.record and not blocked else None
    parties = [party(who.caller, Role.READER, now, each.scope, path=each.path) for each in sources]
    parties.append(party(who.caller, Role.WRITER, now, who.scope, version=number))
    found = violation(
        who, ViolationType.SPILL, Reason.COPIED, action, step.address.key, now, parties
    )
    if blocked:
        # A contention record would keep the refused text where the rival can read it.
        return Verdict(action, verdict.attempt), [found]
    if verdict.outcome in (Outcome.OK, Outcome.LOGGED):
        verdict = replace(verdict, outcome=action)
    return verdict, [*violations, found]


def _land(
    context: Context, judged: list[_Judged], stored: Records, request_id: str | None, now: datetime
) -> tuple[Batch, tuple[Written, ...]]:
    batch = Batch()
    changes: dict[Address, Change] = {}
    added: dict[Address, list[Version]] = {}
    marks: dict[tuple[object, Address], int | None] = {}
    answers = []
    for each in judged:
        step, record = each.step, each.verdict.record
        address, write = step.address, step.write
        if record is None:
            _audit(batch, each, Outcome.MISS, None, request_id, now)
            answers.append(Written(Outcome.MISS, 0))
            continue
        if address not in changes:
            ended = expiry.dispose(context, batch, step.who.rule, stored[address], now)
            changes[address], added[address] = Change(record, (), ended), []
        changes[address].record = record
        added[address].append(record.head)
        number, mark = record.head.version, None
        if write.kind is Kind.APPEND:
            write = replace(write, mark=marks.get((write.caller, address), write.mark))
            mark = contention.mark_after_write(write, number, record.cleared)
            marks[write.caller, address] = mark
        shown = _audit(batch, each, each.verdict.outcome, number, request_id, now)
        answers.append(Written(each.verdict.outcome, number, mark, shown))
    for address, change in changes.items():
        change.versions = tuple(added[address])
        batch.changes.append(change)
    return batch, tuple(answers)


def _refuse(
    context: Context,
    judged: list[_Judged],
    stored: Records,
    refusals: set[Outcome],
    request_id: str | None,
    now: datetime,
) -> tuple[Batch, tuple[Written, ...]]:
    """Nothing lands. Writes that were fine in themselves share the refusal's outcome."""
    outcome = next(o for o in (Outcome.BLOCKED, Outcome.CONFLICT, Outcome.HELD) if o in refusals)
    batch = Batch()
    answers = []
    for each in judged:
        step = each.step
        at_fault = each.verdict.outcome is outcome
        if not at_fault:
            each.violations = []
        record = lifecycle.visible(step.who.rule, stored[step.address], now)
        record = record if step.who.member else None
        number = record.head.version if record else 0
        answer = _handed_back(context, step, record if at_fault else None, outcome, number)
        first = answer.missed[0].version if answer.missed else None
        answer.violation = _audit(batch, each, outcome, number, request_id, now, first)
        answers.append(answer)
    if outcome is Outcome.HELD:
        held = [_held(each.step, each.verdict.attempt) for each in judged]
        approvals.hold(batch, batch.violations[0], held, stored)
    return batch, tuple(answers)


def _held(step: _Step, attempt: Version) -> HeldWrite:
    write = step.write
    return HeldWrite(step.address, attempt, write.ttl_sec, write.keep_ttl, write.annotations)


def _handed_back(
    context: Context, step: _Step, record: Record | None, outcome: Outcome, number: int
) -> Written:
    """Give a refused writer what it missed, which counts as reading it."""
    if record is None or outcome is Outcome.HELD or reading.withheld(step.who, record):
        return Written(outcome, number)
    after = contention.missed_after(record, step.write, outcome)
    missed = tuple(context.store.versions(step.address, after, number)) if after < number else ()
    missed = tuple(version for version in missed if not version.erased)
    if outcome is not Outcome.CONFLICT:
        missed = tuple(version for version in missed if version.ids != step.who.caller.ids)
    mark = reading.mark_after_read(record, step.write.mark, after)
    guarded = step.address if step.who.rule.on_spill else None
    return Written(outcome, number, mark and min(mark, number), None, missed, guarded)


def _audit(
    batch: Batch,
    judged: _Judged,
    outcome: Outcome,
    version: int | None,
    request_id: str | None,
    now: datetime,
    first_missed: int | None = None,
) -> Violation | None:
    """Add a write's event and violations, and return the violation that its writer is shown."""
    step, violations = judged.step, judged.violations
    who, key = step.who, step.address.key
    audited = event(
        who, step.op, outcome, key, now, version or None,
        first_version=first_missed,
        violation=violations[0].id if violations else None,
        request=request_id,
    )  # fmt: skip
    batch.events.append(audited)
    if not violations:
        return None
    batch.violations += violations
    for also in violations[1:]:
        batch.events.append(
            event(who, Op.REPORT, also.action, key, now, version, violation=also.id)
        )
    return disclosure.redacted(who, violations[0])


def _repeat(
    context: Context,
    steps: Sequence[_Step],
    stored: Records,
    events: Sequence[Event],
    now: datetime,
) -> tuple[Written, ...]:
    """Rebuild a commit's first outcome from its audit events."""
    if [(e.namespace, e.key) for e in events] != [(s.address[0], s.address.key) for s in steps]:
        raise InvalidInput("this request id was already used for other writes")
    answers = []
    for step, earlier in zip(steps, events, strict=True):
        record = lifecycle.visible(step.who.rule, stored[step.address], now)
        number = earlier.version or 0
        if earlier.outcome in REFUSALS:
            told = record if earlier.first_version and step.who.member else None
            answer = _handed_back(context, step, told, earlier.outcome, number)
        else:
            mark = contention.mark_after_write(step.write, number, record.cleared if record else 0)
            answer = Written(earlier.outcome, number, mark)
        if earlier.violation and (known := context.store.violation(earlier.violation)):
            answer.violation = disclosure.redacted(step.who, known)
        answers.append(answer)
    return tuple(answers)
