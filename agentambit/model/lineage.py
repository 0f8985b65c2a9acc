"""What the audit says was built on what: the steps that traces and retractions both follow."""

from __future__ import annotations

from agentambit.model.events import Event, Op
from agentambit.model.records import Address
from agentambit.model.violations import LANDED, Outcome

Session = tuple[str, str | None, str | None, str | None]
"""An agent's id, with those of its session, project and user."""
WRITES = frozenset({Op.WRITE, Op.DELETE})


def session_of(event: Event) -> Session:
    return event.agent_id, event.session_id, event.project_id, event.user_id


def address_of(write: Event) -> Address:
    return Address(write.namespace, write.scope, write.key or "")


def is_landed(event: Event) -> bool:
    """Whether an event made a version."""
    return event.op in WRITES and event.outcome in LANDED and event.version is not None


def is_agents_read(event: Event, key: str) -> bool:
    """Whether an event handed versions of a key to an agent. An operator's look leads nowhere."""
    return bool(event.versions_given(key)) and not event.by_operator


class AfterRead:
    """Picks out what one session wrote after a read, from its events since then."""

    def __init__(self) -> None:
        self._held: set[Address] = set()

    def wrote(self, event: Event) -> bool:
        """Whether an event is such a write. An approved one was made when it was held."""
        if event.op in WRITES and event.outcome is Outcome.HELD:
            self._held.add(address_of(event))
        is_approved = event.basis is not None and event.basis.approval is not None
        return is_landed(event) and (not is_approved or address_of(event) in self._held)
