"""What a write does: whether it lands, what it breaks, and which claims stand afterwards."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from agentambit.model import Address, Comparison, Kind, Merge, Outcome, Reason, Record, Version
from agentambit.model.config import OnContention, Rule
from agentambit.model.requests import Caller, Write
from agentambit.model.values import NOTHING
from agentambit.policy import annotators, lifecycle, remarks, suspicion
from agentambit.policy.edits import Edit, Paraphrases, Past, may_remark, same_writer
from agentambit.policy.rivals import Contest, merged

OUTCOMES = {
    OnContention.EMIT: Outcome.EMITTED,
    OnContention.BLOCK: Outcome.BLOCKED,
    OnContention.LOG: Outcome.LOGGED,
    OnContention.HOLD: Outcome.HELD,
}
REFUSALS = frozenset({Outcome.CONFLICT, Outcome.BLOCKED, Outcome.HELD})
MOST_CLAIMS = 32
_NOTHING_COMPARED = Comparison()


class Verdict(Struct, frozen=True, gc=False):
    """What a write does to one record, if its writer is a member and its commit lands."""

    outcome: Outcome
    attempt: Version
    comparison: Comparison
    record: Record | None = None
    """The key's new state; None when the write does not land."""
    reason: Reason | None = None
    """Set when a violation is to be recorded."""
    rivals: Sequence[Version] = ()
    """The writes that it clashed with or, for a resolve, overruled."""
    merge: Merge | None = None


def judge(
    rule: Rule,
    address: Address,
    stored: Record | None,
    write: Write,
    by: Caller,
    now: datetime,
    past: Past,
    compared: Comparison | None = None,
    paraphrases: Paraphrases = frozenset(),
    edit_of: Callable[[Record, Write, Version, Past, Paraphrases], Edit] = Edit,
) -> Verdict:
    """Judge a write against the stored record, under the namespace's contention options."""
    attempt = attempt_of(stored, write, by, now)
    # Compared whatever the rule says, so that the audit can answer for any other rule too.
    involves_others = edit_of is not Edit or (compared and compared.unseen)
    alone = stored is None or (_is_alone(stored, attempt) and not involves_others)
    edit = None if stored is None or alone else edit_of(stored, write, attempt, past, paraphrases)
    compared = compared or (edit.comparison() if edit else _NOTHING_COMPARED)

    record = lifecycle.visible(rule, stored, now)
    latest = record.head.version if record else 0
    current = latest if record and record.head.value else 0
    # A deleted key is at 0, and also at its delete's version. An expired one is only at 0.
    expected = latest if record and _only_restated(record, write) else write.expected_version
    if not {expected, write.made_from} <= {None, current, latest}:
        return Verdict(Outcome.CONFLICT, attempt, compared)
    if write.kind is Kind.DELETE and not current:
        return Verdict(Outcome.MISS, attempt, compared)
    if record is None or edit is None:
        return Verdict(Outcome.OK, attempt, compared, _after(address, record, write, attempt, ()))
    if write.kind is Kind.RESOLVE:  # a chosen claim stays its owner's
        taken = {*compared.agrees_with, *write.from_claims}
        chosen = (claim for claim in record.claims if claim.version in taken)
        origins = dict.fromkeys(origin for claim in chosen for origin in claim.as_origins)
        attempt = replace(attempt, origins=tuple(origins))
    return _contested(Contest(rule, record, write, attempt, compared, past), edit, by)


def _only_restated(record: Record, write: Write) -> bool:
    """Whether it is a resolve, and claims have only been repeated since the version it expects."""
    since, expected = record.restated_from, write.expected_version or 0
    return write.kind is Kind.RESOLVE and 0 < since <= expected <= record.head.version


def attempt_of(stored: Record | None, write: Write, by: Caller, now: datetime) -> Version:
    """The version that a write makes if it lands."""
    return Version(
        *by.ids,
        version=(stored.head.version if stored else 0) + 1,
        written_at=now,
        value=write.value,
        kind=write.kind,
        reason=write.reason,
        spooled_at=write.spooled_at,
        position=write.position,
        built_on=(write.fetched or write.seen or None) if write.kind is Kind.SET else None,
    )


def _is_alone(record: Record, attempt: Version) -> bool:
    """Whether all of the record is this writer's own, so that there are no values to compare."""
    ordinary = attempt.spooled_at is None and attempt.kind is not Kind.RESOLVE
    shared = record.earlier_claims or record.mixed_from or record.remarks
    return ordinary and not shared and same_writer(record.head, attempt)


