"""What `compare: meaning` adds to a commit, before it lands and after."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from time import monotonic

from agentambit.engine.context import Context, Records
from agentambit.engine.contradictions import statements_of
from agentambit.engine.meaning import recording, settling
from agentambit.engine.meaning.evidence import WHOLE, Evidence
from agentambit.engine.meaning.index import Index, index_of
from agentambit.engine.meaning.review import Question, Review
from agentambit.engine.meaning.settling import Due
from agentambit.errors import AmbitError
from agentambit.meaning import Pair, Relation
from agentambit.meaning.candidates import Place
from agentambit.meaning.chat import ChatJudge
from agentambit.meaning.panel import no_judge
from agentambit.model import LANDED, Address, Kind, Outcome, Record, Side, Version, Violation
from agentambit.model.config import Compare
from agentambit.model.names import Scope
from agentambit.model.requests import Caller, Write, Written
from agentambit.model.statements import Statement, statements
from agentambit.model.values import NOTHING, NULL
from agentambit.policy import Proposal, contradictions, disclosure, edits, lifecycle
from agentambit.policy.scope import membership_at

_Group = tuple[str, Scope, str | None]
_AMBIT = Caller("ambit", operator=True)
_MOST_ROUNDS = 2
_PATIENCE_SEC = 5
"""A commit that has been judged for so long leaves its further groups to wait."""
_CATCH_UP_ENTRIES, _CATCH_UP_STATEMENTS = 4, 4
"""A write takes along so much of what waits."""


def is_judged(proposal: Proposal) -> bool:
    return proposal.who.rule.compare is Compare.MEANING or bool(proposal.write.similar)


def judge_landed(
    context: Context,
    addresses: Sequence[Address],
    caller: Caller = _AMBIT,
    similar: tuple[str, ...] = (),
) -> None:
    """Judge entries apart from their commit: approved writes, or those found `similar` since."""
    proposals = [
        Proposal(
            Write(caller, at.path, NULL, similar=similar),
            membership_at(at, context.rule(at.namespace), caller),
            at,
        )
        for at in addresses
    ]
    Judging(context, proposals).after([Written(Outcome.OK, 0) for _ in proposals])


class Judging:
    """The judging of one commit. Whatever goes wrong here, the writes stand and wait."""

    def __init__(self, context: Context, proposals: Sequence[Proposal]) -> None:
        self._context, self._all = context, proposals
        self._proposals = [each for each in proposals if is_judged(each) and each.who.member]
        self._reviews: dict[_Group, tuple[Index, Review]] = {}
        self._tried: set[Pair] = set()
        self._rounds = 0

    # Before

    def comes_first(self, stored: Records) -> bool:
        """Whether the decision on these records needs the judge. If so, call `before` and retry."""
        return self._rounds < _MOST_ROUNDS and any(
            (not self._rounds and contradictions.refuses(each.who.rule))
            or not self._tried.issuperset(self._reworded(each, stored[each.address]))
            for each in self._proposals
        )

    def before(self) -> None:
        """Tell the proposals which texts they only reword, and what they contradict."""
        self._rounds += 1
        try:
            stored = {each.address: self._context.store.load(each.address) for each in self._all}
            for group, some in self._by_group(stored).items():
                self._judge_ahead(group, some, stored)
        except AmbitError as error:
            self._rounds = _MOST_ROUNDS
            self._context.judges.report(error)

    def _judge_ahead(self, group: _Group, proposals: Sequence[Proposal], stored: Records) -> None:
        reworded = [self._reworded(each, stored[each.address]) for each in proposals]
        self._tried.update(*reworded)
        questions = [self._added(each, stored[each.address]) for each in proposals]
        answers: dict[Place, list[Place]] = {}
        if judged_in := self._review(group):
            (index, review), asked = judged_in, [each for some in questions for each in some]
            stamp = index.stamp
            review.embed(each.statement for each in asked)
            answers = review.contradicted(asked, [pair for some in reworded for pair in some])
            index.follow()
            # A rival may have landed while the judge was thinking.
            if index.stamp != stamp and any(contradictions.refuses(p.who.rule) for p in proposals):
                answers |= review.contradicted(asked)
            for each, pairs in zip(proposals, reworded, strict=True):
                same = (pair for pair in pairs if review.is_(Relation.SAME, pair))
                each.paraphrases |= {(pair.earlier.text, pair.new.text) for pair in same}
        for each, some in zip(proposals, questions, strict=True):
            if contradictions.refuses(each.who.rule) and each.write.value:
                waits = not judged_in or any(question.place not in answers for question in some)
                each.opposed = list(self._opposed(each, some, answers, waits))

    def _opposed(
        self,
        proposal: Proposal,
        questions: Sequence[Question],
        answers: dict[Place, list[Place]],
        waits: bool,
    ) -> Iterator[contradictions.Opposed]:
        (namespace, scope, key), write, by = proposal.address, proposal.write, proposal.who.caller
        evidence = Evidence(self._context, namespace, scope)
        now = self._context.now()
        attempt = Version(*by.ids, version=0, written_at=now, position=write.position)
        for place, statement, *_ in questions:
            side = Side(*place, attempt, statement.text)
            yield from evidence.opposed(side, answers.get(place, ()), by)
        if waits and write.similar:
            text = contradictions.whole_text(write.value, statements(write.value))
            others = [(other, WHOLE) for other in write.similar]
            yield from evidence.opposed(Side(key, WHOLE, attempt, text), others, by)

    def _live(self, proposal: Proposal, stored: Record | None) -> Record | None:
        return lifecycle.live(proposal.who.rule, stored, self._context.now())

    def _reworded(self, proposal: Proposal, stored: Record | None) -> list[Pair]:
        """The texts of teammates that a write replaces, each with what takes its place."""
        record, keys = self._live(proposal, stored), (proposal.address.key,) * 2
        if record is None or self._group_of(proposal, record)[2] is None:
            return []
        replaced = edits.replaced_texts(record, proposal.write, proposal.who.caller)
        return [Pair(Statement(old), Statement(new), keys, replaces=True) for old, new in replaced]

    def _added(self, proposal: Proposal, stored: Record | None) -> list[Question]:
        write, key = proposal.write, proposal.address.key
        had = statements_of(self._context, self._live(proposal, stored))
        has = statements(NOTHING if write.kind is Kind.APPEND else write.value)

        def wanted(place: Place) -> bool:
            # A merge may keep what the write lacks. The policy goes by the value that would land.
            stays = place[1] in has or proposal.who.rule.merge
            return place[0] != key or (stays and place[1] in had)

        by, near = proposal.who.caller.agent_id, {*write.near, *write.similar}
        return [Question((key, n), s, by, wanted, near) for n, s in has.items() if n not in had]

    # After

    def after(self, answers: Sequence[Written]) -> None:
        """Judge what has landed, and put any violation on its answer."""
        if self._only_wait(answers):
            return
        landed = {
            each.address: answer
            for each, answer in zip(self._all, answers, strict=True)
            if answer.outcome in LANDED
        }
        try:
            stored = {address: self._context.store.load(address) for address in landed}
            for group, some in self._by_group(stored).items():
                violations = self._settle(group, some)
                for each in some:
                    self._tell(each, landed[each.address], violations)
        except AmbitError as error:
            self._context.judges.report(error)

    def _only_wait(self, answers: Sequence[Written]) -> bool:
        """New entries that nobody can judge leave nothing to record."""
        judges = self._context.judges
        if any(a.version > 1 for a in answers) or any(p.write.similar for p in self._proposals):
            return False
        namespaces = {each.address.namespace for each in self._proposals}
        if any(map(judges.of, namespaces)):
            return False
        for namespace in namespaces:
            judges.report(no_judge(namespace))
        return True

    def _settle(self, group: _Group, proposals: Sequence[Proposal]) -> list[Violation]:
        context, (namespace, scope, name) = self._context, group
        dues = {p.address.key: Due(p.address.key, p.write.near, p.write.similar) for p in proposals}
        if name is None or (judged_in := self._review(group)) is None:
            evidence = Evidence(context, namespace, scope)
            found = [each for due in dues.values() for each in settling.unjudged(evidence, due)]
            return recording.record(context, namespace, scope, dict.fromkeys(dues), found)
        index, review = judged_in
        with index.lock:
            waiting = islice(reversed(index.waiting[name].items()), 100)
            ready = [key for key, since in waiting if since <= monotonic() and key not in dues]
        for key in () if review.has_asked else ready[:_CATCH_UP_ENTRIES]:
            dues[key] = Due(key, most=_CATCH_UP_STATEMENTS)
        settled = settling.settle(context, index, review, list(dues.values()))
        if review.failure or review.has_asked:
            context.judges.report(review.failure)
        return settled.violations

    def _tell(self, proposal: Proposal, answer: Written, new: Sequence[Violation]) -> None:
        """A racing writer, or an earlier try of this commit, may have recorded the violation."""
        store, who = self._context.store, proposal.who
        record, made = store.load(proposal.address), {each.id: each for each in new}
        for each in record.contradictions if record and answer.violation is None else ():
            mine = partial(_is_of, proposal.address.key, answer.version)
            if each.disputed and (mine(each.later) or (each.id in made and mine(each.earlier))):
                if found := made.get(each.id) or store.violation(each.id):
                    answer.violation = disclosure.redacted(who, found)
                    answer.outcome = Outcome.EMITTED
                return

    # Both

    def _group_of(self, proposal: Proposal, stored: Record | None) -> _Group:
        (namespace, scope, key), write = proposal.address, proposal.write
        annotations = write.annotations or (stored.annotations if stored else NOTHING)
        name = contradictions.group(proposal.who.rule, key, annotations)
        return namespace, scope, name if write.kind in (Kind.SET, Kind.RESOLVE) else None

    def _by_group(self, stored: Records) -> dict[_Group, list[Proposal]]:
        groups = defaultdict(list)
        for each in self._proposals:
            if each.address in stored:
                group = self._group_of(each, stored[each.address])
                if group[2] is not None or each.write.similar or each.write.kind is Kind.DELETE:
                    groups[group].append(each)
        return groups

    def _review(self, group: _Group) -> tuple[Index, Review] | None:
        """The group's review, on an index that is up to date. None if nobody can judge."""
        context, (namespace, scope, name) = self._context, group
        if name is None:
            return None
        if group in self._reviews:
            self._reviews[group][0].follow()
        elif sum(review.spent_sec for _, review in self._reviews.values()) > _PATIENCE_SEC:
            return None
        elif judge := context.judges.of(namespace):
            if isinstance(judge, ChatJudge) and self._all[0].write.caller.shadow:
                return None  # the app's model gets no call for it, so it waits for a scan
            index = index_of(context, namespace, scope, judge.embedder)
            self._reviews[group] = index, Review(context, index, name, judge)
        else:
            context.judges.report(no_judge(namespace))
        return self._reviews.get(group)


def _is_of(key: str, version: int, side: Side) -> bool:
    return (side.key, side.by.version) == (key, version)
