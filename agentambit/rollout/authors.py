"""Who wrote each version: from the events that were read lately, or else from the store."""

from __future__ import annotations

from datetime import datetime
from functools import cached_property
from sys import intern

from msgspec import Struct

from agentambit.client.workspace import Workspace
from agentambit.model import LANDED, Address, Event, Filter, Kind, Op, Position, Version
from agentambit.model.names import Scope
from agentambit.model.records import Ids
from agentambit.model.requests import Authorship
from agentambit.model.values import NOTHING, Json

_Place = tuple[str, Scope, str | None, int | None]
_GENERATION = 80_000


class Unknown(Exception):
    """The audit lacks a fact that a decision needs. The message says which."""


class Author(Struct, gc=False):
    """The facts of a version that a decision can depend on."""

    ids: Ids
    at: datetime
    position: Position | None
    kind: Kind
    spooled_at: datetime | None

    def as_version(self, number: int, value: Json = NOTHING) -> Version:
        return Version(
            *self.ids, version=number, written_at=self.at, value=value, kind=self.kind,
            spooled_at=self.spooled_at, position=self.position,
        )  # fmt: skip


class Authors:
    """Remembers up to twice `generation` versions, and forgets the ones used longest ago.

    It is to be told of the writes from `since` on.
    """

    def __init__(
        self, ws: Workspace, since: datetime | None = None, generation: int = _GENERATION
    ) -> None:
        self._ws, self._since, self._generation = ws, since, generation
        self._young: dict[_Place, Author] = {}
        self._old: dict[_Place, Author] = {}

    def note(self, write: Event) -> None:
        """Remember the version that a write or a delete made, if it landed."""
        if (basis := write.basis) and write.outcome in LANDED:
            project = write.project_id and intern(write.project_id)
            ids = intern(write.agent_id), write.session_id, project, write.user_id, write.branch
            place = intern(write.namespace), intern(write.scope), write.key, write.version
            self._keep(place, Author(ids, write.at, basis.position, basis.kind, basis.spooled_at))

    def of(self, event: Event, scope: Scope, key: str | None, number: int) -> Author:
        """The author of a version in an event's namespace. Raises `Unknown` if nothing says."""
        place = event.namespace, scope, key, number
        if (found := self._young.get(place)) is None:
            found = self._old.get(place) or self._stored(place) or self._earlier.get(place)
            if found is None:
                raise Unknown("an earlier version is pruned or erased")
            self._keep(place, found)
        return found

    def _keep(self, place: _Place, author: Author) -> None:
        if len(self._young) >= self._generation:
            self._young, self._old = {}, self._young
        self._young[place] = author

    def _stored(self, place: _Place) -> Author | None:
        namespace, scope, key, number = place
        found = self._ws.runner.run(Authorship(Address(namespace, scope, key or ""), number or 0))
        if found is None:
            return None
        return Author(found.ids, found.written_at, found.position, found.kind, found.spooled_at)

    @cached_property
    def _earlier(self) -> dict[_Place, Author]:
        """The last writes before `since`, for versions that the store has swept or trimmed."""
        earlier = Authors(self._ws, generation=self._generation // 4)
        writes = Filter(ops=frozenset({Op.WRITE, Op.DELETE}), until=self._since)
        for write in self._ws.events(matching=writes) if self._since else ():
            earlier.note(write)
        return earlier._old | earlier._young
