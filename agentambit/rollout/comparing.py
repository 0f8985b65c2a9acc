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
from agentambit.rollout.authors import Authors, Unknown
from agentambit.rollout.replay import Rejected, Replay, Verdict
from agentambit.rollout.shapes import Shapes
from agentambit.rollout.spills import UnguardedReads

Progress = Callable[[int], object]
UNKNOWN: Literal["unknown"] = "unknown"
_READ, _WRITE, _DELETE, _REPORT = Op.READ, Op.WRITE, Op.DELETE, Op.REPORT
_DECIDED = frozenset({_READ, _WRITE, _DELETE, _REPORT, Op.LIST, Op.ASSERT, Op.ANNOTATE, Op.EXPIRE})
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
        shapes = cache(lambda rule: Shapes(rule, authors))
        self._plain = {name: shapes(rule) for name, rule in rules.items() if not rule.keys}
        self._patterned: Callable[[str, str], Shapes | None] = lru_cache(_MOST_CACHED)(
            lambda name, key: shapes(rules[name].for_key(key)) if name in rules else None
        )
        self._standings: dict[Hashable, Hashable] = {}
        self._verdicts: dict[Hashable, Verdict] = {}

    def changes(self, events: Sequence[Event]) -> Sequence[Change]:
        """What would have gone otherwise in one operation."""
        event = events[0]
        op, basis = event.op, event.basis
        copied = self._unguarded.meet(events) if self._unguarded else ()
        try:
            if basis is None:
                raise Unknown("it was recorded without the facts that decided it")
            is_write = op is _WRITE or op is _DELETE
            if is_write and (copied or len(events) > 1):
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
        standing, name = self._standing(event, basis), event.namespace
        shapes = self._plain.get(name) or self._patterned(name, event.key or "")
        assert shapes is not None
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
        has_disputes = event.told_of or basis.disputed or basis.withheld
        if event.outcome is Outcome.BLOCKED or (same_ages and not has_disputes):
            return ()
        return [
            _change(event, key, was, verdict)
            for key, was, verdict in self._replay.listed(event)
            if verdict.outcome is not was
        ]

    def _commit(self, events: Sequence[Event], copied: Sequence[Address]) -> list[Verdict]:
        verdicts = self._replay.commit(events)
        for one, other in zip(
            verdicts, self._replay.commit(events, copied) if copied else verdicts, strict=True
        ):
            if one.outcome is not other.outcome:
                raise Unknown("its writer had read text that `on_spill` did not guard")
        return verdicts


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
