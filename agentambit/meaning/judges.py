"""What a judge is: it says how two statements relate, and decides nothing else."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from itertools import groupby
from time import monotonic
from typing import NamedTuple

from agentambit.errors import InvalidInput
from agentambit.model.statements import Statement


class Relation(StrEnum):
    """How a new statement stands to an earlier one."""

    CONTRADICTS = "contradicts"
    """Both cannot be true."""
    SAME = "same"
    """It says the same in other words, and leaves nothing out."""
    OTHER = "other"
    """It is about something else, adds to it, or cannot be read."""


class Pair(NamedTuple):
    """Two statements of one scope."""

    earlier: Statement
    new: Statement
    keys: tuple[str, str] = "", ""
    """The key of the entry that holds each."""
    overlap: float = 1.0
    """The share of their words that they have in common, each weighted by its rarity."""
    similarity: float | None = None
    """The cosine of their vectors, if the judge embeds."""
    replaces: bool = False
    """The new one takes the other's place in one entry. Only `SAME` then changes anything."""
    authors: tuple[str, str] = "", ""
    """The agent that last wrote each entry."""


class Judge(ABC):
    """Says how pairs of statements relate. It is called outside any lock, from several threads."""

    candidates = 5
    """How many of the nearest statements each new one is paired with."""
    most_pairs = 100
    """The most that one call of `relate` is given. A write makes one call."""
    timeout_sec: float | None = 30
    """How long a write waits for it. After that the pairs are judged later. None sets no limit."""
    embedder: str | None = None
    """Names the vectors that `embed` makes. Stored ones with another name are made again."""

    def load(self) -> None:  # noqa: B027  (most judges have nothing to load)
        """Get ready. It is called before the judge is timed, so once ready it must be quick."""

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Make the vectors by which candidates are found, if `embedder` is set.

        Args:
            texts: Statements of one scope.

        Returns:
            For each, a vector as signed bytes.
        """
        return [b""] * len(texts)

    def is_worth_judging(self, pair: Pair) -> bool:
        """Rule a pair out without running a model.

        Args:
            pair: The pair.

        Returns:
            False if its relation is certainly `OTHER`.
        """
        return True

    @abstractmethod
    def relate(self, pairs: Sequence[Pair]) -> Sequence[Relation]:
        """Judge some pairs. If this raises, they are judged later.

        Args:
            pairs: Pairs of one scope.

        Returns:
            The relation of each, in order. A judge that runs out of time may stop where `new`
            changes, and the rest are judged later.
        """


_BUDGET_SEC = 10
JudgeFunction = Callable[[str, str], bool | Relation]
JudgeLike = Judge | JudgeFunction


def in_time(pairs: Sequence[Pair]) -> Iterator[Pair]:
    """Pairs to judge one by one, until the time is up and a statement's pairs are all done."""
    until = monotonic() + _BUDGET_SEC
    for _, some in groupby(pairs, lambda pair: pair.new):
        yield from some
        if monotonic() > until:
            return


class _Function(Judge):
    most_pairs = 10_000

    def __init__(self, function: JudgeFunction) -> None:
        self._function = function

    def relate(self, pairs: Sequence[Pair]) -> list[Relation]:
        """The function may be instant or call a model, so the clock sets the limit."""
        return [_relation(self._function(p.earlier.text, p.new.text)) for p in in_time(pairs)]


def _relation(answer: object) -> Relation:
    """A model's "no", a score or a coroutine is true to Python, and must raise no alarm."""
    if isinstance(answer, Relation):
        return answer
    if not answer:
        return Relation.OTHER
    if answer == 1 or isinstance(answer, re.Match):
        return Relation.CONTRADICTS
    if inspect.iscoroutine(answer):
        answer.close()
    raise ValueError(f"it returned a {type(answer).__name__}, and not a bool")


def as_judge(judge: JudgeLike) -> Judge:
    """A judge, from one or from a function of the earlier text and the new."""
    if isinstance(judge, Judge):
        return judge
    # A class, or a coroutine, would be taken for a contradiction every time.
    if not callable(judge) or inspect.iscoroutinefunction(judge) or inspect.isclass(judge):
        raise InvalidInput(
            "judge takes a LocalJudge(), a ChatJudge(ask), "
            "or a plain function of two texts that returns a bool"
        )
    return _Function(judge)
