"""A graph as a person explores it: a part to draw, and one entity in full."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from agentambit import Agent, Entry
from agentambit.knowledge import facts, layout
from agentambit.knowledge.facts import Entity, Episode, Relation
from agentambit.knowledge.recalled import Recalled
from agentambit.knowledge.search import Search

MOST_RELATIONS = 1000
MOST_EPISODES = 50


class Profile(Struct, frozen=True):
    """An entity, with its first 1,000 relations and its 50 most important episodes."""

    entity: Entity
    relations: list[Relation]
    relation_count: int
    episodes: list[Episode]
    episode_count: int


def neighbourhood(agent: Agent, namespace: str, query: str, limit: int) -> Recalled:
    """A part of the graph to draw: every relation joins two of its entities.

    An empty query gives the most important entities. Looking strengthens nothing.
    """
    search = Search(agent, namespace, limit)
    found = search.find(query, unfinished=True) if query.strip() else search.overview()
    names = {layout.slug(entity.name): entity.name for entity in found.entities}
    relations = [
        replace(relation, source=source, target=target)
        for relation in found.relations
        if (source := names.get(layout.slug(relation.source)))
        and (target := names.get(layout.slug(relation.target)))
    ]
    return replace(found, relations=relations)


def profile(agent: Agent, namespace: str, name: str) -> Profile | None:
    slug = layout.checked_slug("an entity's name", name)

    def existing(keys: Sequence[str]) -> list[Entry]:
        """An index outlasts what it points at."""
        return agent.entries(namespace, keys=keys, peek=True).entries if keys else []

    def indexed(prefix: str) -> list[str]:
        return [layout.pointed_at(pointer) for pointer in agent.keys(namespace, prefix)]

    if not (nodes := agent.entries(namespace, keys=[layout.ENTITIES + slug]).entries):
        return None
    page = agent.entries(namespace, f"{layout.PROPERTIES}{slug}/")
    outward = agent.keys(namespace, f"{layout.RELATIONS}{slug}/")
    linked = existing(list(dict.fromkeys([*outward, *indexed(layout.relations_into(slug))])))
    told = existing(indexed(layout.episodes_about(slug)))
    return Profile(
        facts.entity_of(nodes[0], page, page.withheld),
        list(filter(None, map(facts.relation_of, linked[:MOST_RELATIONS]))),
        len(linked),
        list(filter(None, map(facts.episode_of, told[:MOST_EPISODES]))),
        len(told),
    )


def title_of(entry: Entry) -> str | None:
    """What a graph's disputed entry is about, in words, since its key holds only a hash."""
    if not entry.key.startswith(layout.PROPERTIES):
        return None
    for claim in entry.dispute.claims if entry.dispute else ():
        if facts.value_of(entry.key, stored := claim.value) is not stored:
            return f"{next(iter(stored))} · {layout.property_of(entry.key)}"
    return None
