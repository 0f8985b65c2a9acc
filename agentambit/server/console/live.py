"""What the console polls, kept current by following the audit instead of reading it all again.

Nothing here adds to the audit, and nothing runs until somebody asks.
"""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from time import monotonic
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.audit.follow import follow
from agentambit.client.workspace import Workspace
from agentambit.errors import Damaged, Unavailable
from agentambit.knowledge import layout
from agentambit.model import (
    LANDED,
    Address,
    Approval,
    Event,
    Op,
    Outcome,
    Record,
    Version,
    Violation,
)
from agentambit.model.names import Scope, digest, new_id
from agentambit.model.requests import Contradictions, Disputes, Placed
from agentambit.model.values import NOTHING
from agentambit.policy import lifecycle
from agentambit.server.console.filters import names_of
from agentambit.server.console.index import AuditIndex
from agentambit.server.console.paging import descending

PATIENCE_SEC = 0.2
"""How long one request spends on catching up. The next carries on from there."""
_REST_PER_SEC_OF_WORK = 10
_RECOUNT_SEC = 60
_CALM = frozenset({Outcome.OK, Outcome.MISS, Outcome.CONFLICT})
_REMOVALS = frozenset({Op.ERASE, Op.EXPIRE, Op.ARCHIVE})


def deadline() -> float:
    return monotonic() + PATIENCE_SEC


class Sighting(NamedTuple):
    """A violation to filter and count by. It holds no value that needs erasing."""

    violation: Violation
    cursor: str
    names: str


class OpenDispute(NamedTuple):
    id: str
    record: Record
    claims: tuple[Version, ...]
    cursor: str
    names: str


class OpenContradiction(NamedTuple):
    id: str
    placed: Placed
    others: list[Placed]
    """The further pairs of its violation, which a dismissal ends too."""
    cursor: str
    names: str


