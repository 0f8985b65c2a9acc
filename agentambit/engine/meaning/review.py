"""Pairing statements with their nearest, and having the pairs judged in one call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from heapq import nlargest
from time import monotonic
from typing import NamedTuple

from agentambit.engine.context import Context
from agentambit.engine.meaning.index import Index
from agentambit.errors import Unavailable
from agentambit.meaning import Judge, Pair, Relation
from agentambit.meaning.candidates import Candidate, Place
from agentambit.meaning.panel import as_failure
from agentambit.model.statements import Statement

_MOST_HINTED = 200
_STEP_SEC = 3
"""The time for embedding, and again for pairing. What does not fit waits."""
_EMBEDDED_AT_ONCE = 32


class Question(NamedTuple):
    """A statement to be compared with its group."""

    place: Place
    statement: Statement
    author: str
    wanted: Callable[[Place], bool]
    near: Collection[str] = ()
    """Keys that an adapter's own vectors put close to it."""


class Review:
    """The judging that one request does in one group. Nothing is asked twice."""

    def __init__(self, context: Context, index: Index, group: str, judge: Judge) -> None:
        self._panel, self._index, self._group, self._judge = context.judges, index, group, judge
        self.vectors: dict[str, bytes] = {}
        """By text."""
        self.failure: Unavailable | None = None
        self.has_asked = False
        self.spent_sec = 0.0
        self._is_loaded = self._is_late = False
        self._relations: dict[Pair, Relation] = {}
        self._paired: dict[Place, tuple[int, dict[Place, Pair]]] = {}

    def embed(self, statements: Iterable[Statement]) -> None:
        texts = list({each.text: None for each in statements if each.text not in self.vectors})
        if not self._judge.embedder or self._is_late:
            return
        with self._step() as is_over:
            for start in range(0, len(texts), _EMBEDDED_AT_ONCE):
                if self.failure or (start and is_over()):
                    return
                some = texts[start : start + _EMBEDDED_AT_ONCE]
                made = self._panel.ask(self._judge, partial(_vectors, self._judge, some))
                self.vectors.update(made)

    @contextmanager
    def _step(self) -> Iterator[Callable[[], bool]]:
        """Time some work, and note a failure. Yields a test of whether its time is up."""
        started = monotonic()
        try:
            if not self._is_loaded and type(self._judge).load is not Judge.load:
                self._panel.ask(self._judge, self._judge.load)
            self._is_loaded, started = True, monotonic()
        except Unavailable as error:
            self._is_loaded, self.failure = True, error
        try:
            yield lambda: monotonic() - started > _STEP_SEC
        except Unavailable as error:
            self.failure = error
        self.spent_sec += monotonic() - started

    def contradicted(
        self, questions: Sequence[Question], first: Collection[Pair] = (), urgent: int | None = None
    ) -> dict[Place, list[Place]]:
        """What each statement contradicts. One that has to wait is left out.

        Args:
            questions: The statements, which have been embedded.
            first: Further pairs to judge, whose relation is looked up afterwards.
            urgent: How many of the questions go before the rest. By default, all.
        """
        if self.failure:
            return {}
        left_over = {
            place
            for place, (_, pairs) in self._paired.items()
            if any(pair not in self._relations for pair in pairs.values())
        }
        pairs = self._pair_all(questions)
        rank = {
            each.place: urgent is not None and at >= urgent for at, each in enumerate(questions)
        }
        asked = dict.fromkeys(pair for pair in first if pair not in self._relations)
        for place in sorted(pairs, key=lambda at: (rank[at], -_nearness(pairs[at].values()))):
            new = [pair for pair in pairs[place].values() if pair not in self._relations]
            fits = not asked or len(asked) + len(new) <= self._judge.most_pairs
            if fits and place not in left_over:
                asked |= dict.fromkeys(new)
        self._ask(list(asked))
        return {
            place: [at for at, pair in some.items() if self.is_(Relation.CONTRADICTS, pair)]
            for place, some in pairs.items()
            if all(pair in self._relations for pair in some.values())
        }

    def _pair_all(self, questions: Sequence[Question]) -> dict[Place, Mapping[Place, Pair]]:
        """The pairs of as many as there is time for. Once some have had to wait, they still do."""
        pairs: dict[Place, Mapping[Place, Pair]] = {}
        with self._step() as is_over:
            for each in questions:
                if self.failure or (pairs and is_over()):
                    break
                is_ready = each.statement.text in self.vectors or not self._judge.embedder
                if each.place in self._paired or (is_ready and not self._is_late):
                    with self._index.lock:
                        pairs[each.place] = self._pairs(each)
        self._is_late |= len(pairs) < len(questions)
        return pairs

    def is_(self, relation: Relation, pair: Pair) -> bool:
        return self._relations.get(pair) == relation

    def _ask(self, pairs: list[Pair]) -> None:
        if pairs and not self.failure:
            self.has_asked = True
            with self._step():
                self._relations |= self._panel.ask(
                    self._judge, partial(_relations, self._judge, pairs)
                )

    def _pairs(self, question: Question) -> Mapping[Place, Pair]:
        """A statement's pairs. Asked again, it gains only those with what was written meanwhile."""
        index, statement, count = self._index, question.statement, self._judge.candidates
        candidates, vector = index.groups[self._group], self.vectors.get(statement.text, b"")
        stamp, pairs = self._paired.get(question.place, (None, {}))

        def wanted(place: Place) -> bool:
            is_new = place not in pairs and place[1] != question.place[1]  # copies crowd out rivals
            return is_new and question.wanted(place) and index.is_live(place[0])

        def nearest_of(keys: Iterable[str]) -> list[Candidate]:
            places = [*filter(wanted, index.places(keys, self._group))][-_MOST_HINTED:]
            found = (candidates.compared(statement, vector, place) for place in places)
            return nlargest(count, found, key=lambda each: _nearness([each]))

        if stamp is None:
            found = candidates.nearest(statement, vector, count, wanted) + nearest_of(question.near)
        else:
            found = nearest_of(index.changed_since(stamp))
        for (key, name), overlap, similarity in found:
            held, keys = index.entries[key], (key, question.place[0])
            other, authors = held.statements[name], (held.record.head.agent_id, question.author)
            pair = Pair(other, statement, keys, overlap, similarity, authors=authors)
            with as_failure():
                if other.text.split() != statement.text.split() and self._judge.is_worth_judging(
                    pair
                ):
                    pairs[key, name] = pair
        self._paired[question.place] = index.stamp, pairs
        return pairs


def _vectors(judge: Judge, texts: list[str]) -> dict[str, bytes]:
    made = list(judge.embed(texts))
    if len(made) != len(texts) or not all(type(each) is bytes for each in made):
        raise ValueError("`embed` must return bytes for each text")
    return dict(zip(texts, made, strict=True))


def _relations(judge: Judge, pairs: list[Pair]) -> dict[Pair, Relation]:
    answers = list(map(Relation, judge.relate(pairs)))
    if not 0 < len(answers) <= len(pairs):
        raise ValueError(f"it gave {len(answers)} answers for {len(pairs)} pairs")
    return dict(zip(pairs, answers, strict=False))


def _nearness(found: Iterable[Pair | Candidate]) -> float:
    return max((each.overlap + (each.similarity or 0) for each in found), default=0)
