"""Finding by name, by words and by neighbours. Candidates are peeked at; only results are read."""

from __future__ import annotations

import heapq
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain

from agentambit import Agent, Entry, InvalidInput, Page
from agentambit.knowledge import facts, layout
from agentambit.knowledge.facts import Entity, Episode, Story
from agentambit.knowledge.layout import Slug
from agentambit.knowledge.recalled import Recalled
from agentambit.model.names import check_name
from agentambit.model.words import beginnings_of, possible_names, words_of

MAX_QUERY = 2000
MAX_LIMIT = 1000
SAMPLE = 200
"""How much of one word's index, or of one entity's relations, is looked at."""
_WIDE_SAMPLE = 10_000
"""The same, for a common word, and for each kind of entry when matching part of a word."""
_MANY = 5
_RELATIONS_PER_ENTITY = 3

Beginnings = Mapping[str, tuple[str, ...]]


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

    def find(self, query: str, *, unfinished: bool = False) -> Recalled:
        """With `unfinished`, the query also finds the names and words that begin with it."""
        if query != "":
            check_name("the query", query, MAX_QUERY)
        named = self._weigh(map(layout.slug, possible_names(query)))
        words = words_of(query)
        indexed = words - self._generic(named)
        held = self._holders(indexed, words, bool(named))
        episodes = self._peek(self._episodes_with(indexed, bool(named)))
        beginnings = beginnings_of(query) if unfinished else {}
        begun: dict[Slug, set[str]] = defaultdict(set)
        typed = " ".join(query.casefold().split())
        if beginnings and sum(len(each) == len(beginnings) for each in held.values()) < self._limit:
            begun = self._begun(beginnings, typed)
            episodes += self._episodes_begun(beginnings, {entry.key for entry in episodes})

        def fit(entity: Slug) -> tuple[int, ...]:
            name, whole = self._names[entity], held[entity]
            in_query = len(name) if entity in named else 0
            spelt = len(typed) if unfinished and name.startswith(typed) else in_query
            return spelt, in_query, len(whole | begun[entity]), len(whole)

        matched = self._best(self._weigh([*named, *held, *begun]), fit)
        return self._around(matched, self._episodes(episodes, matched, words, beginnings))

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

    def _holders(self, indexed: set[str], words: set[str], named: bool) -> dict[Slug, set[str]]:
        """The entities that may be the best matches, each with the words that it holds."""
        pointed = {w: self._pointed_at(layout.entities_with(w), self._sample) for w in indexed}
        common = {word for word, keys in pointed.items() if len(keys) == self._sample}
        self._more |= bool(common)
        keys = {key for w in indexed for key in (self._leaders(w) if w in common else pointed[w])}
        if len(common) > 1 and not named:
            keys |= self._overlap(map(layout.entities_with, common), layout.owner_of)
        held: dict[Slug, set[str]] = defaultdict(set)
        for entry in self._peek(keys):
            # An index may still point at a property whose value has since changed.
            if found := words & facts.entity_words(entry):
                held[layout.owner_of(entry.key)] |= found
        if common:
            self._complete(held, common)
        return held

    def _overlap(self, indexes: Iterable[str], owner_of: Callable[[str], str]) -> set[str]:
        """The keys of whatever is in more than one of these long indexes."""
        pointed = [self._pointed_at(index, _WIDE_SAMPLE) for index in indexes]
        counts = Counter(owner for keys in pointed for owner in set(map(owner_of, keys)))
        return {key for keys in pointed for key in keys if counts[owner_of(key)] > 1}

    def _complete(self, held: dict[Slug, set[str]], common: set[str]) -> None:
        """Find which common words each entity holds, since their indexes were read only in part.

        It goes from the best that an entity could turn out to be, until the rest cannot place.
        """

        def rank(entity: Slug, words: set[str]) -> tuple[int, float, str]:
            return -len(words), -self._importance[entity], self._names[entity]

        best: list[tuple[int, float, str]] = []
        for bound, entity in sorted((rank(e, held[e] | common), e) for e in self._weigh(held)):
            if len(best) >= self._limit and best[self._limit - 1] < bound:
                return
            held[entity] |= common & words_of(self._names[entity])
            if not common <= held[entity]:
                prefix = f"{layout.PROPERTIES}{entity}/"
                for entry in facts.every(self._agent, self._namespace, prefix):
                    held[entity] |= common & facts.entity_words(entry)
            insort(best, rank(entity, held[entity]))

    def _episodes_with(self, words: set[str], named: bool) -> set[str]:
        """An index of episodes lists the most important first, so its start is its best part."""
        pointed = {i: self._pointed_at(i, self._sample) for i in map(layout.episodes_with, words)}
        common = [index for index, keys in pointed.items() if len(keys) == self._sample]
        self._more |= bool(common)
        in_several = self._overlap(common, str) if len(common) > 1 and not named else set()
        return in_several.union(*pointed.values())

    def _begun(self, beginnings: Beginnings, typed: str) -> dict[Slug, set[str]]:
        """The entities with words that begin so. The index is hashed, so it is no help."""
        begun: dict[Slug, set[str]] = defaultdict(set)
        for entry in chain(self._scan(layout.ENTITIES), self._scan(layout.PROPERTIES)):
            if entry.key.startswith(layout.ENTITIES):
                self._note(entry)
                if self._names[entity := layout.owner_of(entry.key)].startswith(typed):
                    begun[entity].update(beginnings)
            if found := _begun_by(beginnings, facts.entity_words(entry)):
                begun[layout.owner_of(entry.key)] |= found
        return begun

    def _episodes_begun(self, beginnings: Beginnings, known: Collection[str]) -> list[Entry]:
        return [
            entry
            for entry in self._scan(layout.EPISODES)
            if entry.key not in known
            and (story := facts.shaped(entry.value, Story))
            and _begun_by(beginnings, story.words)
        ]

    def _scan(self, prefix: str) -> Page:
        page = self._agent.entries(self._namespace, prefix, limit=_WIDE_SAMPLE, peek=True)
        self._more |= page.next is not None
        return page

    def _leaders(self, word: str) -> list[str]:
        """The best holders of a common word, if the sleep cycle has ranked enough of them."""
        wanted = 2 * self._limit  # some may have lost the word since
        for entry in self._peek([layout.leaders_with(word)]):
            if len(keys := facts.leaders_of(entry)) >= wanted:
                return keys[:wanted]
        return self._pointed_at(layout.entities_with(word), _WIDE_SAMPLE)

    def _episodes(
        self, found: list[Entry], about: list[Slug], words: set[str], beginnings: Beginnings
    ) -> list[str]:
        linked = {
            key
            for entity in about
            for key in self._pointed_at(layout.episodes_about(entity), self._sample)
        }
        ranked = []
        for entry in (*found, *self._peek(linked.difference(each.key for each in found))):
            if episode := facts.episode_of(entry):
                told = Story(episode.text, episode.about, episode.importance).words
                held, begun = words & told, _begun_by(beginnings, told)
                if held or begun or entry.key in linked:
                    ranked.append((-len(held | begun), -len(held), -episode.strength, entry.key))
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


def _begun_by(beginnings: Beginnings, words: set[str]) -> set[str]:
    return {typed for typed, ways in beginnings.items() if any(w.startswith(ways) for w in words)}


def strengthen(agent: Agent, namespace: str, episodes: Collection[Episode]) -> None:
    if episodes:
        now = agent.now().isoformat()
        agent.annotate(
            namespace, {e.id: {"recalls": e.recalls + 1, "recalled_at": now} for e in episodes}
        )
