"""Judging the statements that stored entries have due."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from agentambit.engine.context import Context
from agentambit.engine.meaning import ledger, recording
from agentambit.engine.meaning.evidence import WHOLE, Evidence
from agentambit.engine.meaning.index import Index
from agentambit.engine.meaning.ledger import Ledger, Line
from agentambit.engine.meaning.review import Question, Review
from agentambit.meaning.candidates import Place
from agentambit.model import Violation
from agentambit.policy.contradictions import Opposed


class Due(NamedTuple):
    """An entry to judge."""

    key: str
    near: Collection[str] = ()
    similar: Collection[str] = ()
    most: int | None = None
    """The most statements to take. An entry with a limit gives way to those without."""


class Settled(NamedTuple):
    judged: int
    violations: list[Violation]


def settle(
    context: Context,
    index: Index,
    review: Review,
    entries: Sequence[Due],
    in_turn: bool = False,
) -> Settled:
    """Judge some entries of one group, and record what is found.

    With `in_turn`, no entry is paired with one that still waits behind it, as in a scan. That one
    finds the pair when its turn comes.
    """
    ledgers: dict[str, Ledger] = {}
    questions: list[Question] = []
    urgent, passed = 0, set[str]()
    try:
        for due in entries:
            passed.add(due.key)
            if asked := _questions(context, index, due, frozenset(passed) if in_turn else None):
                ledgers[due.key] = asked[0]
                questions += asked[1]
                urgent = len(questions) if due.most is None else urgent
        _embed(index, review, ledgers, questions)
        answers = review.contradicted(questions, urgent=urgent)
        for key, name in answers:
            ledgers[key].lines[name] = replace(ledgers[key].lines[name], judged=True)
        evidence = Evidence(context, index.namespace, index.scope)
        found = _found(evidence, answers)
        for due in entries:
            if any(each.place not in answers for each in questions if each.place[0] == due.key):
                found += unjudged(evidence, due)
        violations = recording.record(context, index.namespace, index.scope, ledgers, found)
    finally:
        for due in entries:
            index.refresh(due.key, 0)
    return Settled(len(answers), violations)


def unjudged(evidence: Evidence, due: Due) -> list[Opposed]:
    """The pairs that an adapter found nearly the same, for as long as no judge has seen them."""
    others = [(key, WHOLE) for key in due.similar]
    return list(evidence.opposed(evidence.side((due.key, WHOLE)), others)) if others else []


def _questions(
    context: Context, index: Index, due: Due, passed: Collection[str] | None
) -> tuple[Ledger, list[Question]] | None:
    with index.lock:
        if (loaded := index.refresh(due.key, inf)) is None or due.key not in index.entries:
            return None
        (record, known), held = loaded, index.entries[due.key]
        waiting = index.waiting[held.group]
        if due.key in waiting:
            waiting[due.key] = inf  # no other thread takes it meanwhile
        statements = dict(islice(index.due(due.key, known).items(), due.most))
    origins = ledger.origins(context, record, known, held.statements)
    has_vectors = index.embedder in (None, known.embedder)
    lines = {n: (has_vectors and known.lines.get(n)) or Line(origins[n]) for n in held.statements}
    near = {*due.near, *due.similar, *(e.earlier.key for e in record.contradictions if e.unjudged)}

    def question(name: str) -> Question:
        def wanted(place: Place) -> bool:
            key, other = place
            if key == due.key:  # what one write says is not compared with itself
                return origins.get(other) != origins[name]
            return passed is None or key in passed or key not in waiting

        return Question((due.key, name), statements[name], record.head.agent_id, wanted, near)

    authors = {each: ledger.author(context, record, known, each) for each in {*origins.values()}}
    reviewed = replace(
        known, version=record.head.version, embedder=index.embedder, lines=lines, authors=authors
    )
    return reviewed, list(map(question, statements))


def _embed(
    index: Index, review: Review, ledgers: Mapping[str, Ledger], questions: Sequence[Question]
) -> None:
    """Give each statement its vector, in the ledger and the index. A stored one is used again."""
    for (key, name), statement, *_ in questions:
        if vector := ledgers[key].lines[name].vector:
            review.vectors[statement.text] = vector
    review.embed(each.statement for each in questions)
    with index.lock:
        for (key, name), statement, *_ in questions if index.embedder else ():
            if vector := review.vectors.get(statement.text, b""):
                ledgers[key].lines[name] = replace(ledgers[key].lines[name], vector=vector)
                if (held := index.entries.get(key)) and name in held.statements:
                    index.groups[held.group].put((key, name), statement, vector)


def _found(evidence: Evidence, answers: Mapping[Place, Sequence[Place]]) -> list[Opposed]:
    return [
        each
        for place, others in answers.items()
        if others
        for each in evidence.opposed(evidence.side(place), others)
    ]
