"""What one caller may read of a graph, flattened into typed tables for Cypher and for export."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from enum import StrEnum
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct

from agentambit import Agent, Entry, Page
from agentambit.knowledge import facts, layout
from agentambit.knowledge.facts import Entity
from agentambit.model.values import encode

ENTITY, EPISODE, APPROVAL = "Entity", "Episode", "Approval"
ABOUT = "ABOUT"
"""The relation from an episode to each of its entities."""
_UNSAFE_IN_A_NAME = re.compile(r"[^\w -]")


class Type(StrEnum):
    TEXT = "STRING"
    TEXTS = "STRING[]"
    WHOLE = "INT64"
    NUMBER = "DOUBLE"
    BOOLEAN = "BOOLEAN"
    TIME = "TIMESTAMP"


COLUMNS = {
    ENTITY: {
        "name": Type.TEXT,
        "kind": Type.TEXT,
        "pagerank": Type.NUMBER,
        "community": Type.WHOLE,
        "disputed": Type.TEXTS,
        "agent_id": Type.TEXT,
    },
    EPISODE: {
        "id": Type.TEXT,
        "text": Type.TEXT,
        "timestamp": Type.TIME,
        "importance": Type.NUMBER,
        "strength": Type.NUMBER,
        "recalls": Type.WHOLE,
        "agent_id": Type.TEXT,
    },
    APPROVAL: {
        "id": Type.TEXT,
        "text": Type.TEXT,
        "status": Type.TEXT,
        "requested_at": Type.TIME,
        "decided_at": Type.TIME,
        "decided_by": Type.TEXT,
        "agent_id": Type.TEXT,
    },
}


class Table(Struct, frozen=True):
    """The nodes with one label. A row leaves out what it has no value for."""

    label: str
    columns: dict[str, Type]
    rows: list[dict[str, Any]]

    @property
    def key(self) -> str:
        """The column that tells its nodes apart."""
        return next(iter(self.columns))


class Link(NamedTuple):
    """A relation's ends, by their tables' keys. It always points at an entity."""

    source: str
    target: str
    agent_id: str


class Snapshot(Struct, frozen=True):
    tables: dict[str, Table]
    links: dict[tuple[str, str], list[Link]]
    """By type and the source's label."""
    notices: list[str]
    expires_at: datetime | None
    """When the first of its entries expires."""


class _Names:
    """Hands out names that need no escaping inside backticks and differ by more than case."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {name.upper() for name in taken}

    def like(self, wanted: str) -> str:
        safe = _UNSAFE_IN_A_NAME.sub("_", wanted).lstrip("_") or "unnamed"
        name, number = safe, 1
        while name.upper() in self._taken:
            number += 1
            name = f"{safe}_{number}"
        self._taken.add(name.upper())
        return name


def take(agent: Agent, namespace: str, *, peek: bool = False) -> Snapshot:
    """Read the agent's own scope, and the approvals that it asked for.

    With `peek`, nothing counts as seen by the agent.
    """
    expiries: list[datetime] = []

    def pages(prefix: str) -> Iterator[Page]:
        for page in facts.pages(agent, namespace, prefix, peek=peek):
            expiries.extend(entry.expires_at for entry in page if entry.expires_at)
            yield page

    entities = _entities(chain(*pages(layout.ENTITIES)), pages(layout.PROPERTIES))
    names = {slug: entity.name for slug, entity in entities.items()}
    read = chain.from_iterable(pages(layout.EPISODES))
    episodes = [episode for entry in read if (episode := facts.episode_of(entry))]
    approvals = [] if agent.caller.operator else agent.approvals(namespace)

    about = [
        Link(episode.id, name, episode.agent_id)
        for episode in episodes
        for name in filter(None, (names.get(layout.slug(each)) for each in episode.about))
    ]
    links: dict[tuple[str, str], list[Link]] = defaultdict(list, {(ABOUT, EPISODE): about})
    types, labels = {layout.slug(ABOUT): ABOUT}, _Names([*COLUMNS, ABOUT])
    for entry in chain.from_iterable(pages(layout.RELATIONS)):
        source, target = map(names.get, layout.ends_of(entry.key))
        if source and target and (relation := facts.relation_of(entry)):
            if (spelt := layout.slug(relation.type)) not in types:
                types[spelt] = labels.like(relation.type)
            links[types[spelt], ENTITY].append(Link(source, target, entry.agent_id))

    tables = (_entity_table(entities), _table(EPISODE, episodes), _table(APPROVAL, approvals))
    notices = [notice for entity in entities.values() for notice in entity.notices]
    notices += [episode.notice for episode in episodes if episode.notice]
    by_label = {table.label: table for table in tables}
    return Snapshot(by_label, dict(links), notices, min(expiries, default=None))


def _entities(nodes: Iterable[Entry], described: Iterable[Page]) -> dict[layout.Slug, Entity]:
    properties: dict[layout.Slug, list[Entry]] = defaultdict(list)
    withheld: dict[layout.Slug, list[str]] = defaultdict(list)
    for page in described:
        for entry in page:
            properties[layout.owner_of(entry.key)].append(entry)
        for key in page.withheld:
            withheld[layout.owner_of(key)].append(key)
    found = {layout.owner_of(node.key): node for node in sorted(nodes, key=facts.name_of)}
    return {s: facts.entity_of(node, properties[s], withheld[s]) for s, node in found.items()}


def _table(label: str, nodes: Iterable[object]) -> Table:
    columns = COLUMNS[label]
    return Table(
        label, columns, [_row({c: getattr(n, c) for c in columns}, columns) for n in nodes]
    )


def _entity_table(entities: Mapping[layout.Slug, Entity]) -> Table:
    seen: dict[str, set[Type | None]] = defaultdict(set)
    for entity in entities.values():
        for name, value in entity.properties.items():
            seen[name].update([] if value is None else [_type_of(value)])
    names = _Names(COLUMNS[ENTITY])
    column_of = {name: names.like(name) for name in seen}
    columns = COLUMNS[ENTITY] | {column_of[name]: _common(types) for name, types in seen.items()}
    rows = (
        {
            "name": each.name,
            "kind": each.kind,
            "pagerank": each.importance,
            "community": each.community,
            "disputed": list(each.disputes) or None,
            "agent_id": each.agent_id,
            **{column_of[name]: value for name, value in each.properties.items()},
        }
        for each in entities.values()
    )
    return Table(ENTITY, columns, [_row(row, columns) for row in rows])


def _type_of(value: Any) -> Type | None:
    if isinstance(value, bool):
        return Type.BOOLEAN
    if isinstance(value, int):
        return Type.WHOLE if abs(value) <= 2**53 else None
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return Type.TEXTS
    return Type.NUMBER if isinstance(value, float) else None


def _common(types: set[Type | None]) -> Type:
    """The type of a column that holds these types.

    Values of mixed or nested types become text, with JSON for those that are not strings.
    """
    if types == {Type.WHOLE, Type.NUMBER}:
        return Type.NUMBER
    return (types.pop() if len(types) == 1 else None) or Type.TEXT


def _row(values: Mapping[str, Any], columns: Mapping[str, Type]) -> dict[str, Any]:
    return {name: _as(columns[name], value) for name, value in values.items() if value is not None}


def _as(column: Type, value: Any) -> Any:
    if column is Type.TEXT:
        return as_text(value)
    return float(value) if column is Type.NUMBER else value


def as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    return str(value) if isinstance(value, str) else bytes(encode(value)).decode()
