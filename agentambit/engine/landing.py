"""Turning a decided commit into a batch for the store. Every write lands through here."""

from __future__ import annotations

from datetime import datetime

from agentambit.engine import expiry
from agentambit.engine.context import Context, Records
from agentambit.engine.events import event, violation, write_basis
from agentambit.model import Address, Kind, Op, Outcome, Version
from agentambit.model.names import new_id
from agentambit.model.requests import Written
from agentambit.policy import CommitDecision, Proposal, commit, disclosure
from agentambit.stores import Batch, Change

Answers = tuple[Written, ...]


def land(
    context: Context,
    decision: CommitDecision,
    stored: Records,
    now: datetime,
    request_id: str | None = None,
    approval_id: str | None = None,
) -> tuple[Batch, Answers]:
    """The versions, events and violations of a commit, and the answer to each of its writes.

    A refused commit has events and violations too, so that its record survives.
    """
    batch, answers = Batch(), []
    histories: dict[Address, tuple[Change, list[Version]]] = {}
    commit_id = new_id() if len(decision.writes) > 1 else None
    for each in decision.writes:
        proposal = each.proposal
        who, address = proposal.who, proposal.address
        if (record := each.record) is not None:
            if address not in histories:
                versions: list[Version] = []
                ended = expiry.dispose(context, batch, who.rule, stored[address], now)
                batch.changes.append(change := Change(record, versions, ended))
                histories[address] = change, versions
            change, versions = histories[address]
            change.record = record
            versions.append(record.head)
        answer = written(
            context, proposal, each.outcome, each.version, each.seen, each.missed_after
        )
        answer.merged = bool(record and each.merge and each.merge.combined)
        answers.append(answer)
        findings = [] if decision.retry_of else each.findings  # the first attempt recorded them
        recorded = [violation(who, found, address.key, now) for found in findings]
        if recorded and findings[0].once and (known := context.store.violation(recorded[0].id)):
            answer.violation, recorded = disclosure.redacted(who, known), []
        batch.events.append(
            event(
                who,
                Op.DELETE if proposal.write.kind is Kind.DELETE else Op.WRITE,
                each.outcome,
                address.key,
                now,
                each.version or None,
                first_version=answer.missed[0].version if answer.missed else None,
                violation=recorded[0].id if recorded else None,
                request=request_id,
                basis=write_basis(each, stored[address], commit_id, approval_id),
            )
        )
        if recorded:
            answer.violation = disclosure.redacted(who, recorded[0])
            batch.violations += recorded
            batch.events += [
                event(
                    who,
                    Op.REPORT,
                    also.action,
                    also.key,
                    now,
                    each.version or None,
                    violation=also.id,
                )
                for also in recorded[1:]
            ]
    return batch, tuple(answers)


def written(
    context: Context,
    proposal: Proposal,
    outcome: Outcome,
    version: int,
    seen: int | None,
    missed_after: int | None,
) -> Written:
    """The answer to one write. A refused writer is handed what it missed, which is a read."""
    if missed_after is None:
        return Written(outcome, version, seen)
    who, address = proposal.who, proposal.address
    versions = (
        context.store.versions(address, missed_after, version) if missed_after < version else ()
    )
    guarded = address if who.rule.on_spill else None
    return Written(outcome, version, seen, None, commit.missed(who, versions, outcome), guarded)
