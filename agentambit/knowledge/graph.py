"""One agent's view of a knowledge graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from agentambit import (
    Agent,
    Approval,
    Blocked,
    InvalidInput,
    Kind,
    Page,
    Receipt,
    VersionConflict,
    Violation,
)
from agentambit.knowledge import facts, layout
from agentambit.knowledge.facts import Edge, Node, Story
from agentambit.knowledge.layout import Slug
from agentambit.knowledge.recalled import Recalled
from agentambit.knowledge.search import Search, strengthen
from agentambit.model.names import check_name
from agentambit.model.requests import Write
from agentambit.model.values import decode, encode, same
from agentambit.model.words import words_of

MAX_TEXT = 20_000
"""The most characters in an episode or a property. Each distinct word becomes an index entry."""
_RESTATE_AFTER = timedelta(hours=1)


class Saved(Struct, frozen=True):
    """The result of a write to a graph. It is falsy when the write waits for a person."""

    key: str
    """The entity's, relation's or episode's own entry."""
    receipts: dict[str, Receipt]
    """The receipt of each write by its path, leaving out those to the index."""

    def __bool__(self) -> bool:
        return all(self.receipts.values())

    @property
    def violation(self) -> Violation | None:
        """The first rule that it broke."""
        return next((each.violation for each in self.receipts.values() if each.violation), None)


class Knowledge:
    """The knowledge graph in one agent's scope of a namespace.

    Names ignore case and extra spaces. It keeps nothing between calls, so it is cheap to make and
    sees every other writer at once. Its calls can raise what the handle's do.

    Args:
        agent: The handle that reads and writes the graph.
        namespace: The declared namespace that holds it.

    Raises:
        InvalidInput: `namespace` is not a valid name.
    """

    def __init__(self, agent: Agent, namespace: str) -> None:
        check_name("the namespace", namespace)
        if "/" in namespace:
            raise InvalidInput(f"{namespace!r:.60} is a path, and a namespace has no slash")
        self.agent = agent
        self.namespace = namespace

    def store_entity(self, /, name: str, kind: str | None = None, **properties: Any) -> Saved:
        """Create an entity or add to it. Each property, `kind` too, is contended on its own.

        Args:
            name: The entity's name.
            kind: Such as `person` or `company`.
            **properties: Facts about it, as JSON values. Its other properties are kept.

        Returns:
            What was saved, which is falsy if the write is held for approval.

        Raises:
            Blocked: The policy refused the write.
        """
        if kind is not None:
            check_name("the kind", kind)
        return self._describe(name, properties if kind is None else {"kind": kind, **properties})

    def resolve(self, name: str, property: str, value: Any, reason: str = "") -> Saved:
        """Settle a dispute about one property.

        Args:
            name: The entity's name.
            property: The property's name.
            value: The value that should stand.
            reason: Why, for the property's history.

        Returns:
            What was saved, which is falsy if the write is held for approval.

        Raises:
            Blocked: The policy refused the write.
        """
        return self._describe(name, {property: value}, Kind.RESOLVE, reason)

    def relate_entities(self, a: str, type: str, b: str) -> Saved:
        """State that one entity has a relation to another. An entity that is new is created.

        Args:
            a: The name of the entity that the relation starts from.
            type: What `a` is or does to `b`, such as `SUPPLIES`.
            b: The name of the entity that it points to.

        Returns:
            What was saved, which is falsy if the write is held for approval.

        Raises:
            Blocked: The policy refused the write.
        """
        source, target = _entity_slug(a), _entity_slug(b)
        key = layout.relation_key(source, layout.checked_slug("the relation's type", type), target)

        def relation(names: Mapping[Slug, str]) -> list[Write]:
            known = self.agent.entries(self.namespace, keys=[key], peek=True)
            edge = Edge(names[source], " ".join(type.split()), names[target])
            index = self._indexing(layout.pointers([layout.relations_into(target)], key))
            return [self._stating(key, edge, _version(known, key)), *index]

        return self._save(key, {target: b, source: a}, relation)

    def remember(self, text: str, about: Iterable[str] = (), importance: float = 0.5) -> Saved:
        """Record an episode.

        Args:
            text: What happened, in at most 20,000 characters.
            about: The names of the entities involved. One that is new is created.
            importance: From 0 to 1. Below 0.8 the episode fades unless it is recalled.

        Returns:
            What was saved, which is falsy if the write is held for approval.

        Raises:
            Blocked: The policy refused the write.
        """
        check_name("the text", text, MAX_TEXT)
        is_number = isinstance(importance, int | float) and not isinstance(importance, bool)
        if not (is_number and 0 <= importance <= 1):
            raise InvalidInput(f"importance must be a number from 0 to 1, not {importance!r:.40}")
        if not isinstance(about, Iterable):
            raise InvalidInput(f"about must be a list of names, not {about!r:.40}")
        subjects = {_entity_slug(name): name for name in ([about] if type(about) is str else about)}
        key = layout.episode_key(self.agent.now())

        def episode(names: Mapping[Slug, str]) -> list[Write]:
            story = Story(text, list(names.values()), float(importance))
            return [self._stating(key, story, 0), *self._indexing(story.pointers(key))]

        return self._save(key, subjects, episode)

    def recall(self, query: str, limit: int = 10) -> Recalled:
        """Find entities and episodes, and strengthen those episodes.

        An entity that the query names comes first, then whatever holds the most of its words, then
        neighbours. Among equals, the more important comes first.

        Args:
            query: A name, or a few words.
            limit: The most entities, and the most episodes, to return.

        Returns:
            What was found, with any disputes.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        found = Search(self.agent, self.namespace, limit).find(query)
        strengthen(self.agent, self.namespace, found.episodes)
        return found

    def request_approval(self, text: str) -> Approval:
        """Ask a person for a decision.

        Args:
            text: What the person is asked to approve.

        Returns:
            The pending approval. Follow it with `agent.approval(id)`.

        Raises:
            Blocked: The agent is not a member of the namespace.
        """
        self.agent.assert_scope(self.namespace)
        return self.agent.request_approval(text)

    def _describe(
        self, name: str, properties: Mapping[str, Any], kind: Kind = Kind.SET, reason: str = ""
    ) -> Saved:
        entity = _entity_slug(name)
        claims, pointers = {}, []
        for label, value in properties.items():
            key = layout.property_key(entity, label)
            _check_value(label, value)
            claims[key] = self.agent.stage(self._path(key), value, kind, reason=reason)
            words = facts.property_words(label, value)
            pointers += layout.pointers(map(layout.entities_with, words), key)
        # The index goes first and alone, so that a refusal or an approval names only the claims.
        if pointers:
            self.agent.commit(self._indexing(pointers))

        def described(names: Mapping[Slug, str]) -> list[Write]:
            known = self.agent.entries(self.namespace, keys=claims, peek=True)
            return self._wary(_under_name(names[entity], claims, known), known)

        try:
            return self._save(layout.ENTITIES + entity, {entity: name}, described)
        except Blocked as refusal:
            refusal.missed = [
                replace(each, value=facts.value_of(each.key, each.value)) for each in refusal.missed
            ]
            raise

    def _wary(self, claims: dict[str, Write], known: Page) -> list[Write]:
        """Treat another agent's property that this one has never recalled as seen to be absent.

        A different value is then a dispute at any age, and not only within the window.
        """
        others = [entry.key for entry in known if entry.agent_id != self.agent.agent_id]
        for key in (*others, *known.withheld):
            claims[key] = replace(claims[key], seen=claims[key].seen or 0)
        return list(claims.values())

    def _save(
        self,
        key: str,
        entities: Mapping[Slug, str],
        stage: Callable[[Mapping[Slug, str]], list[Write]],
    ) -> Saved:
        """Commit what `stage` returns, together with the entities that it mentions."""
        index = self._path(layout.INDEX)
        while True:
            names, writes = self._mentioning(entities)
            writes += stage(names)
            # Another writer may create the same entity or relation first.
            with suppress(VersionConflict):
                pairs = zip(writes, self.agent.commit(writes), strict=True)
                return Saved(key, {w.path: r for w, r in pairs if not w.path.startswith(index)})

    def _mentioning(self, entities: Mapping[Slug, str]) -> tuple[dict[Slug, str], list[Write]]:
        """Each entity's first spelling, and the writes that create it or restart its retention."""
        keys = [layout.ENTITIES + entity for entity in entities]
        page = self.agent.entries(self.namespace, keys=keys, peek=True)
        known = {node.key: node for node in page}
        cutoff = self.agent.now() - _RESTATE_AFTER
        names, writes = {}, []
        for key, (entity, spelling) in zip(keys, entities.items(), strict=True):
            node = known.get(key)
            name = names[entity] = facts.name_of(node) if node else " ".join(spelling.split())
            if node is None or node.written_at < cutoff:
                indexes = map(layout.entities_with, words_of(name))
                writes.append(self._stating(key, Node(name), _version(page, key)))
                writes += self._indexing(layout.pointers(indexes, key))
        return names, writes

    def _stating(self, key: str, value: Struct, version: int) -> Write:
        """Stage the write that says that something exists.

        That is nothing to disagree on, so an expected version makes it deliberate.
        """
        return self.agent.stage(self._path(key), to_builtins(value), expected_version=version)

    def _indexing(self, pointers: Iterable[str]) -> list[Write]:
        return index_writes(self.agent, self.namespace, pointers)

    def _path(self, key: str) -> str:
        return f"{self.namespace}/{key}"


