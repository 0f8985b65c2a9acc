"""Committing writes: load their records, ask the policy, and land what it decides."""

from __future__ import annotations

from collections.abc import Sequence

from agentambit.engine import approvals, erased_since, repeats
from agentambit.engine.context import Context, Records
from agentambit.engine.landing import Answers, land
from agentambit.engine.meaning.commits import Judging, is_judged
from agentambit.engine.past import StoredPast
from agentambit.engine.readers import misled_readers
from agentambit.model import LANDED, Event, Kind, Op, Outcome
from agentambit.model.names import digest
from agentambit.model.requests import Commit, Written
from agentambit.policy import Proposal, decide_commit
from agentambit.policy.edits import versions_needed
from agentambit.stores import Batch


def commit(context: Context, request: Commit) -> Answers:
    proposals = [Proposal(w, *context.locate(w.caller, w.path)) for w in request.writes]
    if not proposals:
        return ()
    # Tied to the writer, so that knowing an id reveals nothing of another's commit.
    request_id = request.id and digest(request.writes[0].caller.ids, request.id)
    rules = context.policy_source.current().namespaces
    addresses = [each.address for each in proposals]
    spooled_at = proposals[0].write.spooled_at
    erasures = [
        address
        for each in (proposals if spooled_at else ())
        for address in erased_since.addresses(each.write.path, each.who.caller)
    ]
    receipt = repeats.receipt_address(request_id, proposals) if request_id else None
    besides = [*dict.fromkeys(erasures), *([receipt] if receipt else ())]
    judging = Judging(context, proposals) if any(map(is_judged, proposals)) else None

    def decide(loaded: Records) -> tuple[Batch, tuple[Answers, Sequence[Event]] | None]:
        now, kept = context.now(), loaded[receipt] if receipt else None
        stored = {address: loaded[address] for address in addresses} if besides else loaded
        if request_id and (events := repeats.first_events(context, request_id, kept)):
            return Batch(), (repeats.first_answers(context, proposals, stored, events, now), events)
        if spooled_at and erased_since.any_after(spooled_at, map(loaded.get, erasures)):
            return Batch(), ((Written(Outcome.MISS, 0),) * len(proposals), ())
        if judging and judging.comes_first(stored):
            return Batch(), None
        for each in proposals:
            needed = versions_needed(stored[each.address], each.write)
            if needed or each.who.rule.merge:
                each.past = StoredPast(context.store, each.address, needed)
        decision = decide_commit(proposals, stored, now, rules, approvals.waiting(context, stored))
        # Approving a write that was made in shadow could overwrite what the app has stored since.
        waits = decision.refusal is Outcome.HELD and not request.writes[0].caller.shadow
        settle = approvals.hold if waits else land
        batch, answers = settle(context, decision, stored, now, request_id)
        if receipt:
            batch.changes.append(repeats.receipt(receipt, kept, batch.events, now))
        return batch, (answers, batch.events)

    while (done := context.transact(addresses + besides, decide)) is None:
        assert judging is not None
        judging.before()
    answers, events = done
    if judging:
        judging.after(answers)
    bases = None
    for at, each in enumerate(proposals):
        if each.write.kind is Kind.RESOLVE and answers[at].outcome in LANDED:
            bases = bases or [done.basis for done in events if done.op in (Op.WRITE, Op.DELETE)]
            answers[at].readers = misled_readers(context, each, bases[at])
    return answers
