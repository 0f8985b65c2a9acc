"""Finding by name, by words and by neighbours. Candidates are peeked at; only results are read."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from agentambit import Agent, Entry, InvalidInput
from agentambit.knowledge import facts, layout
from agentambit.knowledge.facts import Entity, Episode, Story
from agentambit.knowledge.layout import Slug
from agentambit.knowledge.recalled import Recalled
from agentambit.model.names import check_name
from agentambit.model.words import possible_names, words_of

MAX_QUERY = 2000
MAX_LIMIT = 1000
SAMPLE = 200
"""How much of one word's index, or of one entity's relations, is looked at."""
_WIDE_SAMPLE = 10_000
"""The same, for a query that has nothing but common words."""
_MANY = 5
_RELATIONS_PER_ENTITY = 3


class Search:
    """One query of one scope."""

    def __init__(self, agent: Agent, namespace: str, limit: int) -> None:
        if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
            raise InvalidInput(f"limit must be from 1 to {MAX_LIMIT}, not {limit!r:.40}")
        self._agent, self._namespace, self._limit = agent, namespace, limit
        self._sample = max(SAMPLE, limit)
        self._importance: dict[Slug, float] = {}
        self._names: dict[Slug, str] = {}
        self._withheld: list[str] = []
        self._more = False

    def find(self, query: str) -> Recalled:
        if query != "":
            check_name("the query", query, MAX_QUERY)
        named = self._weigh(map(layout.slug, possible_names(query)))
        words = words_of(query)
        held_by_entity: dict[Slug, set[str]] = defaultdict(set)
        episodes: list[Entry] = []
        for entry in self._peek(self._candidates(words - self._generic(named), named)):
            if entry.key.startswith(layout.EPISODES):
                episodes.append(entry)
            # An index may still point at a property whose value has since changed.
            elif held := words & facts.entity_words(entry):
                held_by_entity[layout.owner_of(entry.key)] |= held
        matched = self._best(
            self._weigh([*named, *held_by_entity]),
            lambda entity: (
                len(self._names[entity]) if entity in named else 0,
                len(held_by_entity[entity]),
            ),
        )
        return self._around(matched, self._episodes(episodes, matched, words))

    def overview(self) -> Recalled:
        """The most important entities. This looks at every one."""
        for node in facts.every(self._agent, self._namespace, layout.ENTITIES):
            self._note(node)
        return self._around(self._best(self._importance), [])

    def _generic(self, named: Iterable[Slug]) -> set[str]:
        """The words of the named entities that many other entities share.

        Whoever asks for "Acme Ltd" by name does not want every other Ltd.
        """
        generic: set[str] = set()
        for words in (words_of(self._names[entity]) for entity in named):
            shared = {
                w for w in words if len(self._listed(layout.entities_with(w), _MANY)) == _MANY
            }
            generic |= shared if shared != words else set()
        return generic

    def _candidates(self, words: set[str], named: Collection[Slug]) -> set[str]:
        """The keys that the words point at. A common word is only sampled if others narrow it."""
        in_order = [layout.episodes_with(word) for word in words]  # the most important first
        by_word = {layout.entities_with(word): word for word in words}
        indexes = [*in_order, *by_word]
        pointed = {index: self._pointed_at(index, self._sample) for index in indexes}
        common = [index for index, keys in pointed.items() if len(keys) == self._sample]
        self._more |= bool(common)
        narrowed = named or any(0 < len(keys) < self._sample for keys in pointed.values())
        for index in common:
            if narrowed:
                del pointed[index][2 * self._limit :]
            elif len(set(common).intersection(by_word if index in by_word else in_order)) > 1:
                pointed[index] = self._pointed_at(index, _WIDE_SAMPLE)
            elif index in by_word:
                pointed[index] = self._leaders(by_word[index])
        return {key for keys in pointed.values() for key in keys}

    def _leaders(self, word: str) -> list[str]:
        """The best holders of a common word, if the sleep cycle has ranked enough of them."""
        wanted = 2 * self._limit  # some may have lost the word since
        for entry in self._peek([layout.leaders_with(word)]):
            if len(keys := facts.leaders_of(entry)) >= wanted:
                return keys[:wanted]
        return self._pointed_at(layout.entities_with(word), _WIDE_SAMPLE)

    def _episodes(self, found: list[Entry], about: list[Slug], words: set[str]) -> list[str]:
        linked = {
            key
            for entity in about
            for key in self._pointed_at(layout.episodes_about(entity), self._sample)
        }
        ranked = []
        for entry in (*found, *self._peek(linked.difference(each.key for each in found))):
            if episode := facts.episode_of(entry):
                held = words & Story(episode.text, episode.about, episode.importance).words
                if held or entry.key in linked:
                    ranked.append((-len(held), -episode.strength, entry.key))
        self._more |= len(ranked) > self._limit
        return [key for *_, key in heapq.nsmallest(self._limit, ranked)]

    def _around(self, matched: list[Slug], episodes: list[str]) -> Recalled:
        """Add the most important neighbours, and read it all."""
        ends = {key: layout.ends_of(key) for entity in matched for key in self._relations(entity)}
        others = {end for pair in ends.values() for end in pair}.difference(matched)
        shown = [*matched, *self._best(self._weigh(others))]
        self._more |= len(shown) > self._limit
        place = {entity: index for index, entity in enumerate(shown)}
        shown = shown[: self._limit]
        ranked = sorted(
            (max(place[source], place[target]), key)
            for key, (source, target) in ends.items()
            if source in place and target in place
        )
        relations = [key for _, key in ranked[: self._limit * _RELATIONS_PER_ENTITY]]
        self._more |= len(relations) < len(ranked)

        nodes = [layout.ENTITIES + entity for entity in shown]
        page = self._agent.entries(self._namespace, keys=[*nodes, *relations, *episodes])
        read = {entry.key: entry for entry in page}
        return Recalled(
            [self._entity(read[key], matched) for key in nodes if key in read],
            [r for key in relations if key in read and (r := facts.relation_of(read[key]))],
            [e for key in episodes if key in read and (e := facts.episode_of(read[key]))],
            self._withheld,
            self._more,
        )

    def _entity(self, node: Entry, matched: Collection[Slug]) -> Entity:
        entity = layout.owner_of(node.key)
        page = self._agent.entries(self._namespace, f"{layout.PROPERTIES}{entity}/")
        self._withheld += page.withheld
        return facts.entity_of(node, page, page.withheld, entity in matched)

    def _relations(self, entity: Slug) -> list[str]:
        outward = self._listed(f"{layout.RELATIONS}{entity}/", self._sample)
        return outward + self._pointed_at(layout.relations_into(entity), self._sample)

    def _best(
        self, entities: Collection[Slug], fit: Callable[[Slug], tuple[int, ...]] = lambda _: ()
    ) -> list[Slug]:
        self._more |= len(entities) > self._limit
        by_name = sorted(entities, key=self._names.__getitem__)
        return heapq.nlargest(
            self._limit, by_name, lambda entity: (fit(entity), self._importance[entity])
        )

    def _weigh(self, entities: Iterable[Slug]) -> set[Slug]:
        """Look up the importance of each, and return those that exist."""
        wanted = set(entities)
        unknown = (layout.ENTITIES + each for each in wanted.difference(self._importance))
        for node in self._peek(unknown):
            self._note(node)
        return wanted.intersection(self._importance)

    def _note(self, node: Entry) -> None:
        entity = layout.owner_of(node.key)
        self._importance[entity] = facts.score_of(node).pagerank
        self._names[entity] = facts.name_of(node).casefold()

    def _pointed_at(self, index: str, limit: int) -> list[str]:
        return [layout.pointed_at(pointer) for pointer in self._listed(index, limit)]

    def _listed(self, prefix: str, limit: int) -> list[str]:
        page = self._agent.entries(self._namespace, prefix, limit=limit, peek=True)
        return [entry.key for entry in page]

    def _peek(self, keys: Iterable[str]) -> list[Entry]:
        wanted = sorted(keys)
        return (
            self._agent.entries(self._namespace, keys=wanted, peek=True).entries if wanted else []
        )


def neighbourhood(agent: Agent, namespace: str, query: str, limit: int) -> Recalled:
    """A part of the graph to draw: every relation joins two of its entities.

    An empty query gives the most important entities. Looking strengthens nothing.
    """
    search = Search(agent, namespace, limit)
    found = search.find(query) if query.strip() else search.overview()
    names = {layout.slug(entity.name): entity.name for entity in found.entities}
    relations = [
        replace(relation, source=source, target=target)
        for relation in found.relations
        if (source := names.get(layout.slug(relation.source)))
        and (target := names.get(layout.slug(relation.target)))
    ]
    return replace(found, relations=relations)


def strengthen(agent: Agent, namespace: str, episodes: Collection[Episode]) -> None:
    if episodes:
        now = agent.now().isoformat()
        agent.annotate(
            namespace, {e.id: {"recalls": e.recalls + 1, "recalled_at": now} for e in episodes}
        )
