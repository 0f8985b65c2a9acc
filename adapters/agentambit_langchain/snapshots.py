"""Large listings kept in memory, so that a filter need not fetch thousands of entries each time."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import NamedTuple

from agentambit import Agent, Entry
from agentambit.adapting import Binding, Recent
from agentambit.config import OnContestedRead
from agentambit.values import encode
from agentambit_langchain.routes import Place

FEWEST_ENTRIES, MOST_ENTRIES = 500, 50_000
_MOST_KEPT = 4
_MOST_BYTES = 16 * 1024 * 1024
# Following changes reads the audit, so after a long pause it is quicker to list again.
_IDLE_SEC = 60


class _Snapshot(NamedTuple):
    entries: dict[str, Entry]
    """Oldest first."""
    cursor: str
    used_at: float


class Snapshots:
    """They only suggest candidates. What a search returns is always read afresh."""

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._kept: Recent[tuple[object, ...], _Snapshot] = Recent(_MOST_KEPT)
        self._sources: Recent[Place, bool] = Recent(_MOST_KEPT)

    def recall(self, agent: Agent, source: Place) -> list[Entry] | None:
        """The live entries, newest first, if they were listed lately."""
        if not self._sources.get(source):
            return None
        namespace, name = source.namespace, self._name(agent, source)
        kept = self._kept.pop(name)  # taken out, so that no other thread changes it meanwhile
        if kept is None or time.monotonic() - kept.used_at > _IDLE_SEC:
            return None
        changed, cursor = agent.changes(namespace, kept.cursor)
        entries = kept.entries
        if changed := [key for key in changed if key.startswith(source.prefix)]:
            for key in changed:
                entries.pop(key, None)
            fresh = agent.entries(namespace, keys=changed, peek=True)
            entries = _by_age([*entries.values(), *fresh])
        now = self._binding.workspace.now()
        live = [e for e in reversed(entries.values()) if not e.expires_at or e.expires_at > now]
        self._kept.put(name, _Snapshot(entries, cursor, time.monotonic()))
        return live

    def keep(self, agent: Agent, source: Place, entries: list[Entry], cursor: str) -> None:
        """Offer a whole listing, with the cursor of `Agent.changes` from before it was made."""
        rule = self._binding.standing(agent, source.namespace)[1]
        if rule.retention_days or rule.on_contested_read is OnContestedRead.BLOCK:
            return  # a snapshot would not know what these leave out
        if 50 * sum(len(encode(entry.value)) for entry in entries[::50]) <= _MOST_BYTES:
            snapshot = _Snapshot(_by_age(entries), cursor, time.monotonic())
            self._kept.put(self._name(agent, source), snapshot)
            self._sources.put(source, True)

    def _name(self, agent: Agent, source: Place) -> tuple[object, ...]:
        return *self._binding.standing(agent, source.namespace), source


def _by_age(entries: Iterable[Entry]) -> dict[str, Entry]:
    return {entry.key: entry for entry in sorted(entries, key=lambda e: (e.written_at, e.key))}
