"""What a graph server should hold of one scope, and how that differs from what it does hold.

Each node and relationship carries its mirror's mark and a digest of its content. The server is
thus the only record of progress, and a sync that was cut off anywhere is completed by the next.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from agentambit import VersionConflict, Workspace
from agentambit.knowledge.snapshot import ENTITY, Snapshot, as_text
from agentambit.model.names import Scope, digest, new_id

_WORKSPACE_ID = "_knowledge/id"


class Held(NamedTuple):
    """A node or relationship that the mirror made, as the server reports it."""

    label: str
    """A node's label, or a relationship's type."""
    digest: str | None
    """None for an emptied node."""
    names: list[str] | None
    """The properties that the mirror set. Any others are a person's."""


class Wanted(NamedTuple):
    """A node, or with `ends` a relationship."""

    label: str
    properties: dict[str, Any]
    ends: tuple[str, str, str] | None = None
    """The source's label and id, and the target's id."""

    @property
    def digest(self) -> str:
        return digest(as_text(sorted(self.properties.items())))


def mark_of(ws: Workspace, namespace: str, scope: Scope, name: str | None = None) -> str:
    """Tell this scope of this workspace from whatever else shares a server."""
    return digest(name or _workspace_id(ws), namespace, scope)


def _workspace_id(ws: Workspace) -> str:
    """An id that is kept in the workspace, so it is the same by any path or URL."""
    operator = ws.operator("graph-sync")
    if operator.get(_WORKSPACE_ID) is None:
        with suppress(VersionConflict):
            operator.set(_WORKSPACE_ID, new_id(), expected_version=0)
    return str(operator.get(_WORKSPACE_ID))


def nodes_of(taken: Snapshot, mark: str) -> dict[str, Wanted]:
    return {
        digest(mark, label, row[table.key]): Wanted(
            label, {name: as_text(v) if isinstance(v, datetime) else v for name, v in row.items()}
        )
        for label, table in taken.tables.items()
        for row in table.rows
    }


def relationships_of(taken: Snapshot, mark: str) -> dict[str, Wanted]:
    found = {}
    for (kind, label), links in taken.links.items():
        for link in links:
            ends = label, digest(mark, label, link.source), digest(mark, ENTITY, link.target)
            found[digest(kind, *ends)] = Wanted(kind, {"agent_id": link.agent_id}, ends)
    return found


def outdated(
    wanted: Mapping[str, Wanted], held: Mapping[str, Held]
) -> Iterator[tuple[str, Wanted, dict[str, Any]]]:
    """Yield what is new or changed, with the properties to set. A null removes one."""
    for key, each in wanted.items():
        before = held.get(key)
        if before is None or before.digest != each.digest:
            own = {"_ambit_digest": each.digest, "_ambit_names": list(each.properties)}
            yield key, each, (emptied(before) if before else {}) | each.properties | own


def emptied(held: Held) -> dict[str, None]:
    """The nulls that remove all that the mirror set, but for its mark and id."""
    return dict.fromkeys([*(held.names or ()), "_ambit_digest", "_ambit_names"])
