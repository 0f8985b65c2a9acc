"""`merge: true`: a write is first rebased on the stored value, and then judged as any other.

Rebasing applies to the stored value what the writer changed since its base. Where both changed one
part, the write's stands, and whoever wrote the other is the only rival that it had not seen.
"""

from __future__ import annotations

from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from agentambit.model import Address, Comparison, Kind, Merge, Record
from agentambit.model.config import Rule
from agentambit.model.merge import is_binary
from agentambit.model.parts import Parts, decoded
from agentambit.model.requests import Caller, Write
from agentambit.model.values import encode, equal
from agentambit.policy import contention, lifecycle
from agentambit.policy.bases import GONE, Approved, Bases, own_copy, with_copy
from agentambit.policy.clashes import Rebase, RebasedEdit
from agentambit.policy.contention import Verdict
from agentambit.policy.edits import Edit, Paraphrases, Past
from agentambit.policy.sides import in_parts

_NOT_MERGED = Merge()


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
    merged: Merge | None = None,
    approved: Approved | None = None,
) -> Verdict:
    """As `contention.judge`, for a key that merges. A replay gives `compared` and `merged`."""
    judged = partial(
        contention.judge,
        address=address,
        stored=stored,
        by=by,
        now=now,
        past=past,
        paraphrases=paraphrases,
    )
    if compared is not None:
        rebased = merged and merged.comparison
        rule = _trusting(rule) if rebased else rule
        verdict = judged(rule, write=write, compared=rebased or compared)
        return replace(verdict, comparison=compared, merge=merged)
    if write.kind not in (Kind.SET, Kind.RESOLVE):
        return replace(judged(rule, write=write), merge=_NOT_MERGED)

    record = lifecycle.live(rule, stored, now)
    attempt = contention.attempt_of(stored, write, by, now)
    bases = Bases(record, write, attempt, past)
    base, rebase = _base(bases, write, approved) if record else GONE, None
    if record and _can_merge(base, bases.value(record.head.version), bases.sent):
        made = approved.attempt if approved else attempt
        rebase = Rebase(bases, record.head, base, write, made, paraphrases)
        moved = replace(write, value=encode(rebase.value)) if rebase.combined else write
        verdict = judged(_trusting(rule), write=moved, edit_of=partial(RebasedEdit, rebase))
        merged = Merge(verdict.comparison, rebase.combined)
        # The audit can then say what the write would have met without `merge`.
        as_sent = Edit(record, write, attempt, past, paraphrases)
        compared = as_sent.reusing(bases.parts | {attempt.version: Parts(bases.sent)}).comparison()
    else:
        verdict = judged(rule, write=write)
        merged, compared = _NOT_MERGED, verdict.comparison
    if record and base is not GONE:
        verdict = in_parts(verdict, record, write, rebase)

    copy = own_copy(approved.attempt) if approved else bases.copy_afterwards()
    attempt = with_copy(verdict.attempt, rebase.value if rebase else bases.sent, copy)
    seen = (approved.attempt.built_on or 0) if approved else write.seen
    last_writes = bases.last_writes(None if copy is GONE else seen)
    landed = verdict.record and replace(verdict.record, head=attempt, last_writes=last_writes)
    return replace(verdict, attempt=attempt, record=landed, comparison=compared, merge=merged)


def _trusting(rule: Rule) -> Rule:
    """What a merged write replaces without a clash, it had seen. That leaves only a remark."""
    return replace(rule, trust_informed_writes=True)


def _base(bases: Bases, write: Write, approved: Approved | None) -> Any:
    """The value to measure a write's changes against, or `GONE` if it is to land as it is."""
    if approved and write.kind is Kind.SET:  # it has what was there when it was held
        follows = approved.follows
        return decoded(follows.value) if follows else bases.value(approved.attempt.version - 1)
    deliberate = write.caller.deliberate or write.expected_version is not None
    return GONE if deliberate or write.kind is not Kind.SET else bases.base


def _can_merge(base: Any, stored: Any, sent: Any) -> bool:
    values = base, stored, sent
    return not any(each is GONE or is_binary(each) for each in values) and not equal(base, stored)
