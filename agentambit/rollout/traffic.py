"""What the audit says about how one namespace is used."""

from __future__ import annotations

from collections import Counter
from datetime import datetime

from agentambit.model import LANDED, Basis, Event, Kind, Op, Outcome
from agentambit.model.config import Rule
from agentambit.model.names import Scope

MOST_AGENTS = 30
"""With more names than this they are made up as the app runs, and no list can hold them."""
_MOST_KEYS, _MOST_SCOPES = 20_000, 1000
_BLEEDS = frozenset({Outcome.EMITTED, Outcome.BLOCKED, Outcome.OBSERVED})


class Traffic:
    """Counts what members did. A set of scopes is an int, a bit for each of the first 1,000."""

    def __init__(self, rule: Rule, first_at: datetime) -> None:
        self.rule, self.first_at, self.last_at = rule, first_at, first_at
        self.agents: Counter[str] = Counter()
        self.operations = self.reads = self.writes = 0
        self.scopes: dict[Scope, int] = {}
        self.writing_scopes = 0
        self.owners: dict[str, int] = {}
        """For each key, the scopes that were seen to have a copy."""
        self.askers: dict[str, int] = {}
        """For each key, the scopes whose reads of it were bleeds."""
        self.bleeds: Counter[str] = Counter()
        self.contended: Counter[str] = Counter()
        """For each key, how many of its writes were reported."""
        self.resolved: set[str] = set()
        """The keys whose disputes somebody cared to settle."""

    def add(self, event: Event, basis: Basis) -> None:
        key = event.key
        if key is not None and basis.kind is Kind.RESOLVE:
            self.resolved.add(key)
        if basis.operator or not self.rule.admits(event.agent_id):
            return
        self.operations += 1
        self.last_at = event.at
        if event.agent_id in self.agents or len(self.agents) <= MOST_AGENTS:
            self.agents[event.agent_id] += 1
        self.reads += event.op is Op.READ
        self.writes += event.op is Op.WRITE
        is_reported = event.op is Op.WRITE and event.outcome is Outcome.EMITTED
        if key and is_reported and (key in self.contended or len(self.contended) < _MOST_KEYS):
            self.contended[key] += 1
        if key is not None and event.scope:
            self._add_scoped(event, basis, key)

    def _add_scoped(self, event: Event, basis: Basis, key: str) -> None:
        if key not in self.owners and len(self.owners) >= _MOST_KEYS:
            return
        if event.op is Op.WRITE and event.outcome in LANDED:
            self.writing_scopes |= self._own(key, event.scope)
        elif event.op is Op.READ and event.outcome is Outcome.OK:
            self._own(key, event.scope)
        elif event.outcome in _BLEEDS and basis.holder and basis.holder.scope:
            self._own(key, basis.holder.scope)
            self.bleeds[key] += 1
            # Under `observe` the event has the holder's scope, so the reader's is not known.
            asker = "" if event.outcome is Outcome.OBSERVED else event.scope
            self.askers[key] = self.askers.get(key, 0) | self._bit(asker)

    def _own(self, key: str, scope: Scope) -> int:
        self.owners[key] = self.owners.get(key, 0) | (bit := self._bit(scope))
        return bit

    def _bit(self, scope: Scope) -> int:
        if scope not in self.scopes and len(self.scopes) < _MOST_SCOPES:
            self.scopes[scope] = 1 << len(self.scopes)
        return self.scopes.get(scope, 0)
