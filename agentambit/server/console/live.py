"""What the console polls, kept current by following the audit instead of reading it all again.

Nothing here adds to the audit, and nothing runs until somebody opens the console.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Generic, NamedTuple, TypeVar

from agentambit.audit.follow import follow
from agentambit.client.entry import Entry
from agentambit.client.workspace import Workspace
from agentambit.errors import Damaged, Unavailable
from agentambit.model import Approval, Event, Op, Outcome, Violation, ViolationType
from agentambit.model.names import Scope, new_id

T = TypeVar("T")

PATIENCE_SEC = 0.4
"""How long one request spends on catching up. The next carries on from there."""
_REST_PER_SEC_OF_WORK = 10
_DISPUTES_AGE_SEC = 60  # a dispute can expire without any event
_VIOLATING = frozenset({Outcome.EMITTED, Outcome.BLOCKED, Outcome.OBSERVED})


class Paced(Generic[T]):
    """A cached list that is costly to load. The longer a load takes, the longer it is kept."""

    def __init__(self, load: Callable[[], list[T]], max_age_sec: float = 0) -> None:
        self._load = load
        self._max_age_sec = max_age_sec
        self._lock = threading.Lock()
        self._rested_at = self._expires_at = 0.0
        self.items: list[T] = []
        self.revision = 0

    def get(self) -> list[T]:
        with self._lock:
            if (started := monotonic()) >= max(self._rested_at, self._expires_at):
                self._keep(self._load())
                ended = monotonic()
                self._rested_at = ended + (ended - started) * _REST_PER_SEC_OF_WORK
                self._expires_at = ended + self._max_age_sec
            return self.items

    def outdate(self, *, at_once: bool = False) -> None:
        """Have `get` load the list again: after its rest, or with `at_once` on the next call."""
        with self._lock:
            self._expires_at = 0
            if at_once:
                self._rested_at = 0

    def drop(self, unwanted: Callable[[T], bool]) -> None:
        with self._lock:
            self._keep([item for item in self.items if not unwanted(item)])

    def _keep(self, items: list[T]) -> None:
        self.revision += items != self.items
        self.items = items


class Sighting(NamedTuple):
    """A summary of a violation, to filter and count by. It holds no value that needs erasing."""

    id: str
    at: datetime
    type: ViolationType
    action: Outcome
    namespace: str
    words: str
    """Its path and its parties' names, to search in."""


class Live:
    """The console's cache of violations, disputes and approvals, updated from the audit."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._backlog = workspace.iter_violations()
        self._seen: set[str] = set()
        self._disputes: dict[str, Paced[Entry]] = {}
        self.approvals: Paced[Approval] = Paced(workspace.approvals)
        self.sightings: list[Sighting] = []
        """Every violation, oldest first. The list only grows, so positions in it are stable."""
        self.cursor: str | None = None
        self.amendments = 0
        """How many events may have changed a violation: erasures, and repeats counted on one."""
        self.writes: Counter[str] = Counter()
        """How many events may have changed each namespace's entries."""
        self.run = new_id()
        self.damage: str | None = None

    def catch_up(self) -> bool:
        """Process new events for up to `PATIENCE_SEC`, and return whether that reached the end."""
        with self._lock:
            if self.cursor is None:
                self.cursor = self._workspace.audit_end()
            deadline = monotonic() + PATIENCE_SEC
            return self._read_backlog(deadline) and self._follow(deadline)

    def _read_backlog(self, deadline: float) -> bool:
        try:
            for violation in self._backlog:
                self._sight(violation)
                if monotonic() > deadline:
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

    def _follow(self, deadline: float) -> bool:
        disputed = {
            (entry.namespace, entry.scope, entry.key)
            for paced in list(self._disputes.values())
            for entry in paced.items
        }
        for event, violation in follow(self._workspace, self.cursor, on_damage=self._note_damage):
            if violation:
                self._sight(violation)
            self._note(event, disputed)
            self.cursor = event.cursor
            if monotonic() > deadline:
                return False
        return True

    def _note(self, event: Event, disputed: set[tuple[str, Scope, str]]) -> None:
        """Invalidate the cached lists that an event may have changed."""
        self.amendments += event.violation is None and event.outcome in _VIOLATING
        self.writes[event.namespace] += event.op not in (Op.READ, Op.LIST)
        if event.op is Op.ERASE:
            self.amendments += 1
            self.approvals.outdate(at_once=True)
            for each in list(self._disputes.values()):
                each.outdate(at_once=True)
        elif event.op is Op.DECIDE:
            self.approvals.drop(lambda approval: approval.id == event.key)
        elif event.op not in (Op.READ, Op.LIST) and (paced := self._disputes.get(event.namespace)):
            keys = (event.versions or ()) if event.key is None else (event.key,)
            touched = ((event.namespace, event.scope, key) for key in keys)
            if event.outcome is Outcome.EMITTED or not disputed.isdisjoint(touched):
                paced.outdate()

    def _sight(self, found: Violation) -> None:
        if found.id not in self._seen:
            self._seen.add(found.id)
            words = "\n".join([found.path, *(party.agent_id for party in found.parties)])
            self.sightings.append(
                Sighting(
                    found.id, found.at, found.type, found.action, found.namespace, words.casefold()
                )
            )

    def disputes_in(self, namespace: str) -> Paced[Entry]:
        self._workspace.config.rule(namespace)
        load = partial(self._workspace.disputes, namespace)
        return self._disputes.setdefault(namespace, Paced(load, _DISPUTES_AGE_SEC))

    def disputes(self) -> list[Paced[Entry]]:
        """Return the cached disputes of each declared namespace."""
        return [self.disputes_in(name) for name in self._workspace.config.namespaces]
