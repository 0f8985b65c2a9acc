"""Going through the audit, and finding the operations that a policy would have ended otherwise."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from agentambit.client.workspace import Workspace
from agentambit.model import Address, Basis, Event, Filter, Op, Outcome
from agentambit.model.config import Rule
from agentambit.model.names import EXTERNAL
from agentambit.policy.contention import REFUSALS
from agentambit.policy.terms import other_actions, terms_of
from agentambit.rollout.authors import Authors, Unknown
from agentambit.rollout.replay import Rejected, Replay, Verdict
from agentambit.rollout.shapes import Shapes
from agentambit.rollout.spills import UnguardedReads

Progress = Callable[[int], object]
UNKNOWN: Literal["unknown"] = "unknown"
_READ, _WRITE, _DELETE, _REPORT, _RETRACT = Op.READ, Op.WRITE, Op.DELETE, Op.REPORT, Op.RETRACT
_DECIDED = frozenset({_READ, _WRITE, _DELETE, _REPORT, Op.LIST, Op.ASSERT, Op.ANNOTATE, Op.EXPIRE})
_UNEVENTFUL = frozenset({Outcome.OK, Outcome.MISS})
_MOST_CACHED = 30_000
_PROGRESS_EVERY = 5000


class Change(Struct, frozen=True, gc=False):
    """An operation that would have ended otherwise, or that the audit cannot answer for."""

    namespace: str
    key: str | None
    """None for an operation on many keys. A key that a listing would withhold has its own."""
    agent_id: str
    op: Op
    at: datetime
    was: Outcome
    would_be: Outcome | Literal["unknown"]
    reason: str | None = None
    """The rule that it would break, or why its outcome is unknown."""


def operations(
    ws: Workspace, since: datetime | None, authors: Authors | None, progress: Progress | None = None
) -> Iterator[list[Event]]:
    """The events of each operation that the policy decided. Only a commit has several."""
    events, count = ws.events(matching=Filter(since=since)), 0
    commit: list[Event] = []
    commit_id = written = None
    while some := list(islice(events, _PROGRESS_EVERY)):
        for event in some:
            op, basis = event.op, event.basis
            if basis is None:
                # A write's further findings follow it, and an edit by hand is only noticed.
                follows = op is _REPORT and event.at == written
                if follows or op not in _DECIDED or event.agent_id == EXTERNAL:
                    continue
            elif op is _WRITE or op is _DELETE:
                written = event.at
                if authors:
                    authors.note(event)
            if op is _RETRACT or (basis is not None and basis.retraction):  # no rule was asked
                continue
            if commit and (basis is None or basis.commit != commit_id):
                yield commit
                commit = []
            if basis is not None and basis.commit:
                commit_id = basis.commit
                commit.append(event)
            else:
                yield [event]
        count += len(some)
        if progress:
            progress(count)
    if commit:
        yield commit


class Comparer:
    """Compares how operations ended with how they would have under `rules`. Give them in order."""

    def __init__(
        self, ws: Workspace, rules: Mapping[str, Rule], since: datetime | None, authors: Authors
    ) -> None:
        self._rules, self._replay = rules, Replay(rules, authors)
        self._unguarded = UnguardedReads.under(ws, rules, since)
        self._shapes = cache(lambda rule: Shapes(rule, authors))
        shared = cache(lambda rule: rule)  # equal rules are one object, which is quick to look up
        self._rule_for = lru_cache(_MOST_CACHED)(lambda name, key: shared(rules[name].for_key(key)))
        self._standings: dict[Hashable, Hashable] = {}
        self._verdicts: dict[Hashable, Verdict] = {}

    def changes(self, events: Sequence[Event]) -> Sequence[Change]:
        """What would have gone otherwise in one operation."""
        event = events[0]
        op, basis = event.op, event.basis
        try:
            copied = self._unguarded.meet(events) if self._unguarded else ()
            if basis is None:
                raise Unknown("it was recorded without the facts that decided it")
            is_one = len(events) == 1
            if not copied and (self._stands(event) if is_one else all(map(self._stands, events))):
                return ()
            is_write = op is _WRITE or op is _DELETE
            if is_write and (copied or not is_one):
                return _differing(events, self._commit(events, copied))
            if is_write or (op is _READ and event.key is not None):
                verdict = self._by_shape(event, basis, is_write)
            elif op is _REPORT:
                verdict = self._replay.report(event)
            else:
                verdict = self._admission(event, basis)
                if verdict.outcome is event.outcome and (op is _READ or op is Op.LIST):
                    return self._listed(event, basis)
        except Unknown as missing:
            verdict = Verdict(None, str(missing))
        except Rejected as error:
            verdict = Verdict(Outcome.BLOCKED, str(error))
        if verdict.outcome is event.outcome:
            return ()
        return [_change(each, each.key, each.outcome, verdict) for each in events]

    def _stands(self, event: Event) -> bool:
        """Whether an event was decided on the proposed terms, as far as they bear on it."""
        basis, rule = event.basis, self._rules.get(event.namespace)
        if basis is None or rule is None or basis.copied_from:  # a spill takes two rules
            return False
        if rule.keys and event.key is not None:
            rule = self._rule_for(event.namespace, event.key)
        is_member = rule.agents is None or basis.operator or rule.admits(event.agent_id)
        if not (actions := _other_actions(basis.terms, rule, is_member)):
            return actions is not None
        # An action matters only to an operation that broke its rule, or met a dispute.
        op, broke = event.op, event.outcome not in _UNEVENTFUL
        if op is _WRITE or op is _DELETE:
            matters = "on_contention" in actions
        elif broke:
            return op is _READ and actions == {"on_contention"}
        else:
            matters = "on_contested_read" in actions
        return not (matters and (broke or _met_dispute(event, basis)))

    def _standing(self, event: Event, basis: Basis) -> Hashable:
        """The caller's part of a shape: what the rule makes of its ids."""
        ids = (
            event.namespace, event.agent_id, event.scope, event.project_id, event.user_id,
            event.session_id is None, basis.operator, basis.defaulted,
        )  # fmt: skip
        if (found := self._standings.get(ids)) is None:
            who = self._replay.membership(event)
            found = _keep(self._standings, ids, (who.member, basis.operator))
        return found

    def _by_shape(self, event: Event, basis: Basis, is_write: bool) -> Verdict:
        standing, rule = self._standing(event, basis), self._rules[event.namespace]
        shapes = self._shapes(self._rule_for(event.namespace, event.key) if rule.keys else rule)
        try:
            shape = shapes.of_write(event, basis) if is_write else shapes.of_read(event, basis)
        except Unknown:  # the replay may not need that version
            shape = None
        if (verdict := self._verdicts.get(key := (shapes, standing, is_write, shape))) is None:
            try:
                verdict = self._replay.commit([event])[0] if is_write else self._replay.read(event)
            except Unknown as missing:
                verdict = Verdict(None, str(missing))
            if shape is not None:
                _keep(self._verdicts, key, verdict)
        return verdict

    def _admission(self, event: Event, basis: Basis) -> Verdict:
        key = self._standing(event, basis), event.outcome
        return self._verdicts.get(key) or _keep(self._verdicts, key, self._replay.admission(event))

    def _listed(self, event: Event, basis: Basis) -> Sequence[Change]:
        same_ages = basis.retention_days == self._rules[event.namespace].retention_days
        if event.outcome is Outcome.BLOCKED or (same_ages and not _met_dispute(event, basis)):
            return ()
        return [
            _change(event, key, was, verdict)
            for key, was, verdict in self._replay.listed(event)
            if verdict.outcome is not was
        ]

    def _commit(self, events: Sequence[Event], copied: Sequence[Address]) -> list[Verdict]:
        if not copied and len({(e.namespace, e.scope, e.key) for e in events}) == len(events):
            return self._commit_by_shape(events)
        verdicts = self._replay.commit(events)
        for one, other in zip(
            verdicts, self._replay.commit(events, copied) if copied else verdicts, strict=True
        ):
            if one.outcome is not other.outcome:
                raise Unknown("its writer had read text that `on_spill` did not guard")
        return verdicts

    def _commit_by_shape(self, events: Sequence[Event]) -> list[Verdict]:
        """Writes to different keys bear on each other only by refusing the whole commit."""
        alone = [self._by_shape(each, each.basis or Basis(), True) for each in events]
        by_outcome = {each.outcome: at for at, each in enumerate(alone)}
        if None in by_outcome:
            return [alone[by_outcome[None]]] * len(events)
        if not (refusing := [events[at] for each, at in by_outcome.items() if each in REFUSALS]):
            return alone
        shared = Verdict(self._replay.commit(refusing)[0].outcome)
        return [each if each.outcome is shared.outcome else shared for each in alone]


@lru_cache(maxsize=4096)
def _other_actions(terms: str, rule: Rule, is_member: bool) -> frozenset[str] | None:
    return other_actions(terms, terms_of(rule, is_member))


def _met_dispute(event: Event, basis: Basis) -> bool:
    found = basis.found
    return bool(found.differing if found else event.told_of or basis.disputed or basis.withheld)


def _keep(cached: dict[Hashable, Any], key: Hashable, value: Any) -> Any:
    if len(cached) >= _MOST_CACHED:
        cached.clear()
    cached[key] = value
    return value


def _differing(events: Sequence[Event], verdicts: Sequence[Verdict]) -> list[Change]:
    return [
        _change(event, event.key, event.outcome, verdict)
        for event, verdict in zip(events, verdicts, strict=True)
        if verdict.outcome is not event.outcome
    ]


def _change(event: Event, key: str | None, was: Outcome, verdict: Verdict) -> Change:
    would_be = verdict.outcome or UNKNOWN
    return Change(
        event.namespace, key, event.agent_id, event.op, event.at, was, would_be, verdict.reason
    )