class Live:
    """The console's cache of violations, disputes, approvals and scopes, kept up from the audit."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.RLock()
        self._backlog = workspace.iter_violations()
        self._sightings: dict[str, Sighting] = {}
        self._disputes: dict[Address, OpenDispute] = {}
        self._contradictions: dict[Address, list[OpenContradiction]] = {}
        """By the address of the later statement."""
        self._opposed: dict[Address, set[Address]] = {}
        """For each address in a contradiction, those of the later statements."""
        self._checked_at: str | None = None
        self._scopes: dict[str, dict[Scope, str]] = {}
        self._touched: set[Address] = set()
        self._approvals: list[Approval] = []
        self._approvals_due = self._recount_due = 0.0
        self._touched_graphs: set[tuple[str, Scope]] = set()
        self.index = AuditIndex(workspace)
        self.run = new_id()
        self.cursor: str | None = None
        self.revisions: Counter[str] = Counter()
        """For each topic, how often it may have changed during this `run`."""
        self.damage: str | None = None

    def catch_up(self) -> bool:
        """Process new events for up to `PATIENCE_SEC`, and return whether that reached the end."""
        with self._lock:
            if self.cursor is None:
                end = self._workspace.audit_end()
                self.recount()
                self.cursor = end
            oldest = next(iter(self._sightings), None)
            if oldest and not self.damage and self._workspace.violation(oldest) is None:
                self._sightings, self._backlog = {}, self._workspace.iter_violations()  # pruned
                self.revisions["violations"] += 1
            until = deadline()
            caught_up = self._read_backlog(until) and self._follow(until)
            if (minute := f"{self._workspace.now():%F %R}") != self._checked_at:
                self._checked_at = minute  # either statement can expire with no event
                self._touched.update(self._contradictions)
            self._reload_touched()
            return caught_up

    def _read_backlog(self, until: float) -> bool:
        try:
            for violation in self._backlog:
                self._sight(violation)
                if monotonic() > until:
                    return False
        except Damaged as error:
            self._note_damage(error)
        except Unavailable:
            self._backlog = self._workspace.iter_violations()  # the one that raised is spent
            raise
        return True

    def _note_damage(self, error: Damaged) -> None:
        """Record a damaged violation, so that disputes and approvals can still be listed."""
        self.damage = str(error)

    def _follow(self, until: float) -> bool:
        for event, violation in follow(self._workspace, self.cursor, on_damage=self._note_damage):
            if violation:
                self._sight(violation)
            self._note(event)
            self.cursor = event.cursor
            if monotonic() > until:
                return False
        return True

    def _note(self, event: Event) -> None:
        """Note what an event may have changed."""
        is_look, is_calm = event.op in (Op.READ, Op.LIST, Op.ASSERT), event.outcome in _CALM
        self.revisions["audit"] += 1
        self.revisions["violations"] += not is_calm or event.op in (Op.ERASE, Op.DISMISS)
        self.revisions["activity"] += not (is_look and event.basis and event.basis.operator)
        if is_look:
            return
        self.revisions.update(["writes", f"writes:{event.namespace}"])
        if event.op in (Op.DECIDE, Op.ERASE):
            self._approvals_due = 0
        if event.op in _REMOVALS:
            self._scopes.pop(event.namespace, None)
        elif event.op is Op.WRITE and event.outcome in LANDED:
            scopes = self._scopes.get(event.namespace)
            if scopes is not None and event.scope not in scopes:
                scopes[event.scope] = names_of(event.scope)
        self.revisions["erasures"] += event.op is Op.ERASE
        for key in (event.versions or ()) if event.key is None else (event.key,):
            address = Address(event.namespace, event.scope, key)
            if not is_calm or address in self._disputes:
                self._touched.add(address)
            self._touched.update(self._opposed.get(address, ()))
            if key.startswith(layout.ROOT):
                self._touched_graphs.add((event.namespace, event.scope))
                self.revisions["graphs"] += 1

    def _sight(self, found: Violation) -> None:
        if found.id not in self._sightings:
            parties = tuple(replace(party, json=NOTHING) for party in found.parties)
            cursor = descending(found.at.timestamp()) + descending(len(self._sightings))
            names = "\n".join([found.path, found.key or "", *(p.agent_id for p in parties)])
            sighting = Sighting(replace(found, parties=parties), cursor, names.casefold())
            self._sightings[found.id] = sighting
            self.revisions["violations"] += 1

    def sightings(self) -> dict[str, Sighting]:
        """Every violation by its id, oldest first."""
        with self._lock:
            return self._sightings.copy()

    def take_touched_graphs(self) -> set[tuple[str, Scope]]:
        """The graphs that may have changed since the last call."""
        with self._lock:
            touched, self._touched_graphs = self._touched_graphs, set()
            return touched

    def recount(self) -> None:
        """Now and then, look for what came or went with no event, as by a `git pull`."""
        if (started := monotonic()) < self._recount_due:
            return
        found = {each.address: each for each in self._workspace.runner.run(Disputes())}
        self._recount_due = started + _RECOUNT_SEC
        pairs = [each for name in self._compared() for each in self._workspace.contradictions(name)]
        scopes = {name: self._workspace.scopes(name) for name in self._scopes.copy()}
        self._recount_due = started + max(_RECOUNT_SEC, (monotonic() - started) * 100)
        with self._lock:
            self._touched.update(each.addresses[1] for each in pairs)
            for name, stored in scopes.items():
                if self._scopes.get(name, {}).keys() != set(stored):
                    self._scopes.pop(name, None)
            if self.cursor is None:
                self._disputes = {address: _opened(each) for address, each in found.items()}
            held = {address: each.record for address, each in self._disputes.items()}
            self._touched.update(at for at in held | found if held.get(at) != found.get(at))

    def _reload_touched(self) -> None:
        if self._touched:
            found = self._workspace.runner.run(Disputes(among=tuple(self._touched)))
            for address in self._touched:
                self._disputes.pop(address, None)
            self._disputes.update((each.address, _opened(each)) for each in found)
            self._reload_contradictions()
            self._touched.clear()
            self.revisions["disputes"] += 1

    def _compared(self) -> set[str]:
        rules = self._workspace.config.namespaces
        return {name for name, rule in rules.items() if rule.compares_meaning}

    def _reload_contradictions(self) -> None:
        compared = self._compared()
        among = tuple(at for at in self._touched if at.namespace in compared)
        found = self._workspace.runner.run(Contradictions(among=among)) if among else ()
        for address in self._touched:
            self._contradictions.pop(address, None)
        for each in _opened_pairs(found):
            self._contradictions.setdefault(each.placed.addresses[1], []).append(each)
        self._opposed = defaultdict(set)
        for later, some in self._contradictions.items():
            for address in (at for each in some for at in each.placed.addresses):
                self._opposed[address].add(later)

    def contradictions(self) -> list[OpenContradiction]:
        """The open contradictions, without those that are only remarks."""
        compared = self._compared()
        with self._lock:
            held = self._contradictions.items()
            return [each for at, some in held if at.namespace in compared for each in some]

    def scopes(self, namespace: str) -> dict[Scope, str]:
        """The scopes of a namespace that hold entries, each with its names for a `Search`."""
        with self._lock:
            if not self.catch_up() or namespace not in self._scopes:
                stored = self._workspace.scopes(namespace)
                self._scopes[namespace] = {scope: names_of(scope) for scope in stored}
            return self._scopes[namespace].copy()

    def disputes(self) -> list[OpenDispute]:
        """The open disputes. One can expire with no event."""
        rules, now = self._workspace.config.namespaces, self._workspace.now()
        with self._lock:
            ended = [
                address
                for address, each in self._disputes.items()
                if address.namespace not in rules
                or lifecycle.expired(rules[address.namespace], each.record, now)
            ]
            for address in ended:
                del self._disputes[address]
            self.revisions["disputes"] += len(ended)
            return list(self._disputes.values())

    def approvals(self) -> list[Approval]:
        """Every approval. A question has no event, so all are read again, rarely if slow."""
        with self._lock:
            if (started := monotonic()) >= self._approvals_due:
                found = self._workspace.approvals(None)
                self.revisions["approvals"] += found != self._approvals
                self._approvals = found
                self._approvals_due = started + (monotonic() - started) * _REST_PER_SEC_OF_WORK
            return self._approvals


def _opened(record: Record) -> OpenDispute:
    address = record.address
    name = digest(*address)
    names = names_of(address.scope, address.path, address.key, *(c.agent_id for c in record.claims))
    cursor = descending(record.head.written_at.timestamp()) + name
    return OpenDispute(name, record, record.claims, cursor, names)


def _opened_pairs(found: Iterable[Placed]) -> Iterable[OpenContradiction]:
    by_violation = defaultdict(list)
    for placed in found:
        if placed.contradiction.disputed:
            by_violation[placed.contradiction.id].append(placed)
    for violation, some in by_violation.items():
        for placed in some:
            earlier, later = placed.contradiction.earlier, placed.contradiction.later
            name = digest(violation, earlier.key, earlier.statement)
            keys = (word for at in placed.addresses for word in (at.path, at.key))
            names = names_of(placed.scope, *keys, earlier.by.agent_id, later.by.agent_id)
            others = [each for each in some if each is not placed]
            cursor = descending(later.by.written_at.timestamp()) + name
            yield OpenContradiction(name, placed, others, cursor, names)
