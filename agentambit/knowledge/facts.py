"""Entities, relations and episodes, and how each is read from its entries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from agentambit import Agent, Dispute, Entry, Page
from agentambit.knowledge import decay, layout
from agentambit.model.values import quote
from agentambit.model.words import words_of

T = TypeVar("T")
_PAGE = 10_000


class Entity(Struct, frozen=True):
    """A person, company, place or thing in the graph, with its properties."""

    name: str
    kind: Any
    """Such as `person` or `company`. None if nobody has said."""
    properties: dict[str, Any]
    importance: float
    """Its PageRank in the last sleep cycle, and 0 before its first."""
    community: int | None
    """The number of its cluster in the last sleep cycle, and None before its first."""
    disputes: dict[str, Dispute]
    """By property. `properties` holds only the latest claim."""
    notices: list[str]
    """Text for a prompt about each dispute or pending change."""
    agent_id: str
    """The agent that last wrote the entity's own entry."""
    matched: bool = False
    """Whether a query found it, rather than a neighbour of it."""


class Relation(Struct, frozen=True):
    """A link of some `type` from entity `source` to entity `target`, stated by `agent_id`."""

    source: str
    type: str
    target: str
    agent_id: str


class Episode(Struct, frozen=True):
    """Something that happened, as an agent remembered it."""

    id: str
    """Its key."""
    text: str
    about: list[str]
    """The names of the entities involved."""
    importance: float
    """From 0 to 1, as it was given to `remember`."""
    strength: float
    """Its importance, raised by each recall and lowered by each night without one."""
    timestamp: datetime
    agent_id: str
    recalls: int = 0
    """How often it has been recalled."""
    notice: str | None = None
    """Text for a prompt, if it is disputed, contradicted or has a pending change."""


class Node(Struct, frozen=True):
    """An entity's stored value."""

    name: str


class Edge(Struct, frozen=True):
    """A relation's stored value."""

    source: str
    type: str
    target: str


class Story(Struct, frozen=True):
    """An episode's value."""

    text: str
    about: list[str]
    importance: Annotated[float, Meta(ge=0, le=1)]

    @property
    def words(self) -> set[str]:
        return words_of([self.text, self.about])

    def pointers(self, key: str) -> list[str]:
        indexes = [
            *map(layout.episodes_with, self.words),
            *(layout.episodes_about(layout.slug(name)) for name in self.about),
        ]
        return layout.pointers(indexes, key, self.importance)


class Wear(Struct, frozen=True):
    """An episode's annotations. Recall and the sleep cycle each set their own, so cannot clash."""

    recalls: Annotated[int, Meta(ge=0, le=2**53)] = 0
    recalled_at: Annotated[datetime, Meta(tz=True)] | None = None
    slept_at: Annotated[datetime, Meta(tz=True)] | None = None

    def idle_days(self, written_at: datetime, now: datetime | None) -> int:
        touched = max(written_at, self.recalled_at or written_at)
        return max(0, ((now or touched) - touched).days)


class Score(Struct, frozen=True):
    """An entity's annotations."""

    pagerank: float = 0.0
    community: int | None = None


class Leaders(Struct, frozen=True):
    """The annotations of a common word: keys that hold it, the most important entity's first."""

    keys: list[str] = []


def shaped(value: Any, shape: type[T]) -> T | None:
    """Convert a stored value to a struct, or return None if it does not fit.

    Any member can write anything to a key, and what is not part of a graph is passed over.
    """
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return None


def score_of(node: Entry) -> Score:
    return shaped(node.annotations, Score) or Score()


def leaders_of(word: Entry) -> list[str]:
    return (shaped(word.annotations, Leaders) or Leaders()).keys


def wear_of(episode: Entry) -> Wear:
    return shaped(episode.annotations, Wear) or Wear()


def name_of(node: Entry) -> str:
    stored = shaped(node.value, Node)
    if stored and layout.slug(stored.name) == layout.owner_of(node.key):
        return stored.name
    return layout.owner_of(node.key)


def value_of(key: str, stored: Any) -> Any:
    """Unwrap a property's stored value.

    It is stored under its entity's name, for whoever meets it in a dispute. A person who settles
    that dispute may give the bare value.
    """
    if isinstance(stored, dict) and len(stored) == 1:
        ((name, value),) = stored.items()
        if layout.slug(name) == layout.owner_of(key):
            return value
    return stored


def _dispute_of(key: str, dispute: Dispute) -> Dispute:
    return Dispute(
        [replace(each, value=value_of(key, each.value)) for each in dispute.claims], dispute.parts
    )


def entity_words(entry: Entry) -> set[str]:
    """What an entity's or a property's entry is found by. Every side of a dispute counts."""
    if entry.key.startswith(layout.ENTITIES):
        return words_of(name_of(entry))
    stored = [claim.value for claim in entry.dispute.claims] if entry.dispute else [entry.value]
    values = [value_of(entry.key, each) for each in stored]
    return property_words(layout.property_of(entry.key), values)


def property_words(name: str, value: Any) -> set[str]:
    return words_of(value if name == "kind" else [name, value])


def entity_of(
    node: Entry, properties: Iterable[Entry], withheld: Sequence[str] = (), matched: bool = False
) -> Entity:
    named = {layout.property_of(entry.key): entry for entry in properties}
    values = {name: value_of(entry.key, entry.value) for name, entry in named.items()}
    notices = [entry.notice for entry in (node, *named.values()) if entry.notice]
    notices += [
        f"DISPUTED: agents disagree about {quote(layout.property_of(key))} of "
        f"{quote(name_of(node))}, and it is withheld until that is resolved."
        for key in withheld
    ]
    disputes = {name: _dispute_of(e.key, e.dispute) for name, e in named.items() if e.dispute}
    kind, score = values.pop("kind", None), score_of(node)
    return Entity(
        name_of(node), kind, values, score.pagerank, score.community, disputes, notices,
        node.agent_id, matched,
    )  # fmt: skip


def relation_of(entry: Entry) -> Relation | None:
    edge = shaped(entry.value, Edge)
    return Relation(edge.source, edge.type, edge.target, entry.agent_id) if edge else None


def episode_of(entry: Entry) -> Episode | None:
    story, wear = shaped(entry.value, Story), wear_of(entry)
    if story is None:
        return None
    idle_days = wear.idle_days(entry.written_at, wear.slept_at)
    strength = decay.strength(story.importance, wear.recalls, idle_days)
    return Episode(
        entry.key, story.text, story.about, story.importance, strength, entry.written_at,
        entry.agent_id, wear.recalls, entry.notice,
    )  # fmt: skip


def pages(agent: Agent, namespace: str, prefix: str, *, peek: bool = True) -> Iterator[Page]:
    page = agent.entries(namespace, prefix, limit=_PAGE, peek=peek)
    yield page
    while page.next is not None:
        page = agent.entries(namespace, prefix, limit=_PAGE, after=page.next, peek=peek)
        yield page


def every(agent: Agent, namespace: str, prefix: str, *, peek: bool = True) -> Iterator[Entry]:
    for page in pages(agent, namespace, prefix, peek=peek):
        yield from page.entries