def _contested(contest: Contest, edit: Edit, by: Caller) -> Verdict:
    rule, record, write, attempt, compared, _ = contest
    claims, (reason, rivals) = record.claims, contest.clash()
    lost = {claim.version for claim in contest.differing}
    agreeing = [claim for claim in claims if claim.version not in lost]
    outcome = OUTCOMES[rule.on_contention] if reason else Outcome.OK
    trusted = write.seen == record.head.version and rule.trust_informed_writes
    settles = contest.deliberate or (reason is None and (trusted or write.caller.application))
    repeated = None if settles else _repeated_claim(record, agreeing, attempt)

    # Saying one's own claim again is refused only if that would also change the value.
    if outcome in REFUSALS and (repeated is None or record.head.version in lost):
        return Verdict(outcome, attempt, compared, None, reason, rivals)
    unsettled: list[Version] = []
    if repeated is not None:  # the dispute stays as it was, with no second violation
        outcome, reason = Outcome.OK if outcome in REFUSALS else outcome, None
        surviving = [
            c for c in claims if c.version != repeated.version and not same_writer(c, attempt)
        ]
    elif outcome is Outcome.EMITTED:  # a dispute opens, or gains a claim
        surviving = _unreplaced(contest, reason, rivals)
        agreed = () if compared.same_step else compared.agrees_with
        lost |= {rival.version for rival in rivals if rival.version not in agreed}
    else:  # a dispute closes, over the parts that this write changes
        reason = None
        if record.disputed and outcome is Outcome.OK:
            concedes = record.head.version not in lost
            unsettled = edit.unsettled(
                [c for c in claims if concedes and c.agent_id == attempt.agent_id]
            )
        surviving = unsettled or [c for c in agreeing if c.agent_id != attempt.agent_id]
        lost |= {side.version for side in unsettled}
    landed = _after(record.address, record, write, attempt, surviving, lost)
    if repeated is not None:
        landed = replace(landed, restated_from=record.restated_from or record.head.version)
    if attempt.kind is Kind.SET and record.head.value:
        quiet = (outcome is Outcome.OK or compared.rebased) and may_remark(write)
        told = remarks.after_write(rule, record, edit, attempt, by, quiet)
        landed = replace(
            landed, left_open=bool(unsettled), remarks=told, mixed_from=edit.mixed_from
        )
    return Verdict(outcome, attempt, compared, landed, reason, rivals)


def _repeated_claim(
    record: Record, agreeing: Sequence[Version], attempt: Version
) -> Version | None:
    """The claim in an open dispute that this write merely says again."""
    if not record.disputed or attempt.kind is Kind.APPEND:
        return None
    own = [claim for claim in agreeing if claim.agent_id == attempt.agent_id]
    return next((claim for claim in own if claim.ids == attempt.ids), own[0] if own else None)


def _unreplaced(
    contest: Contest, reason: Reason | None, rivals: Sequence[Version]
) -> list[Version]:
    """The claims that outlast a contended write, with its rivals.

    It replaces its own writer's claim. Failing that it replaces its agent's from other sessions,
    except one that it clashed with: written after its last read, or while it lay in a spool.
    """
    record, attempt, seen = contest.record, contest.attempt, contest.write.seen
    claims = record.sides
    if contest.compared.replaces and not record.disputed:
        # Of a value that several have written, only those whose parts it replaces are sides.
        authors = {each.ids for each in contest.authors(contest.compared.replaces)}
        claims = claims if any(claim.ids in authors for claim in claims) else ()
    if any(same_writer(claim, attempt) for claim in record.claims):
        kept = [claim for claim in claims if not same_writer(claim, attempt)]
    else:
        kept = [
            claim
            for claim in claims
            if claim.agent_id != attempt.agent_id
            or (reason is not Reason.WINDOW and claim.version > (seen or 0))
            or (reason is Reason.STALE and attempt.spooled_at is not None)
        ]
    clashed = [
        rival
        for rival in rivals
        if rival.value
        and (rival.agent_id != attempt.agent_id or rival.position is not None)
        and not any(same_writer(rival, claim) and claim.value == rival.value for claim in kept)
    ]
    return merged(kept, clashed)


def _after(
    address: Address,
    record: Record | None,
    write: Write,
    head: Version,
    surviving: Sequence[Version],
    lost: Container[int] = (),
) -> Record:
    """The record once `head` has landed. `lost` numbers the claims that differ from it."""
    now = head.written_at
    pending, kept_from = (record.pending, record.kept_from) if record else ((), 0)
    if record and write.kind is Kind.DELETE:
        return deleted(record, head)
    ends_at = None
    if write.ttl_sec is not None:
        ends_at = (write.spooled_at or now) + timedelta(seconds=write.ttl_sec)
    if record is None or not record.head.value:
        landed = Record(
            address, head, now, (), head.version - 1, ends_at, write.annotations, pending,
            kept_from=kept_from,
        )  # fmt: skip
    else:
        landed = Record(
            address,
            head,
            record.created_at,
            _standing(surviving, lost) if surviving and write.kind is not Kind.APPEND else (),
            record.cleared,
            ends_at or (record.expires_at if write.keep_ttl else None),
            write.annotations or record.annotations,
            pending,
            kept_from=kept_from,
            annotators=() if write.annotations else record.annotators,
            contradictions=record.contradictions,
        )
        if record.suspicions:
            landed = replace(landed, suspicions=suspicion.after_write(record, landed))
    return annotators.signed(landed, head) if write.annotations else landed


def deleted(record: Record, head: Version) -> Record:
    """A record once a delete is its `head`. Its history lasts as long as the value would have.

    No reader gets its annotations any more. They are kept for a retraction to bring the value back.
    """
    return Record(
        record.address, head, head.written_at, (), head.version, record.expires_at,
        record.annotations, record.pending, kept_from=record.kept_from,
        annotators=record.annotators,
    )  # fmt: skip


def _standing(claims: Sequence[Version], lost: Container[int]) -> tuple[Version, ...]:
    """The claims that a record keeps. Of too many, the oldest that agree with the head go first."""
    if len(claims) > MOST_CLAIMS:
        by_worth = sorted(claims, key=lambda claim: (claim.version in lost, claim.version))
        claims = merged(by_worth[-MOST_CLAIMS:])
    return tuple(c if c.version in lost else replace(c, value=NOTHING) for c in claims)