def index_writes(agent: Agent, namespace: str, pointers: Iterable[str]) -> list[Write]:
    """Stage index entries as resolves, which are never contention, even under `require_read`."""
    return [agent.stage(f"{namespace}/{pointer}", True, Kind.RESOLVE) for pointer in pointers]


def _under_name(name: str, claims: Mapping[str, Write], known: Page) -> dict[str, Write]:
    """Wrap each property's value under its entity's name.

    A value that is stored already keeps its form, or the two would pass for a disagreement.
    """
    stored = {key: {name: decode(claim.value)} for key, claim in claims.items()}
    for entry in known:
        if same(encode(facts.value_of(entry.key, entry.value)), claims[entry.key].value):
            stored[entry.key] = entry.value
    return {key: replace(claim, value=encode(stored[key])) for key, claim in claims.items()}


def _entity_slug(name: str) -> Slug:
    return layout.checked_slug("an entity's name", name)


def _version(page: Page, key: str) -> int:
    if key in page.withheld:
        raise InvalidInput(f"{key!r} is disputed and withheld: resolve it first")
    return next((entry.version for entry in page if entry.key == key), 0)


def _check_value(label: str, value: Any) -> None:
    try:
        size = len(bytes(encode(value)).decode())
    except InvalidInput as error:
        raise InvalidInput(f"property {label!r:.60}: {error}") from None
    if size > MAX_TEXT:
        raise InvalidInput(
            f"property {label!r:.60} has {size:,} characters; the limit is {MAX_TEXT:,}"
        )
