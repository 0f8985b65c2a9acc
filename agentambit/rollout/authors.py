"""Who wrote each version: from the events that were read lately, or else from the store."""

from __future__ import annotations

from datetime import datetime
from sys import intern

from agentambit.client.workspace import Workspace
from agentambit.model import LANDED, Address, Event, Kind, Position, Version
from agentambit.model.names import Scope
from agentambit.model.records import Ids
from agentambit.model.requests import Authorship
from agentambit.model.values import NOTHING, Json

Author = tuple[Ids, datetime, Position | None, Kind, datetime | None]
"""A version's writer, time, position and kind, and when it was spooled. Tuples are smallest."""
_Place = tuple[str, Scope, str | None, int | None]
_GENERATION = 90_000


class Unknown(Exception):
    """The audit lacks a fact that a decision needs. The message says which."""


class Authors:
    """Remembers up to twice `generation` versions, and forgets the ones used longest ago."""

    def __init__(self, ws: Workspace, generation: int = _GENERATION) -> None:
        self._ws, self._generation = ws, generation
        self._young: dict[_Place, Author] = {}
        self._old: dict[_Place, Author] = {}

    def note(self, write: Event) -> None:
        """Remember the version that a write or a delete made, if it landed."""
        if (basis := write.basis) and write.outcome in LANDED:
            project = write.project_id and intern(write.project_id)
            ids = intern(write.agent_id), write.session_id, project, write.user_id, write.branch
            place = intern(write.namespace), intern(write.scope), write.key, write.version
            self._keep(place, (ids, write.at, basis.position, basis.kind, basis.spooled_at))

    def of(self, event: Event, scope: Scope, key: str | None, number: int) -> Author:
        """The author of a version in an event's namespace. Raises `Unknown` if nothing says."""
        place = event.namespace, scope, key, number
        if (found := self._young.get(place)) is None:
            found = self._old.get(place) or self._fetch(Address(place[0], scope, key or ""), number)
            self._keep(place, found)
        return found

    def _keep(self, place: _Place, author: Author) -> None:
        if len(self._young) >= self._generation:
            self._young, self._old = {}, self._young
        self._young[place] = author

    def _fetch(self, address: Address, number: int) -> Author:
        if (found := self._ws.runner.run(Authorship(address, number))) is None:
            raise Unknown("an earlier version is pruned or erased")
        return found.ids, found.written_at, found.position, found.kind, found.spooled_at


def as_version(author: Author, number: int, value: Json = NOTHING) -> Version:
    ids, at, position, kind, spooled_at = author
    return Version(
        *ids, version=number, written_at=at, value=value, kind=kind, spooled_at=spooled_at,
        position=position,
    )  # fmt: skip
