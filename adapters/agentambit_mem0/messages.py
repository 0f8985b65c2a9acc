"""The recent messages that mem0 shows its model, kept apart by scope.

They stay in mem0, under a name that holds the scope and the time of a marker in Ambit. An erasure
in any process ends the marker, and from then on nobody can name them.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from agentambit import Agent, Entry, VersionConflict
from agentambit.adapting import Binding, Owners, tag_of
from agentambit_mem0.stores import Stores

_MARKER = "recent"


class RecentMessages:
    """The messages in the `stores` that go with the memories of a `binding`, in a `namespace`."""

    def __init__(self, binding: Binding, namespace: str, stores: Stores) -> None:
        self._binding, self._stores, self._namespace = binding, stores, f"{namespace}-messages"
        self._markers = Binding(self._namespace, parent=binding, kind="state")

    @property
    def namespace(self) -> str:
        """Where the markers are kept."""
        return self._markers.namespace

    def last(self, agent: Agent, session: str, limit: int) -> list[Any]:
        """Up to `limit` of the messages that the scope of `agent` has in one of mem0's sessions."""
        marker, db = self._marker(agent), self._stores.memory.db
        return db.get_last_messages(self._prefix(agent, marker) + session, limit) if marker else []

    def save(self, agent: Agent, session: str, messages: list[Any]) -> None:
        """Add `messages` to those that the scope of `agent` has in a `session`."""
        while (marker := self._marker(agent)) is None:
            with suppress(VersionConflict):
                agent.set(f"{self._namespace}/{_MARKER}", True, expected_version=0)
        self._stores.memory.db.save_messages(messages, self._prefix(agent, marker) + session)

    def forget(self, tags: set[str]) -> None:
        """Remove the messages of the scopes that have these `tags`."""
        self._stores.forget_messages(name for name, (tag, _, _) in self._ours() if tag in tags)

    def purge(self) -> None:
        """Remove the messages whose marker has ended."""
        path = f"{self._namespace}/{_MARKER}"
        kept = [((name, stamp), tag, path) for name, (_, tag, stamp) in self._ours()]
        self._stores.forget_messages(
            name
            for (name, stamp), _, marker in Owners(self._markers).entries_behind(kept)
            if marker is None or _stamp(marker) != stamp
        )

    def _marker(self, agent: Agent) -> Entry | None:
        return next(iter(agent.entries(self._markers.namespace, keys=[_MARKER], peek=True)), None)

    def _prefix(self, agent: Agent, marker: Entry) -> str:
        tag = tag_of(self._binding.namespace, self._binding.membership(agent)[0])
        return f"ambit/{tag}/{tag_of(self._namespace, marker.scope)}/{_stamp(marker)}/"

    def _ours(self) -> list[tuple[str, list[str]]]:
        names = (name for name in self._stores.sessions() if name.startswith("ambit/"))
        return [(name, name.split("/")[1:4]) for name in names]


def _stamp(marker: Entry) -> str:
    return marker.written_at.isoformat()
